// A whole flow by one of the fused rules, and its backward pass. Self-loops pass through.
#pragma once

#include "flow_tape.h"
#include "job.h"

namespace rcf {

template <template <class, bool> class Rule, class T>
struct FlowForward {
  using Flow = Rule<T, false>;
  const T* weight;
  T *result, *tape;
  int n, slots;
  FlowOptions options;

  double work() const { return options.steps * sweep_work(n); }

  template <class Team>
  RCF_INLINE Flow take(Arena<T>& arena) const {
    return Flow::template take<Team>(arena, n, options);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, Flow flow) const {
    flow.steps.slots = slots;
    flow.steps.start = tape + graph * flow.steps.size();
    const T* w = nth_square(weight, graph, n);
    const Matrix<T> out{nth_square(result, graph, n), n};
    copy_edges(team, w, flow.steps.weights(0, out), n);
    flow.forward(team, out);
    team.items(n, [&](int i) { out[i][i] = w[i * n + i]; });
  }
};

template <template <class, bool> class Rule, class T>
struct FlowBackward {
  using Flow = Rule<T, true>;
  const T *weight, *result, *incoming;
  T *tape, *gradient;
  int n;
  FlowOptions options;

  double work() const { return 3 * options.steps * sweep_work(n); }

  template <class Team>
  RCF_INLINE Flow take(Arena<T>& arena) const {
    return Flow::template take<Team>(arena, n, options);
  }

  template <class Team>
  RCF_KERNEL void run(Team& team, std::size_t graph, Flow flow) const {
    flow.steps.slots = options.steps;
    flow.steps.start = tape + graph * flow.steps.size();
    const T *w = nth_square(weight, graph, n), *last = nth_square(result, graph, n);
    const T* g = nth_square(incoming, graph, n);
    const Matrix<T> out{nth_square(gradient, graph, n), n};
    team.pairs(n, [&](int i, int j) {
      const bool is_edge = (i != j) & (last[i * n + j] != 0);
      out[i][j] = only(is_edge, (g[i * n + j] + g[j * n + i]) * last[i * n + j]);
    });
    flow.backward(team, last, out);
    // The two directions agree to rounding, so either stands for their mean.
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto first = at(w + i * n);
        at.store(out, i, only(first != 0, at(out, i) / (2 * first)));
      });
    });
    team.items(n, [&](int i) { out[i][i] = g[i * n + i]; });
  }
};

}  // namespace rcf
