// The Python face of the kernels, built once per instruction set and once for CUDA.
//
// Nothing here knows torch: Python allocates, checks shapes, and passes tensors as addresses.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "dense/curvature_jobs.h"
#include "dense/layer_jobs.h"
#include "dense/loss_jobs.h"

#ifdef __CUDACC__
#include "cuda/launch.cuh"
#else
#include "cpu/launch.h"
#include "points/distances.h"
#include "points/local_weights.h"
#include "points/nearest.h"
#include "points/neighbour_edges.h"
#include "points/row_order.h"
#include "points/tree.h"
#include "sparse/curvature.h"
#include "sparse/footprint.h"
#include "sparse/front_tree.h"
#include "sparse/listing.h"
#include "sparse/minimum_degree.h"
#include "sparse/multifrontal.h"
#include "sparse/small_components.h"
#include "transport/routes.h"
#include "transport/wasserstein.h"
#endif

namespace nb = nanobind;

namespace {

using Address = std::uintptr_t;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T>
T* field(Address address) {
  return reinterpret_cast<T*>(address);
}
template <class T, class Scalar>
Scalar field(Scalar value) {
  return value;
}

#ifdef __CUDACC__
using Where = std::tuple<std::size_t, int, Address, Address>;

template <class T, class Job>
std::size_t launch(const Job& job, const Where& where) {
  const auto [graphs, device, stream, scratch] = where;
  return rcf::cuda::launch<T>(job, {graphs, device, stream, scratch});
}
#else
using Where = std::tuple<std::size_t, int, nb::handle>;

// Running any Python function also runs the signal handlers, so Ctrl-C surfaces here.
rcf::cpu::Monitor monitor_for(nb::handle report) {
  return rcf::cpu::Monitor([report](double done) {
    const nb::gil_scoped_acquire gil;
    report(done);
  });
}

template <class T, class Job>
void launch(const Job& job, const Where& where) {
  const auto& [graphs, threads, report] = where;
  auto monitor = monitor_for(report);
  rcf::cpu::launch<T>(job, {graphs, threads}, monitor);
}
#endif

// Binds name(is_double, where, *fields), which launches the job with those fields.
template <template <class> class Job, class... Fields>
void bind_job(nb::module_& module, const char* name) {
  module.def(
      name,
      [](bool is_double, Where where, Fields... fields) {
        if (is_double) return launch<double>(Job<double>{field<double>(fields)...}, where);
        return launch<float>(Job<float>{field<float>(fields)...}, where);
      },
      WithoutGil());
}

// Binds name = (matrices, vectors), the size of a record on a tape.
template <template <class> class Record>
void bind_record(nb::module_& module, const char* name) {
  const auto tape = rcf::counted<Record>();
  module.attr(name) = std::tuple(tape.matrices, tape.vectors);
}

void bind_dense(nb::module_& module) {
  using A = Address;
  bind_record<rcf::FlowRecord>(module, "flow_record");
  bind_record<rcf::LayerRecord>(module, "layer_record");
  bind_job<rcf::Inspect, A, A, int, double>(module, "inspect");
  bind_job<rcf::Resistance, A, A, A, int>(module, "resistance");
  bind_job<rcf::ResistanceBackward, A, A, A, A, int>(module, "resistance_backward");
  bind_job<rcf::CurvatureForward, A, A, A, A, A, int>(module, "curvature");
  bind_job<rcf::CurvatureBackward, A, A, A, A, A, int>(module, "curvature_backward");
  bind_job<rcf::FlowForward, A, A, A, int, int, int, double, bool, bool>(module, "flow");
  bind_job<rcf::FlowBackward, A, A, A, A, int, int, double, bool, bool>(module, "flow_backward");
  bind_job<rcf::LossForward, A, A, A, A, int, double>(module, "loss");
  bind_job<rcf::LossBackward, A, A, A, A, int, double>(module, "loss_backward");
  bind_job<rcf::LayerForward, A, A, A, A, A, int, int, int, int, int, double, double>(module,
                                                                                      "layer");
  bind_job<rcf::LayerBackward, A, A, A, A, A, A, A, A, A, int, int, int, int, double, double>(
      module, "layer_backward");
  bind_job<rcf::Eliminate, A, A, std::ptrdiff_t, int, int>(module, "eliminate");
  bind_job<rcf::EliminateDual, A, A, std::ptrdiff_t, int, int>(module, "eliminate_dual");
  bind_job<rcf::Recover, A, A, std::ptrdiff_t, int, int>(module, "recover");
  bind_job<rcf::RecoverDual, A, A, std::ptrdiff_t, int, int>(module, "recover_dual");
}

#ifndef __CUDACC__
// Kernels for reals of type T are named name_4 or name_8.
template <class T>
std::string typed(const std::string& name) {
  return name + "_" + std::to_string(sizeof(T));
}

template <class T, class Kernel>
void bind_typed(nb::module_& module, const std::string& name, Kernel kernel) {
  module.def(typed<T>(name).c_str(), kernel, WithoutGil());
}

template <class T>
void bind_points(nb::module_& module) {
  using namespace rcf::points;
  using A = Address;
  bind_typed<T>(module, "nearest",
                [](A x, A group_ends, A distance, A found, int dimensions, std::size_t groups,
                   int k, int threads, nb::handle report) {
                  auto monitor = monitor_for(report);
                  Nearest<T>(field<T>(x), dimensions, k, field<T>(distance),
                             field<std::int64_t>(found))
                      .run({field<std::int64_t>(group_ends), groups}, threads, monitor);
                });
  bind_typed<T>(module, "tree",
                [](A x, A group_sizes, A found, A variance, int dimensions, std::size_t groups,
                   int k, int threads, nb::handle report) {
                  auto monitor = monitor_for(report);
                  Tree<T>(field<T>(x), dimensions, k)
                      .run({field<std::int64_t>(group_sizes), groups}, field<std::int64_t>(found),
                           field<T>(variance), threads, monitor);
                });
  bind_typed<T>(module, "sort_rows",
                [](A x, A group_sizes, A sorted, A order, A earlier_copies, int dimensions,
                   std::size_t groups) {
                  return RowOrder<T>(field<T>(x), dimensions)
                      .run({field<std::int64_t>(group_sizes), groups}, field<T>(sorted),
                           field<std::int64_t>(order), field<std::int64_t>(earlier_copies));
                });
  // With an incoming gradient it reads `weight` and writes `by_distance`.
  bind_typed<T>(module, "local_weights",
                [](A distance, A ends, A votes, A variance, A weight, A incoming, A by_distance,
                   int edges, int points) {
                  LocalWeights<T> weights(field<T>(distance), field<std::int64_t>(ends),
                                          field<T>(votes), field<T>(variance), edges, points);
                  if (!incoming) return weights.forward(field<T>(weight));
                  weights.backward(field<T>(weight), field<T>(incoming), field<T>(by_distance));
                });
  bind_typed<T>(
      module, "distances",
      [](A x, A ends, A distance, int rows, int dimensions, std::size_t count, int threads) {
        Pairs<T>{field<T>(x), rows, dimensions, field<std::int64_t>(ends), count}.measure(
            field<T>(distance), threads);
      });
  bind_typed<T>(
      module, "distances_backward",
      [](A x, A ends, A incoming, A gradient, int rows, int dimensions, std::size_t count,
         int threads) {
        Pairs<T>{field<T>(x), rows, dimensions, field<std::int64_t>(ends), count}.pull_back(
            field<T>(incoming), field<T>(gradient), threads);
      });
}

template <class T>
void bind_sparse_kernels(nb::module_& module) {
  using namespace rcf::sparse;
  bind_typed<T>(module, "sparse_sweep",
                [](Address plan, Address weight, Address tangent, Address result, int threads,
                   nb::handle report) {
                  auto monitor = monitor_for(report);
                  const auto run = [&]<class Number>(Number) {
                    Multifrontal<Number>(field<int>(plan), field<T>(weight), field<T>(tangent),
                                         field<T>(result))
                        .run(threads, monitor);
                  };
                  tangent ? run(rcf::Dual<T>{}) : run(T{});
                });
  bind_typed<T>(module, "sparse_components",
                [](Address ends, Address weight, int edges, int nodes, Address label) {
                  label_components(field<std::int64_t>(ends), field<T>(weight), edges, nodes,
                                   field<std::int64_t>(label));
                });

  using A = Address;
  bind_typed<T>(module, "inspect_listing",
                [](A edge_index, A place, A weight, int entries, int places, double tolerance) {
                  const auto [ways, smallest, largest] =
                      inspect_listing(field<std::int64_t>(edge_index), field<std::int64_t>(place),
                                      field<T>(weight), entries, places, tolerance);
                  return std::tuple(ways, smallest, largest);
                });

  using Self = Curvature<T>;
  nb::class_<Self>(module, typed<T>("SparseCurvature").c_str())
      .def(
          "__init__",
          [](Self* self, A ends, A label, A weight, A resistance, int places, int nodes) {
            new (self) Self(field<std::int64_t>(ends), field<std::int64_t>(label), field<T>(weight),
                            field<T>(resistance), places, nodes);
          },
          WithoutGil())
      .def(
          "step",
          [](Self& self, double eta, bool center, A flowed) {
            self.step(eta, center, field<T>(flowed));
          },
          WithoutGil())
      .def(
          "step_backward",
          [](Self& self, double eta, bool center, A flowed, A incoming, A by_weight,
             A by_resistance) {
            self.step_backward(eta, center, field<T>(flowed), field<T>(incoming),
                               field<T>(by_weight), field<T>(by_resistance));
          },
          WithoutGil())
      .def("loss", &Self::loss, WithoutGil())
      .def(
          "loss_backward",
          [](Self& self, double target, double incoming, A by_weight, A by_resistance) {
            self.loss_backward(target, incoming, field<T>(by_weight), field<T>(by_resistance));
          },
          WithoutGil());
}

template <class Planner>
auto bind_planner(nb::module_& module, const char* name) {
  return nb::class_<Planner, rcf::sparse::Fronts>(module, name)
      .def(
          "write_plan",
          [](const Planner& self, Address plan, Address ends, Address edge_of) {
            self.write_plan(
                {field<int>(plan), field<std::int64_t>(ends), field<std::int64_t>(edge_of)});
          },
          WithoutGil());
}

void bind_sparse(nb::module_& module) {
  using namespace rcf::sparse;
  using Array = nb::ndarray<nb::numpy, const int, nb::ndim<1>, nb::c_contig>;
  const auto view = [](const Ints& ints) { return Array(ints.data(), {ints.size()}); };

  nb::class_<Pattern>(module, "Pattern")
      .def(
          "__init__",
          [](Pattern* self, Address pairs, int count, int nodes) {
            const auto* source = field<std::int64_t>(pairs);
            new (self) Pattern(source, source + count, count, nodes);
          },
          WithoutGil())
      .def_prop_ro("edges", &Pattern::edges)
      .def_prop_ro("low", [=](const Pattern& p) { return view(p.low); })
      .def_prop_ro("high", [=](const Pattern& p) { return view(p.high); })
      .def_prop_ro("edge_of", [=](const Pattern& p) { return view(p.edge_of); })
      .def_prop_ro("starts", [=](const Pattern& p) { return view(p.neighbours.starts); })
      .def_prop_ro("neighbours", [=](const Pattern& p) { return view(p.neighbours.items); })
      .def(
          "by_minimum_degree",
          [](const Pattern& p) { return FrontTree(p, MinimumDegree::order(p)); }, WithoutGil(),
          nb::keep_alive<0, 1>())
      .def(
          "in_order",
          [](const Pattern& p, const Array& order) {
            return FrontTree(p, Ints(order.data(), order.data() + order.size()));
          },
          WithoutGil(), nb::keep_alive<0, 1>());
  nb::class_<Fronts>(module, "Fronts")
      .def_ro("edges", &Fronts::edges)
      .def_prop_ro("plan_size", plan_size)
      .def_prop_ro("cycles", &Fronts::cycles)
      .def_prop_ro("largest_front", &Fronts::largest_front)
      .def_prop_ro("least_numbers", &Fronts::least_numbers);
  module.def(
      "peak_numbers",
      [](Address plan, int threads) { return Footprint::numbers(Plan(field<int>(plan)), threads); },
      WithoutGil());
  bind_planner<FrontTree>(module, "FrontTree");
  bind_planner<SmallComponents>(module, "SmallComponents")
      .def_ro("are_all", &SmallComponents::are_all)
      .def(
          "__init__",
          [](SmallComponents* self, Address pairs, int count, int nodes) {
            const auto* source = field<std::int64_t>(pairs);
            new (self) SmallComponents(source, source + count, count, nodes);
          },
          WithoutGil());
  bind_sparse_kernels<float>(module);
  bind_sparse_kernels<double>(module);
}

void bind_neighbour_edges(nb::module_& module) {
  using Self = rcf::points::NeighbourEdges;
  using Id = std::int64_t;
  nb::class_<Self>(module, "NeighbourEdges")
      .def(
          "__init__",
          [](Self* self, Address found, Address order, int points, int k, std::size_t stride) {
            new (self) Self(field<Id>(found), field<Id>(order), points, k, stride);
          },
          WithoutGil())
      .def_prop_ro("edges", &Self::edges)
      .def(
          "write",
          [](const Self& self, Address ends, Address votes, Address both, Address edge_of) {
            self.write(field<Id>(ends), field<bool>(votes), field<Id>(both), field<Id>(edge_of));
          },
          WithoutGil());
}

void bind_transport(nb::module_& module) {
  using namespace rcf::transport;
  using Ids = nb::ndarray<std::int64_t, nb::c_contig>;
  using Values = nb::ndarray<double, nb::c_contig>;
  const auto metric = [](int nodes, const Ids& ends, const Values& length) {
    return Metric{nodes, int(length.size()), ends.data(), length.data()};
  };

  // `ids` is (4, entries) and `values` (2, entries); without `starts` there are no certificates.
  module.def(
      "wasserstein",
      [=](int nodes, const Ids& ends, const Values& length, const Values& weight, double alpha,
          const Ids& chosen, int part, int parts, const Values& distance, const Values& cost,
          const Ids& starts, const Ids& ids, const Values& values, int threads, nb::handle report) {
        const std::size_t n = ids.size() / 4;
        const Certificates certificates{starts.data(),      ids.data(),         ids.data() + n,
                                        ids.data() + 2 * n, ids.data() + 3 * n, values.data(),
                                        values.data() + n};
        const Results results{distance.data(), cost.data(),
                              starts.size() ? &certificates : nullptr};
        auto monitor = monitor_for(report);
        Wasserstein(metric(nodes, ends, length), weight.data(), alpha, results, threads, monitor)
            .run({chosen.data(), chosen.size()}, part, parts);
      },
      WithoutGil());
  module.def(
      "route",
      [=](int nodes, const Ids& ends, const Values& length, const Ids& from, const Ids& to,
          const Values& load, const Values& distance, const Values& traffic, int threads,
          nb::handle report) {
        auto monitor = monitor_for(report);
        route(metric(nodes, ends, length), {int(load.size()), from.data(), to.data(), load.data()},
              distance.data(), traffic.data(), threads, monitor);
      },
      WithoutGil());
}

void bind_blas(nb::module_& module) {
  module.def("use_blas", [](nb::capsule sgemm, nb::capsule dgemm) {
    rcf::cpu::gemm<float> = reinterpret_cast<rcf::cpu::Gemm<float>*>(sgemm.data());
    rcf::cpu::gemm<double> = reinterpret_cast<rcf::cpu::Gemm<double>*>(dgemm.data());
  });
}
#endif

}  // namespace

// The extra level expands RCF_MODULE before nanobind pastes it into other names.
#define RCF_DEFINE_MODULE(name) NB_MODULE(name, module)

RCF_DEFINE_MODULE(RCF_MODULE) {
  bind_dense(module);
#ifndef __CUDACC__
  bind_sparse(module);
  bind_points<float>(module);
  bind_points<double>(module);
  bind_neighbour_edges(module);
  bind_transport(module);
  bind_blas(module);
#endif
}
