// From the neighbours that each point chose to undirected edges. The twin is in knn_edges.py.
#pragma once

#include "../sparse/simple_graph.h"

namespace rcf::points {

class NeighbourEdges {
  const int points_;
  sparse::Lists links_;  // for each point, sorted: twice the other, plus 1 if the point chose it
  std::size_t edges_ = 0;

 public:
  // `found` is (points, k), with rows `stride` apart. A point that chose itself chose nobody. Its
  // rows and its entries are positions in `order`, which lists the points.
  NeighbourEdges(const std::int64_t* found, const std::int64_t* order, int points, int k,
                 std::size_t stride)
      : points_(points) {
    sparse::Ints point_at(points);
    for (int a = 0; a < points; ++a) point_at[a] = sparse::checked_node(order[a], points);
    const auto each_choice = [&](auto visit) {
      for (int a = 0; a < points; ++a) {
        for (int j = 0; j < k; ++j) {
          const int b = sparse::checked_node(found[a * stride + j], points);
          if (a != b) visit(point_at[a], point_at[b]);
        }
      }
    };
    const auto unsorted = sparse::Lists::grouped(points, [&](auto add) {
      each_choice([&](int a, int b) { add(a, 2 * b), add(b, 2 * a + 1); });
    });
    links_ = sparse::Lists::grouped(points, [&](auto add) {  // Transposing sorts each list.
      for (int a = 0; a < points; ++a) {
        for (const int link : unsorted[a]) add(link / 2, 2 * a + link % 2);
      }
    });
    for (int a = 0; a < points; ++a) {
      int last = a;
      for (const int link : links_[a]) edges_ += link / 2 > last, last = std::max(last, link / 2);
    }
  }

  std::size_t edges() const { return edges_; }

  // `ends` and `votes` are (2, edges), `both` is (2, 2 edges) and `edge_of` (2 edges).
  // The votes must start as zeros.
  void write(std::int64_t* ends, bool* votes, std::int64_t* both, std::int64_t* edge_of) const {
    std::vector<std::size_t> next_from(points_);  // A point's edges to later ones are met in order.
    std::size_t entry = 0, edges = 0, edge = 0;
    for (int a = 0; a < points_; ++a) {
      next_from[a] = edges;
      for (int last = -1; const int link : links_[a]) {
        const int b = link / 2;
        if (b != std::exchange(last, b)) {
          edge = b < a ? next_from[b]++ : edges++;
          if (a < b) ends[edge] = a, ends[edges_ + edge] = b;
          both[entry] = a, both[2 * edges_ + entry] = b, edge_of[entry++] = edge;
        }
        votes[(b < a) * edges_ + edge] |= link % 2;
      }
    }
  }
};

}  // namespace rcf::points
