// Symbolic analysis: the tree of dense fronts that an elimination order leads to, and what it will
// cost. This takes time in proportion to the edges, however large the factor.
#pragma once

#include "../star_mesh/sweeps.h"
#include "pattern.h"

namespace rcf::sparse {

// A front eliminates `pivots` nodes, which touch `rest` later ones. Its parent holds all of those.
struct FrontShape {
  int pivots, rest, parent;

  int padded_pivots() const { return round_up(pivots, kPanel); }
  int size() const { return padded_pivots() + round_up(rest, kPanel); }
  int stride() const { return front_stride(size()); }
  std::size_t share_count() const { return std::size_t(padded_pivots()) * stride(); }
  std::size_t matrix_count() const { return std::size_t(size()) * stride(); }

  // Roughly the processor cycles of both sweeps: set-up, moving the matrix, panels and products.
  double cycles() const {
    const double p = pivots, q = rest, m = p + q;
    return 900 + 2.5 * q * q + 2 * p * m + (m * m * m - q * q * q) / 24;
  }
};

struct FrontTree {
  std::vector<FrontShape> fronts;  // children first, and each subtree in one run
  Ints order;                      // the nodes, front by front

  FrontTree(const Pattern& pattern, const Ints& elimination_order) : order(elimination_order) {
    check_permutation(pattern.nodes);
    Ints parent = elimination_tree(pattern);
    postorder(parent);
    group(parent, later_neighbours(pattern, parent));
  }

  Ints positions() const {
    Ints position(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = int(i);
    return position;
  }

  double cycles() const {
    double total = 0;
    for (const FrontShape& front : fronts) total += front.cycles();
    return total;
  }

  int largest_front() const {
    int largest = 0;
    for (const FrontShape& front : fronts) largest = larger(largest, front.size());
    return largest;
  }

  // The numbers held at once: all shares, and the matrices that wait for their parent.
  double peak_numbers() const {
    std::vector<double> of_children(fronts.size());
    double shares = 0, waiting = 0, peak = 0;
    for (std::size_t f = 0; f < fronts.size(); ++f) {
      const double matrix = double(fronts[f].matrix_count());
      shares += double(fronts[f].share_count());
      peak = larger(peak, waiting + matrix);
      waiting -= of_children[f];
      if (fronts[f].parent >= 0) waiting += matrix, of_children[fronts[f].parent] += matrix;
    }
    return shares + peak;
  }

 private:
  void check_permutation(int nodes) const {
    std::vector<bool> seen(nodes);
    for (const int v : order) seen[checked_node(v, nodes)] = true;
    if (int(order.size()) != nodes || std::ranges::count(seen, false) > 0) {
      throw std::invalid_argument("an elimination order must list each node once");
    }
  }

  // By position in `order`: the first later node that each one touches after fill (Liu, 1986).
  Ints elimination_tree(const Pattern& pattern) const {
    const Ints position = positions();
    Ints parent(pattern.nodes, -1);
    DisjointSets subtrees(pattern.nodes);
    for (int j = 0; j < pattern.nodes; ++j) {
      for (const int u : pattern.neighbours[order[j]]) {
        if (position[u] > j) continue;
        const int root = subtrees.find(position[u]);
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
  Ints later_neighbours(const Pattern& pattern, const Ints& parent) const {
    const Ints position = positions();
    Ints count(pattern.nodes), last_start(pattern.nodes, -1);
    DisjointSets finished(pattern.nodes);
    for (int j = 0; j < pattern.nodes; ++j) {
      for (const int u : pattern.neighbours[order[j]]) {
        const int i = position[u];
        if (i < j) continue;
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
