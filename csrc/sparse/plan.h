// The plan: where each edge and each child's nodes go in each front. It is one flat array of ints,
// so that Python can keep it in a tensor, and it serves any weights on the same edges.
#pragma once

#include <functional>

#include "fronts.h"
#include "simple_graph.h"

namespace rcf::sparse {

struct Cell {
  int row, column;
};

// The edges are numbered front by front.
template <class Int>
struct PlanView {
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Int>, const T, T>;

  int front_count, edge_count, node_count;
  Like<FrontShape>* fronts;
  Int* first_edge;      // of each front, and one past the last
  Like<Cell>* cells;  // of each edge, in its front
  Int* nodes;  // for each front in turn, its pivots
  Int* in_parent;       // for each front in turn, the rows of its later nodes in its parent

  explicit PlanView(Int* plan)
      : front_count(plan[0]),
        edge_count(plan[1]),
        node_count(plan[2]),
        fronts(reinterpret_cast<Like<FrontShape>*>(plan + 3)),
        first_edge(reinterpret_cast<Int*>(fronts + front_count)),
        cells(reinterpret_cast<Like<Cell>*>(first_edge + front_count + 1)),
        nodes(reinterpret_cast<Int*>(cells + edge_count)),
        in_parent(nodes + node_count) {}

  // The running total of size(front): where each front's part of an array starts, and its end.
  template <class Size>
  std::vector<std::size_t> starts(Size size) const {
    std::vector<std::size_t> starts(front_count + 1);
    for (int f = 0; f < front_count; ++f) starts[f + 1] = starts[f] + std::invoke(size, fronts[f]);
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

inline std::size_t plan_size(const Fronts& all) {
  std::size_t size = 4 + 4 * all.fronts.size() + all.nodes + 2 * std::size_t(all.edges);
  for (const FrontShape& front : all.fronts) size += front.rest;
  return size;
}

// A plan, the ends of its edges as (2, edges + 1), and the edge of each of the graph's pairs. The
// extra edge, from node 0 to itself, stands for all self-loops.
struct PlanOutput {
  int* plan;
  std::int64_t *ends, *edge_of;

  // Writes all that the shapes settle.
  PlanView<int> start(const Fronts& all) const {
    plan[0] = int(all.fronts.size()), plan[1] = all.edges, plan[2] = all.nodes;
    const PlanView<int> view(plan);
    std::ranges::copy(all.fronts, view.fronts);
    view.first_edge[view.front_count] = all.edges;
    set_ends(all.edges, all.edges, 0, 0);
    return view;
  }

  void set_ends(int edge, int edges, int low, int high) const {
    ends[edge] = low, ends[std::size_t(edges) + 1 + edge] = high;
  }
};

}  // namespace rcf::sparse
