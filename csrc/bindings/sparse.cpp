// The sparse engine: planning, the sweeps, and the fused steps around them.
#include <nanobind/ndarray.h>

#include "../iterative/recurrence.h"
#include "../sparse/coherence.h"
#include "../sparse/curvature.h"
#include "../sparse/footprint.h"
#include "../sparse/front_tree.h"
#include "../sparse/listing.h"
#include "../sparse/multifrontal.h"
#include "../sparse/ordering.h"
#include "../sparse/small_components.h"
#include "../sparse/solve.h"
#include "arguments.h"

namespace rcf::bindings {
namespace {

using namespace sparse;
using IntArray = nb::ndarray<nb::numpy, const int, nb::ndim<1>, nb::c_contig>;

IntArray view(const Ints& ints) { return IntArray(ints.data(), {ints.size()}); }

template <class T>
void bind_sweeps(nb::module_& module) {
  module.def(
      "sparse_resistance",
      [](In<int> plan, In<T> weight, MaybeIn<T> tangent, Out<T> result, int threads,
         nb::handle report) {
        auto monitor = monitor_for(report);
        sweep<Front, T>(plan, {weight, nullptr}, {or_null(tangent), nullptr}, {result, nullptr},
                        threads, monitor);
      },
      WithoutGil());
  module.def(
      "sparse_green",
      [](In<int> plan, In<T> weight, In<T> ground, MaybeIn<T> weight_tangent,
         MaybeIn<T> diagonal_tangent, Out<T> on_edges, Out<T> diagonal, int threads,
         nb::handle report) {
        auto monitor = monitor_for(report);
        sweep<GroundedFront, T>(plan, {weight, ground},
                                {or_null(weight_tangent), or_null(diagonal_tangent)},
                                {on_edges, diagonal}, threads, monitor);
      },
      WithoutGil());
  module.def(
      "sparse_factorise",
      [](In<int> plan, In<T> weight, In<T> ground, Out<T> shares, Out<T> inverse_pivots,
         int threads, nb::handle report) {
        auto monitor = monitor_for(report);
        Traversal<T> tree(plan, 1, threads, monitor);
        Multifrontal<GroundedFront<T>>(tree, {weight, ground}).factorise(shares, inverse_pivots);
      },
      WithoutGil());
  module.def(
      "sparse_substitute",
      [](In<int> plan, Out<T> shares, In<T> sources, Out<T> potentials, int columns, int threads,
         nb::handle report) {
        auto monitor = monitor_for(report);
        Traversal<T> tree(plan, 2, threads, monitor);
        Solve<T>(tree, shares, columns).run(sources, potentials);
      },
      WithoutGil());
}

template <class T>
void bind_coherence(nb::module_& module) {
  module.def(
      "sparse_coherence",
      [](In<int> plan, In<T> weight, Ids ends, double leak, Out<T> coherence, Out<T> root,
         int threads, nb::handle report) {
        auto monitor = monitor_for(report);
        Coherence<T>(plan, ends, weight, leak).forward(coherence, root, threads, monitor);
      },
      WithoutGil());
  module.def(
      "sparse_coherence_backward",
      [](In<int> plan, In<T> weight, Ids ends, double leak, In<T> coherence, In<T> root,
         In<T> incoming, Out<T> gradient, int threads, nb::handle report) {
        auto monitor = monitor_for(report);
        Coherence<T>(plan, ends, weight, leak)
            .backward(coherence, root, incoming, gradient, threads, monitor);
      },
      WithoutGil());
}

template <class T>
void bind_edge_lists(nb::module_& module) {
  module.def(
      "recurrence_step",
      [](Ids starts, In<int> neighbours, In<T> values, In<T> x, MaybeIn<T> previous, In<T> source,
         Out<T> result, int rows, int columns, T scale, T share, int threads) {
        iterative::Recurrence<T>{starts, neighbours, values, x,       or_null(previous),
                                 source, result,     rows,   columns, scale,
                                 share}
            .run(threads);
      },
      WithoutGil());
  module.def(
      "components",
      [](Ids ends, In<T> weight, int edges, int nodes, OutIds label) {
        label_components<T>(ends, weight, edges, nodes, label);
      },
      WithoutGil());
  module.def(
      "inspect_listing",
      [](Ids edge_index, Ids edge_of, In<T> weight, int entries, int edges, double tolerance) {
        return inspect_listing<T>(edge_index, edge_of, weight, entries, edges, tolerance);
      },
      WithoutGil());
}

template <class T>
void bind_curvature(nb::module_& module) {
  using Self = Curvature<T>;
  nb::class_<Self>(module, "SparseCurvature")
      .def(nb::init<Ids, Ids, In<T>, In<T>, int, int>(), nb::arg("ends"), nb::arg("label"),
           nb::arg("weight"), nb::arg("resistance"), nb::arg("edges"), nb::arg("nodes"),
           WithoutGil())
      .def(
          "step",
          [](Self& self, double eta, bool center, Out<T> flowed) {
            self.step(eta, center, flowed);
          },
          WithoutGil())
      .def(
          "step_backward",
          [](Self& self, double eta, bool center, In<T> flowed, In<T> incoming, Out<T> by_weight,
             Out<T> by_resistance) {
            self.step_backward(eta, center, flowed, incoming, by_weight, by_resistance);
          },
          WithoutGil())
      .def("loss", &Self::loss, WithoutGil())
      .def(
          "loss_backward",
          [](Self& self, double target, double incoming, Out<T> by_weight, Out<T> by_resistance) {
            self.loss_backward(target, incoming, by_weight, by_resistance);
          },
          WithoutGil());
}

template <class T>
void bind_kernels(nb::module_& module) {
  bind_sweeps<T>(module), bind_edge_lists<T>(module), bind_curvature<T>(module);
  bind_coherence<T>(module);
}

void bind_simple_graph(nb::module_& module) {
  nb::class_<SimpleGraph>(module, "SimpleGraph")
      .def(
          "__init__",
          [](SimpleGraph* self, Ids pairs, int count, int nodes) {
            new (self) SimpleGraph(pairs, pairs.data + count, count, nodes);
          },
          WithoutGil())
      .def_prop_ro("edges", &SimpleGraph::edges)
      .def_prop_ro("low", [](const SimpleGraph& graph) { return view(graph.low); })
      .def_prop_ro("high", [](const SimpleGraph& graph) { return view(graph.high); })
      .def_prop_ro("edge_of", [](const SimpleGraph& graph) { return view(graph.edge_of); })
      .def_prop_ro("starts", [](const SimpleGraph& graph) { return view(graph.neighbours.starts); })
      .def_prop_ro("neighbours",
                   [](const SimpleGraph& graph) { return view(graph.neighbours.items); })
      .def(
          "by_minimum_degree",
          [](const SimpleGraph& graph, int threads) {
            return FrontTree(graph, Ordering::of(graph, threads));
          },
          WithoutGil(), nb::keep_alive<0, 1>())
      .def(
          "in_order",
          [](const SimpleGraph& graph, const IntArray& order) {
            return FrontTree(graph,
                             {graph.neighbours, Ints(order.data(), order.data() + order.size())});
          },
          WithoutGil(), nb::keep_alive<0, 1>());
}

template <class Planner>
auto bind_planner(nb::module_& module, const char* name) {
  return nb::class_<Planner, Fronts>(module, name)
      .def(
          "write_plan",
          [](const Planner& self, Out<int> plan, OutIds ends, OutIds edge_of) {
            self.write_plan({plan, ends, edge_of});
          },
          WithoutGil());
}

void bind_planners(nb::module_& module) {
  nb::class_<Fronts>(module, "Fronts")
      .def_ro("edges", &Fronts::edges)
      .def_prop_ro("plan_size", plan_size)
      .def_prop_ro("cycles", &Fronts::cycles)
      .def_prop_ro("largest_front", &Fronts::largest_front)
      .def_prop_ro("least_numbers", &Fronts::least_numbers);
  bind_planner<FrontTree>(module, "FrontTree");
  bind_planner<SmallComponents>(module, "SmallComponents")
      .def_ro("are_all", &SmallComponents::are_all)
      .def(
          "__init__",
          [](SmallComponents* self, Ids pairs, int count, int nodes) {
            new (self) SmallComponents(pairs, pairs.data + count, count, nodes);
          },
          WithoutGil());
}

void bind_plans(nb::module_& module) {
  module.def("plan_sizes", [](In<int> data) {
    const Plan plan(data);
    std::size_t shares = 0;
    int largest_front = 0;
    for (const FrontShape& front : std::span(plan.fronts, plan.front_count)) {
      shares += front.share_count(), largest_front = larger(largest_front, front.size());
    }
    return std::tuple(shares, largest_front);
  });
  module.def("plan_cycles", [](In<int> plan) { return Schedule(Plan(plan), 1).cycles; });
  module.def("plan_order", [](In<int> data, OutIds order) {
    const Plan plan(data);
    std::copy_n(plan.nodes, plan.node_count, order.data);
  });
  module.def(
      "plan_footprint",
      [](In<int> plan, int threads, bool goes_up) {
        return Footprint::numbers(Plan(plan), threads, goes_up);
      },
      WithoutGil());
}

}  // namespace

void bind_sparse(Modules& modules) {
  bind_simple_graph(modules.root), bind_planners(modules.root), bind_plans(modules.root);
  bind_kernels<float>(modules.float32), bind_kernels<double>(modules.float64);
}

}  // namespace rcf::bindings
