// The plan: where each edge and each child's nodes go in each front. It is one flat array of ints,
// so that Python can keep it in a tensor, and it serves any weights on the same edges.
#pragma once

#include "front_tree.h"

namespace rcf::sparse {

struct Place {
  int row, column;
};

// The edges are numbered front by front.
template <class Int>
struct PlanView {
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Int>, const T, T>;

  int front_count, edge_count;
  Like<FrontShape>* fronts;
  Int* first_edge;      // of each front, and one past the last
  Like<Place>* places;  // of each edge, in its front
  Int* in_parent;       // for each front in turn, the rows of its later nodes in its parent

  explicit PlanView(Int* plan)
      : front_count(plan[0]),
        edge_count(plan[1]),
        fronts(reinterpret_cast<Like<FrontShape>*>(plan + 2)),
        first_edge(reinterpret_cast<Int*>(fronts + front_count)),
        places(reinterpret_cast<Like<Place>*>(first_edge + front_count + 1)),
        in_parent(reinterpret_cast<Int*>(places + edge_count)) {}

  // Where each front's part of in_parent starts.
  std::vector<std::size_t> rest_starts() const {
    std::vector<std::size_t> starts(front_count + 1);
    for (int f = 0; f < front_count; ++f) starts[f + 1] = starts[f] + fronts[f].rest;
    return starts;
  }

  Lists children() const {
    return Lists::grouped(front_count, [&](auto add) {
      for (int f = 0; f < front_count; ++f) {
        if (fronts[f].parent >= 0) add(fronts[f].parent, f);
      }
    });
  }
};

using Plan = PlanView<const int>;

inline std::size_t plan_size(const Pattern& pattern, const FrontTree& tree) {
  std::size_t size = 3 + 4 * tree.fronts.size() + 2 * std::size_t(pattern.edges());
  for (const FrontShape& front : tree.fronts) size += front.rest;
  return size;
}

// Also writes the ends of the renumbered edges as (2, edges + 1), and the edge of each of the
// pattern's pairs. The extra edge, from node 0 to itself, stands for all self-loops.
inline void write_plan(const Pattern& pattern, const FrontTree& tree, int* memory,
                       std::int64_t* ends, std::int64_t* edge_of) {
  const int edges = pattern.edges();
  memory[0] = int(tree.fronts.size()), memory[1] = edges;
  const PlanView<int> plan(memory);
  std::ranges::copy(tree.fronts, plan.fronts);
  const Lists children = plan.children();
  const auto starts = plan.rest_starts();
  const Ints position = tree.positions();
  const Lists edges_from = Lists::grouped(pattern.nodes, [&](auto add) {
    for (int e = 0; e < edges; ++e)
      add(std::min(position[pattern.low[e]], position[pattern.high[e]]), e);
  });
  const auto far_end = [&](int e) {
    return std::max(position[pattern.low[e]], position[pattern.high[e]]);
  };
  // A front lists the positions of its later nodes here, until its parent turns them into rows.
  const auto rest_of = [&](int f) {
    return std::span(plan.in_parent + starts[f], plan.in_parent + starts[f + 1]);
  };

  Ints row(pattern.nodes), seen_by(pattern.nodes, -1), renumbered(edges + 1, edges);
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
      const int e = edges_from.items[i], a = pattern.low[e], b = pattern.high[e];
      plan.places[i] = {row[std::min(position[a], position[b])], row[far_end(e)]};
      renumbered[e] = i, ends[i] = a, ends[std::size_t(edges) + 1 + i] = b;
    }
  }
  plan.first_edge[plan.front_count] = edges;
  ends[edges] = ends[2 * std::size_t(edges) + 1] = 0;
  for (const int e : pattern.edge_of) *edge_of++ = renumbered[e];
}

}  // namespace rcf::sparse
