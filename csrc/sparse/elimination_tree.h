// What an elimination order fills in. Finding that takes time in proportion to the edges, however
// large the factor.
#pragma once

#include "simple_graph.h"

namespace rcf::sparse {

inline Ints positions(const Ints& order) {
  Ints position(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = int(i);
  return position;
}

struct EliminationTree {
  Ints order;  // the nodes, with each subtree in one run
  // By position in `order`: the first later node that each touches after fill, and how many it
  // does.
  Ints parent, later;

  EliminationTree() = default;

  // `graph` lists each node's neighbours.
  EliminationTree(const Lists& graph, Ints elimination_order)
      : order(std::move(elimination_order)) {
    check_permutation(int(graph.starts.size()) - 1);
    parent = find_parents(graph);
    postorder();
    later = count_later(graph);
  }

  int nodes() const { return int(order.size()); }

 private:
  void check_permutation(int nodes) const {
    std::vector<bool> seen(nodes);
    for (const int v : order) seen[checked_node(v, nodes)] = true;
    if (int(order.size()) != nodes || std::ranges::count(seen, false) > 0) {
      throw std::invalid_argument("an elimination order must list each node once");
    }
  }

  // The positions of the neighbours on one side of position j. A branch would fail half the time.
  std::span<const int> neighbours(const Lists& graph, int j, auto is_on_side, const Ints& position,
                                  Ints& found) const {
    int* end = found.data();
    graph.prefetch(order, j);
    for (const int u : graph[order[j]]) {
      *end = position[u], end += is_on_side(position[u], j);
    }
    return {found.data(), end};
  }

  // Liu, 1986.
  Ints find_parents(const Lists& graph) const {
    const Ints position = positions(order);
    Ints up(nodes(), -1), found(nodes());
    DisjointSets subtrees(nodes());
    for (int j = 0; j < nodes(); ++j) {
      for (const int i : neighbours(graph, j, std::less{}, position, found)) {
        const int root = subtrees.find(i);
        if (root != j) up[root] = j, subtrees.join(root, j);
      }
    }
    return up;
  }

  // Reorders so that each subtree is one run, which changes no fill.
  void postorder() {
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
  Ints count_later(const Lists& graph) const {
    const Ints position = positions(order);
    Ints count(nodes()), last_start(nodes(), -1), found(nodes());
    DisjointSets finished(nodes());
    for (int j = 0; j < nodes(); ++j) {
      for (const int i : neighbours(graph, j, std::greater{}, position, found)) {
        ++count[j];
        --count[last_start[i] < 0 ? i : finished.find(last_start[i])];
        last_start[i] = j;
      }
      if (parent[j] >= 0) count[parent[j]] += count[j], finished.join(j, parent[j]);
    }
    return count;
  }
};

}  // namespace rcf::sparse
