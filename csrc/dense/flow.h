// Resistance curvature flow on one dense graph, and its backward pass.
//
// The backward pass carries `credit`: for each undirected edge, in both triangles, the gradient
// with respect to the logarithm of its weight. A step adds to log w, so it adds to the credit.
#pragma once

#include "network.h"
#include "tape.h"

namespace rcf {

struct FlowOptions {
  int steps;
  double eta;
  bool paper, center;
};

// What the backward pass needs of one step. `edges`, `mean` and `scale` describe a component, and
// are stored at its last node.
template <class T>
struct FlowRecord {
  Matrix<T> weight, resistance;
  T *component, *node, *edges, *mean, *scale;

  static RCF_INLINE FlowRecord take(Tape<T>& tape) {
    return {tape.matrix(), tape.matrix(), tape.vector(), tape.vector(),
            tape.vector(), tape.vector(), tape.vector()};
  }
};

template <class V>
struct EdgeGradient {
  V ends, resistance;
};

// The edges of one row at one position.
template <class V>
struct Edges {
  V weight, conductance, ends;  // w, 1/R (0 off the edges) and p_i + p_j

  RCF_INLINE auto exist() const { return weight != 0; }
  RCF_INLINE V curvature() const { return 2 * ends * conductance; }
  // max(2/R, |κ|): the stable rule divides by the largest of these.
  RCF_INLINE V stiffness() const { return 2 * larger(V{} + 1, magnitude(ends)) * conductance; }

  RCF_INLINE EdgeGradient<V> through(V by_curvature, V by_log_stiffness) const {
    const V by_ends = by_curvature * (2 * conductance);
    return {by_ends + only(magnitude(ends) > 1, by_log_stiffness / ends),
            -(by_ends * ends + by_log_stiffness) * conductance};
  }
};

template <class T, class V>
RCF_INLINE Edges<V> edges_at(const FlowRecord<T>& record, int i, At<T, V> at) {
  const V weight = at(record.weight, i);
  return {weight, only(weight != 0, 1 / at(record.resistance, i)),
          record.node[i] + at(record.node)};
}

// Number is real for the forward pass and dual for the backward pass.
template <class Number>
struct Flow {
  using T = Real<Number>;
  int n;
  FlowOptions options;
  T* tape;
  int slots;  // records on the tape; with one, each step overwrites the last
  Network<Number> network;
  T* by_node[3];
  T* by_component[2];

  template <class Team>
  static RCF_INLINE Flow take(Arena<T>& arena, int n, FlowOptions options, T* tape, int slots) {
    return {n,
            options,
            tape,
            slots,
            Network<Number>::template take<Team>(arena, n, n),
            {arena.take(n), arena.take(n), arena.take(n)},
            {arena.take(n), arena.take(n)}};
  }

  // For jobs that only look at one set of weights.
  template <class Team>
  static RCF_INLINE Flow take(Arena<T>& arena, int n, T* tape) {
    return take<Team>(arena, n, {1, 0, false, true}, tape, 1);
  }

  RCF_INLINE FlowRecord<T> record(int step) const {
    Tape<T> slot{tape + step % slots * record_size<FlowRecord>(n), n};
    return FlowRecord<T>::take(slot);
  }

  // Where the weights before `step` belong, given where those after the last step do.
  RCF_INLINE Matrix<T> weights(int step, Matrix<T> last) const {
    return step < options.steps ? record(step).weight : last;
  }

  // From weights(0), symmetric and with a zero diagonal, to `result`.
  template <class Team>
  RCF_KERNEL void forward(Team& team, Matrix<T> result) const {
    for (int step = 0; step < options.steps; ++step) {
      measure(team, record(step));
      advance(team, record(step), weights(step + 1, result));
    }
  }

  // From the credit of the result to the credit of weights(0), in place.
  template <class Team>
  RCF_KERNEL void backward(Team& team, Matrix<T> credit) const {
    for (int step = options.steps - 1; step >= 0; --step) retreat(team, record(step), credit);
  }

  // Fills in a record's resistances, components and node curvatures from its weights.
  template <class Team>
  RCF_KERNEL void measure_nodes(Team& team, const FlowRecord<T> now) const {
    network.load(team, now.weight);
    network.solve(team, now.component);
    team.rows(n, [&](int i, auto row) {
      const T load = row.sum([&](auto at) {
        const auto weight = at(now.weight, i), resistance = at(network.values(), i);
        at.store(now.resistance, i, resistance);
        return only(weight != 0, weight * resistance);
      });
      row.put(now.node[i], 1 - load / 2);
    });
  }

  // Fills in all of it, and leaves each node's number of edges in by_node[0].
  template <class Team>
  RCF_KERNEL void measure(Team& team, const FlowRecord<T> now) const {
    measure_nodes(team, now);
    T *const count = by_node[0], *const total = by_node[1], *const stiffest = by_node[2];
    team.rows(n, [&](int i, auto row) {
      T sums[2];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto edges = edges_at(now, i, at);
        sum[0] += only(edges.exist(), at.all(1));
        sum[1] += edges.curvature();
      });
      row.put(stiffest[i], row.max([&](auto at) { return edges_at(now, i, at).stiffness(); }));
      row.put(count[i], sums[0]);
      row.put(total[i], sums[1]);
    });
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const T edges = larger(T(1), component_sum(row, now.component, i, count));
      const T sum = component_sum(row, now.component, i, total);
      row.put(now.edges[i], edges);
      row.put(now.mean[i], options.center ? sum / edges : 0);
      row.put(now.scale[i], larger(kTiny<T>, component_max(row, now.component, i, stiffest)));
    });
  }

  // From the EdgeGradient that `of_edge` gives, through the node curvatures and the resistances,
  // to the gradient of each weight, which `take` gets. Overwrites by_node[0].
  template <class Team, class OfEdge, class Take>
  RCF_KERNEL void pull_back(Team& team, const FlowRecord<T> now, OfEdge of_edge, Take take) const {
    T* const node_gradient = by_node[0];
    team.rows(n, [&](int i, auto row) {
      row.put(node_gradient[i], row.sum([&](auto at) {
        const auto edges = edges_at(now, i, at);
        const auto by = of_edge(i, at, edges);
        at.store(network.values(), i, edges.weight);
        at.store(network.tangents(), i, by.resistance);
        return by.ends;
      }));
    });

    // R is the gradient of log(spanning-tree sum), so its Jacobian is symmetric, and the
    // vector-Jacobian product is the derivative along the incoming gradient.
    const auto load_gradient = [&](int i, auto at) {
      return T(-0.5) * (node_gradient[i] + at(node_gradient));
    };
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto through_load = at(network.values(), i) * load_gradient(i, at);
        at.store(network.tangents(), i, at(network.tangents(), i) + through_load);
      });
    });
    network.solve(team);
    team.rows(n, [&](int i, auto row) {
      row.each([&](auto at) {
        const auto resistance = at(network.front.matrix, i);
        take(i, at, at(now.weight, i),
             resistance.tangent + resistance.value * load_gradient(i, at));
      });
    });
  }

 private:
  template <class Team>
  RCF_KERNEL void advance(Team& team, const FlowRecord<T> now, Matrix<T> next) const {
    team.rows(n, [&](int i, auto row) {
      const int root = int(now.component[i]);
      const T mean = now.mean[root], rate = step_rate(now, root);
      row.each([&](auto at) {
        const auto edges = edges_at(now, i, at);
        const auto push = rate * (edges.curvature() - mean);
        // NaN reports a length that the paper's rule would take to zero or below.
        const auto factor = !options.paper ? at.exp(push)
                            : push < 1     ? 1 / (1 - push)
                                           : at.all(kNaN<T>);
        at.store(next, i, only(edges.exist(), edges.weight * factor));
      });
    });
  }

  RCF_INLINE T step_rate(const FlowRecord<T>& now, int root) const {
    return options.paper ? T(options.eta) : T(options.eta) / now.scale[root];
  }

  template <class Team>
  RCF_KERNEL void retreat(Team& team, const FlowRecord<T> now, Matrix<T> credit) const {
    // The gradient with respect to `push` in advance().
    const auto push_gradient = [&](int i, auto at, auto edges, T rate, T mean) {
      const auto gradient = at(credit, i);
      if (!options.paper) return gradient;
      return only(edges.exist(), gradient / (1 - rate * (edges.curvature() - mean)));
    };

    T *const total = by_node[0], *const moment = by_node[1], *const ties = by_node[2];
    team.rows(n, [&](int i, auto row) {
      const int root = int(now.component[i]);
      const T mean = now.mean[root], scale = now.scale[root], rate = step_rate(now, root);
      T sums[3];
      row.sums(sums, [&](auto at, auto* sum) {
        const auto edges = edges_at(now, i, at);
        sum[0] += push_gradient(i, at, edges, rate, mean);
        sum[1] += at(credit, i) * (rate * (edges.curvature() - mean));
        sum[2] += only(ties_with(edges.stiffness(), scale), at.all(1));
      });
      row.put(total[i], sums[0]);
      row.put(moment[i], sums[1]);
      row.put(ties[i], sums[2]);
    });

    T *const mean_gradient = by_component[0], *const tie_gradient = by_component[1];
    team.rows(n, [&](int i, auto row) {
      if (now.component[i] != T(i)) return;
      const auto sum = [&](const T* values) {
        return component_sum(row, now.component, i, values);
      };
      row.put(mean_gradient[i], options.center ? sum(total) / now.edges[i] : 0);
      row.put(tie_gradient[i], options.paper ? 0 : -sum(moment) / larger(T(1), sum(ties)));
    });

    pull_back(
        team, now,
        [&](int i, auto at, auto edges) {
          const int root = int(now.component[i]);
          const T rate = step_rate(now, root);
          return edges.through(
              (push_gradient(i, at, edges, rate, now.mean[root]) - mean_gradient[root]) * rate,
              only(ties_with(edges.stiffness(), now.scale[root]), at.all(tie_gradient[root])));
        },
        [&](int i, auto at, auto weight, auto by_weight) {
          at.store(credit, i, at(credit, i) + only(weight != 0, weight * by_weight));
        });
  }
};

}  // namespace rcf
