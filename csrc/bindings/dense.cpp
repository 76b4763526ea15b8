// The dense jobs, for the CPU or for CUDA. Python calls each as name(where, *arguments).
#include <string>

#include "../dense/coherence_flow.h"
#include "../dense/coherence_jobs.h"
#include "../dense/curvature_jobs.h"
#include "../dense/factor_jobs.h"
#include "../dense/flow_jobs.h"
#include "../dense/inspect_job.h"
#include "../dense/layer_jobs.h"
#include "../dense/loss_jobs.h"
#include "../dense/resistance_jobs.h"
#include "../dense/stable_flow.h"
#include "../dense/sweep_jobs.h"
#include "arguments.h"

#ifdef __CUDACC__
#include "../cuda/launch.cuh"
#else
#include "../cpu/launch.h"
#endif

namespace rcf::bindings {
namespace {

#ifdef __CUDACC__
using Where = std::tuple<std::size_t, int, std::uintptr_t, std::uintptr_t>;

template <class T, class Job>
std::size_t launch(const Job& job, const Where& where) {
  const auto [graphs, device, stream, scratch] = where;
  return cuda::launch<T>(job, {graphs, device, stream, scratch});
}
#else
using Where = std::tuple<std::size_t, int, nb::handle>;

template <class T, class Job>
void launch(const Job& job, const Where& where) {
  const auto& [graphs, threads, report] = where;
  auto monitor = monitor_for(report);
  cpu::launch<T>(job, {graphs, threads}, monitor);
}
#endif

template <class T, class Job, class... Arguments>
void bind_job(nb::module_& module, const std::string& name, Job (*make)(Arguments...)) {
  module.def(
      name.c_str(),
      [make](Where where, Arguments... arguments) { return launch<T>(make(arguments...), where); },
      WithoutGil());
}

// Binds name = (matrices, vectors), the size of a record on a tape.
template <template <class> class Record>
void bind_record(nb::module_& module, const char* name) {
  const auto tape = counted<Record>();
  module.attr(name) = std::tuple(tape.matrices, tape.vectors);
}

template <class T>
void bind_resistance(nb::module_& module) {
  bind_job<T>(
      module, "inspect", +[](In<T> weight, Out<T> report, int n, double tolerance) {
        return Inspect<T>{weight, report, n, tolerance};
      });
  bind_job<T>(
      module, "resistance", +[](In<T> weight, Out<T> resistance, Out<T> component, int n) {
        return Resistance<T>{weight, resistance, component, n};
      });
  bind_job<T>(
      module, "resistance_backward",
      +[](In<T> weight, In<T> component, In<T> incoming, Out<T> gradient, int n) {
        return ResistanceBackward<T>{weight, component, incoming, gradient, n};
      });
}

template <class T>
void bind_curvature(nb::module_& module) {
  bind_job<T>(
      module, "curvature",
      +[](In<T> weight, Out<T> node, Out<T> edge, Out<T> resistance, Out<T> tape, int n) {
        return CurvatureForward<T>{weight, node, edge, resistance, tape, n};
      });
  bind_job<T>(
      module, "curvature_backward",
      +[](Out<T> tape, Out<T> gradient, MaybeIn<T> by_node, MaybeIn<T> by_edge,
          MaybeIn<T> by_resistance, int n) {
        return CurvatureBackward<T>{
            tape, gradient, or_null(by_node), or_null(by_edge), or_null(by_resistance), n};
      });
  bind_job<T>(
      module, "loss",
      +[](In<T> weight, Out<T> loss, Out<T> entries, Out<T> tape, int n, double target) {
        return LossForward<T>{weight, loss, entries, tape, n, target};
      });
  bind_job<T>(
      module, "loss_backward",
      +[](In<T> incoming, In<T> entries, Out<T> tape, Out<T> gradient, int n, double target) {
        return LossBackward<T>{incoming, entries, tape, gradient, n, target};
      });
}

template <class T>
void bind_coherence(nb::module_& module) {
  bind_job<T>(
      module, "coherence", +[](In<T> weight, Out<T> coherence, Out<T> root, int n, double leak) {
        return CoherenceForward<T>{weight, coherence, root, n, leak};
      });
  bind_job<T>(
      module, "coherence_backward",
      +[](In<T> coherence, In<T> root, In<T> incoming, Out<T> gradient, int n, double leak) {
        return CoherenceBackward<T>{coherence, root, incoming, gradient, n, leak};
      });
}

// The fields of FlowOptions, in their order.
using FlowTuple = std::tuple<int, double, bool, double, double>;

FlowOptions flow_options(FlowTuple fields) {
  return std::apply([](auto... field) { return FlowOptions{field...}; }, fields);
}

// Binds <rule>_flow and <rule>_layer, each with its _backward.
template <template <class, bool> class Rule, class T>
void bind_rule(nb::module_& module, const std::string& rule) {
  bind_job<T>(
      module, rule + "_flow",
      +[](In<T> weight, Out<T> result, Out<T> tape, int n, int slots, FlowTuple options) {
        return FlowForward<Rule, T>{weight, result, tape, n, slots, flow_options(options)};
      });
  bind_job<T>(
      module, rule + "_flow_backward",
      +[](In<T> weight, In<T> result, In<T> incoming, Out<T> tape, Out<T> gradient, int n,
          FlowTuple options) {
        return FlowBackward<Rule, T>{
            weight, result, incoming, tape, gradient, n, flow_options(options)};
      });
  bind_job<T>(
      module, rule + "_layer",
      +[](In<T> rows, In<T> gram, Out<T> graph, Out<T> mixing, Out<T> tape, int n, int dimensions,
          int slots, int k, double lam, FlowTuple options) {
        return LayerForward<Rule, T>{
            rows, gram, graph, mixing, tape, n, dimensions, slots, k, lam, flow_options(options)};
      });
  bind_job<T>(
      module, rule + "_layer_backward",
      +[](In<T> rows, In<T> graph, In<T> mixing, MaybeIn<T> by_graph, MaybeIn<T> by_mixed,
          Out<T> by_mixing, Out<T> tape, Out<T> springs, Out<T> gradient, int n, int dimensions,
          int slots, double lam, FlowTuple options) {
        return LayerBackward<Rule, T>{rows,
                                      graph,
                                      mixing,
                                      or_null(by_graph),
                                      or_null(by_mixed),
                                      by_mixing,
                                      tape,
                                      springs,
                                      gradient,
                                      n,
                                      dimensions,
                                      slots,
                                      lam,
                                      flow_options(options)};
      });
}

template <class T>
void bind_factor(nb::module_& module) {
  bind_job<T>(
      module, "factorise", +[](In<T> weight, In<T> ground, Out<T> shares, Out<T> component, int n) {
        return Factorise<T>{weight, ground, shares, component, n};
      });
  bind_job<T>(
      module, "substitute",
      +[](Out<T> shares, In<T> sources, Out<T> potentials, int n, int columns) {
        return Substitute<T>{shares, sources, potentials, n, columns};
      });
  bind_job<T>(
      module, "difference_products_of_all",
      +[](In<T> x, In<T> y, Out<T> products, int n, int columns, double scale) {
        return DifferenceProducts<T>{x, y, products, n, columns, scale};
      });
  bind_job<T>(
      module, "green", +[](In<T> weight, In<T> ground, Out<T> green, int n) {
        return Green<T>{weight, ground, green, n};
      });
}

template <class Number>
void bind_sweeps(nb::module_& module, const std::string& suffix) {
  using T = Real<Number>;
  bind_job<T>(
      module, "sweep_down" + suffix, +[](Out<T> fronts, std::ptrdiff_t plane, int n, int pivots) {
        return Sweep<Number, true>{fronts, nullptr, plane, n, pivots};
      });
  bind_job<T>(
      module, "sweep_up" + suffix,
      +[](Out<T> fronts, Out<T> masses, std::ptrdiff_t plane, int n, int pivots) {
        return Sweep<Number, false>{fronts, masses, plane, n, pivots};
      });
}

template <class T>
void bind_jobs(nb::module_& module) {
  bind_resistance<T>(module);
  bind_curvature<T>(module);
  bind_rule<StableFlow, T>(module, "stable");
  bind_coherence<T>(module);
  bind_rule<CoherenceFlow, T>(module, "coherence");
  bind_factor<T>(module);
  bind_sweeps<T>(module, "");
  bind_sweeps<Dual<T>>(module, "_dual");
}

}  // namespace

void bind_dense(Modules& modules) {
  bind_record<CurvatureRecord>(modules.root, "curvature_record");
  bind_record<CurvatureRecord>(modules.root, "stable_record");
  bind_record<CoherenceRecord>(modules.root, "coherence_record");
  bind_record<LayerRecord>(modules.root, "layer_record");
  bind_jobs<float>(modules.float32);
  bind_jobs<double>(modules.float64);
}

}  // namespace rcf::bindings
