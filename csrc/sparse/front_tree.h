// Symbolic analysis: the tree of dense fronts that an elimination order leads to.
#pragma once

#include "elimination_tree.h"
#include "plan.h"

namespace rcf::sparse {

// It borrows the graph.
struct FrontTree : Fronts {
  const SimpleGraph& graph;
  Ints order;  // the nodes, front by front

  FrontTree(const SimpleGraph& graph, EliminationTree tree)
      : Fronts{{}, graph.nodes, graph.edges()}, graph(graph), order(std::move(tree.order)) {
    group(tree.parent, tree.later);
  }

  void write_plan(const PlanOutput& out) const {
    const PlanView<int> plan = out.start(*this);
    const Lists children = plan.children();
    const auto starts = plan.starts(&FrontShape::rest);
    std::ranges::copy(order, plan.nodes);
    const Ints position = positions(order);
    const Lists edges_from = Lists::grouped(graph.nodes, [&](auto add) {
      for (int e = 0; e < edges; ++e)
        add(std::min(position[graph.low[e]], position[graph.high[e]]), e);
    });
    const auto far_end = [&](int e) {
      return std::max(position[graph.low[e]], position[graph.high[e]]);
    };
    // A front lists the positions of its later nodes here, until its parent turns them into rows.
    const auto rest_of = [&](int f) {
      return std::span(plan.in_parent + starts[f], plan.in_parent + starts[f + 1]);
    };

    Ints row(graph.nodes), seen_by(graph.nodes, -1), renumbered(edges + 1, edges);
    for (int f = 0, lo = 0; f < plan.front_count; lo += plan.fronts[f++].pivots) {
      const int hi = lo + plan.fronts[f].pivots;
      const int first = plan.first_edge[f] = edges_from.starts[lo], last = edges_from.starts[hi];
      auto rest = rest_of(f).begin();
      const auto touch = [&](int j) {
        if (j >= hi && std::exchange(seen_by[j], f) != f) *rest++ = j;
      };
      for (int i = first; i < last; ++i) touch(far_end(edges_from.items[i]));
      for (const int child : children[f]) std::ranges::for_each(rest_of(child), touch);
      std::ranges::sort(rest_of(f));

      std::iota(row.begin() + lo, row.begin() + hi, 0);
      for (int next = plan.fronts[f].padded_pivots(); const int j : rest_of(f)) row[j] = next++;
      for (const int child : children[f]) {
        for (int& j : rest_of(child)) j = row[j];
      }
      for (int i = first; i < last; ++i) {
        const int e = edges_from.items[i], a = graph.low[e], b = graph.high[e];
        plan.cells[i] = {row[std::min(position[a], position[b])], row[far_end(e)]};
        renumbered[e] = i, out.set_ends(i, edges, a, b);
      }
    }
    std::ranges::transform(graph.edge_of, out.edge_of, [&](int e) { return renumbered[e]; });
  }

 private:
  // Merges a front into its parent wherever the extra zeros cost less than a front of its own.
  void group(const Ints& parent, const Ints& rest) {
    const int n = int(order.size());
    Ints pivots(n, 1), front_of(n, -1);
    const auto cycles = [](int p, int q) { return FrontShape{p, q, -1}.cycles(); };
    for (int j = 0; j < n; ++j) {
      const int up = parent[j];
      if (up >= 0 && cycles(pivots[j] + pivots[up], rest[up]) <=
                         cycles(pivots[j], rest[j]) + cycles(pivots[up], rest[up])) {
        pivots[up] += pivots[j];
      } else {
        front_of[j] = int(fronts.size());
        fronts.push_back({pivots[j], rest[j], -1});
      }
    }
    for (int j = n - 1; j >= 0; --j) {
      if (front_of[j] < 0) front_of[j] = front_of[parent[j]];
      else if (parent[j] >= 0) fronts[front_of[j]].parent = front_of[parent[j]];
    }
    order = Lists::grouped(int(fronts.size()), [&](auto add) {
              for (int j = 0; j < n; ++j) add(front_of[j], order[j]);
            }).items;
  }
};

}  // namespace rcf::sparse
