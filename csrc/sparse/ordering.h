// The elimination order of a graph: minimum degree, on two halves at once where a cut is cheap.
//
// Ordering takes longer than the arithmetic on graphs like meshes and low-dimensional clouds. These
// are the graphs that one level of a breadth-first search cuts well. Numbering each half in the
// order of that search also keeps neighbours close in memory.
#pragma once

#include <optional>

#include "../cpu/threads.h"
#include "elimination_tree.h"
#include "minimum_degree.h"

namespace rcf::sparse {

// The nodes that a search from one node reaches, level by level.
struct Levels {
  Ints nodes, starts{0};

  Levels(const SimpleGraph& graph, int first) : nodes(graph.nodes + 1) {
    std::vector<char> is_new(graph.nodes, true);
    int end = 1;
    nodes[0] = first, is_new[first] = false;
    for (int next = 0; next < end;) {
      for (starts.push_back(end); next < starts.back(); ++next) {
        graph.neighbours.prefetch(std::span(nodes).first(end), next);
        for (const int u : graph.neighbours[nodes[next]]) {
          nodes[end] = u, end += std::exchange(is_new[u], false);
        }
      }
    }
    nodes.resize(end);
  }
};

class Ordering {
 public:
  // The result does not depend on the number of threads.
  static EliminationTree of(const SimpleGraph& graph, int threads) {
    const std::optional<Cut> cut = graph.nodes < kFewestToCut ? std::nullopt : find_cut(graph);
    if (!cut) return {graph.neighbours, MinimumDegree::order(graph)};
    EliminationTree halves[2], whole;
    cpu::share_out(smaller(2, threads), 2, [&](int, std::size_t side) {
      halves[side] = tree_of_half(graph, cut->sides[side], cut->separator);
    });
    // The separator comes last, as one clique.
    const int first_separator = graph.nodes - int(cut->separator.size());
    for (int side = 0; side < 2; ++side)
      append(halves[side], cut->sides[side], first_separator, whole);
    for (const int v : cut->separator) {
      whole.order.push_back(v);
      whole.later.push_back(graph.nodes - whole.nodes());
      whole.parent.push_back(whole.later.back() ? whole.nodes() : -1);
    }
    return whole;
  }

 private:
  static constexpr int kFewestToCut = 30'000;
  static constexpr double kWidestCut = 2;  // times the square root of the nodes

  struct Cut {
    Ints sides[2], separator;
  };

  // The narrowest level near the middle of a search from a far node.
  static std::optional<Cut> find_cut(const SimpleGraph& graph) {
    const int n = graph.nodes, widest = int(kWidestCut * std::sqrt(n));
    const Levels probe(graph, graph.edges() ? graph.low[graph.edges() / 2] : 0);
    // With few levels, those in the middle are wide from any start.
    if (probe.nodes.size() < 0.9 * n || probe.starts.size() * widest < 0.5 * n) return {};
    const Levels levels(graph, probe.nodes.back());
    int lo = 0, hi = widest;
    for (std::size_t level = 0; level + 1 < levels.starts.size(); ++level) {
      const int a = levels.starts[level], b = levels.starts[level + 1];
      if (a > 0.45 * n && b < 0.55 * n && b - a < hi - lo) lo = a, hi = b;
    }
    if (lo == 0) return {};
    const auto first = levels.nodes.begin();
    Cut cut{{{first, first + lo}, {first + hi, levels.nodes.end()}}, {first + lo, first + hi}};
    std::vector<char> is_reached(n);
    for (const int v : levels.nodes) is_reached[v] = true;
    for (int v = 0; v < n; ++v) {
      if (!is_reached[v]) cut.sides[1].push_back(v);
    }
    return cut;
  }

  // Adds a half's own nodes, which it numbers by their place in `nodes`.
  static void append(const EliminationTree& half, const Ints& nodes, int first_separator,
                     EliminationTree& whole) {
    const auto is_own = [&](int j) { return half.order[j] < int(nodes.size()); };
    Ints moved_to(half.nodes());
    for (int j = 0, next = whole.nodes(); j < half.nodes(); ++j)
      moved_to[j] = is_own(j) ? next++ : first_separator;
    for (int j = 0; j < half.nodes(); ++j) {
      if (!is_own(j)) continue;
      whole.order.push_back(nodes[half.order[j]]);
      whole.parent.push_back(half.parent[j] < 0 ? -1 : moved_to[half.parent[j]]);
      whole.later.push_back(half.later[j]);
    }
  }

  static EliminationTree tree_of_half(const SimpleGraph& graph, Ints nodes, const Ints& separator) {
    nodes.insert(nodes.end(), separator.begin(), separator.end());
    const int count = int(nodes.size());
    Ints number(graph.nodes, -1);
    for (int i = 0; i < count; ++i) number[nodes[i]] = i;
    Lists own{{0}, {}};
    own.items.reserve(graph.neighbours.items.size());
    for (int i = 0; i < count; ++i) {
      graph.neighbours.prefetch(nodes, i);
      for (const int u : graph.neighbours[nodes[i]]) {
        if (number[u] >= 0) own.items.push_back(number[u]);
      }
      own.starts.push_back(int(own.items.size()));
    }
    Ints order = MinimumDegree::order_before(own, int(separator.size()));
    while (int(order.size()) < count) order.push_back(int(order.size()));
    return {own, std::move(order)};
  }
};

}  // namespace rcf::sparse
