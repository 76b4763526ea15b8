// Symbolic analysis: the tree of dense fronts that an elimination order leads to. Finding
// their shapes takes time in proportion to the edges, however large the factor.
#pragma once

#include "plan.h"

namespace rcf::sparse {

// It borrows the graph.
struct FrontTree : Fronts {
  const SimpleGraph& graph;
  Ints order;  // the nodes, front by front

  FrontTree(const SimpleGraph& graph, const Ints& elimination_order)
      : Fronts{{}, graph.nodes, graph.edges()}, graph(graph), order(elimination_order) {
    check_permutation(graph.nodes);
    Ints parent = elimination_tree();
    postorder(parent);
    group(parent, later_neighbours(parent));
  }

  Ints positions() const {
    Ints position(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = int(i);
    return position;
  }

  void write_plan(const PlanOutput& out) const {
    const PlanView<int> plan = out.start(*this);
    const Lists children = plan.children();
    const auto starts = plan.starts(&FrontShape::rest);
    std::ranges::copy(order, plan.nodes);
    const Ints position = positions();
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
  void check_permutation(int nodes) const {
    std::vector<bool> seen(nodes);
    for (const int v : order) seen[checked_node(v, nodes)] = true;
    if (int(order.size()) != nodes || std::ranges::count(seen, false) > 0) {
      throw std::invalid_argument("an elimination order must list each node once");
    }
  }

  // The positions of the neighbours on one side of position j. A branch would fail half the time.
  std::span<const int> neighbours(int j, auto is_on_side, const Ints& position, Ints& found) const {
    int* end = found.data();
    for (const int u : graph.neighbours[order[j]]) {
      *end = position[u], end += is_on_side(position[u], j);
    }
    return {found.data(), end};
  }

  // By position in `order`: the first later node that each one touches after fill (Liu, 1986).
  Ints elimination_tree() const {
    const Ints position = positions();
    Ints parent(graph.nodes, -1), found(graph.nodes);
    DisjointSets subtrees(graph.nodes);
    for (int j = 0; j < graph.nodes; ++j) {
      for (const int i : neighbours(j, std::less{}, position, found)) {
        const int root = subtrees.find(i);
        if (root != j) parent[root] = j, subtrees.join(root, j);
      }
    }
    return parent;
  }

  // Reorders so that each subtree is one run, which changes no fill.
  void postorder(Ints& parent) {
    const int n = int(order.size());
    Ints size(n, 1), position(n), free_end(n), new_order(n), new_parent(n);
    for (int j = 0; j < n; ++j) {
      if (parent[j] >= 0) size[parent[j]] += size[j];
    }
    for (int j = n - 1, roots_end = n; j >= 0; --j) {
      int& end = parent[j] < 0 ? roots_end : free_end[parent[j]];
      position[j] = free_end[j] = end - 1;
      end -= size[j];
      new_order[position[j]] = order[j];
      new_parent[position[j]] = parent[j] < 0 ? -1 : position[parent[j]];
    }
    order = std::move(new_order), parent = std::move(new_parent);
  }

  // How many later nodes each one touches after fill. Node i touches the tree paths from its
  // earlier neighbours up to i: +1 at each start and -1 where it meets the path before, summed over
  // subtrees (Gilbert, Ng and Peyton, 1994).
  Ints later_neighbours(const Ints& parent) const {
    const Ints position = positions();
    Ints count(graph.nodes), last_start(graph.nodes, -1), found(graph.nodes);
    DisjointSets finished(graph.nodes);
    for (int j = 0; j < graph.nodes; ++j) {
      for (const int i : neighbours(j, std::greater{}, position, found)) {
        ++count[j];
        --count[last_start[i] < 0 ? i : finished.find(last_start[i])];
        last_start[i] = j;
      }
      if (parent[j] >= 0) count[parent[j]] += count[j], finished.join(j, parent[j]);
    }
    return count;
  }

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
