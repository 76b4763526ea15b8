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
    sparse::Ints point_at(points), chosen(std::size_t(points) * k);
    const auto choices_of = [&](int a) { return std::span(chosen).subspan(std::size_t(a) * k, k); };
    for (int row = 0; row < points; ++row) point_at[row] = sparse::checked_node(order[row], points);
    for (int row = 0; row < points; ++row) {
      const std::int64_t* entry = found + row * stride;
      for (int& b : choices_of(point_at[row])) b = point_at[sparse::checked_node(*entry++, points)];
    }
    const auto choosers = sparse::Lists::grouped(points, [&](auto add) {
      for (int a = 0; a < points; ++a) {
        for (const int b : choices_of(a)) {
          if (a != b) add(b, a);
        }
      }
    });

    links_.starts.resize(points + 1);
    for (int a = 0; a < points; ++a) {
      const int choices = k - int(std::ranges::count(choices_of(a), a));
      links_.starts[a + 1] = links_.starts[a] + choices + int(choosers[a].size());
    }
    links_.items.resize(links_.starts.back());
    sparse::Ints next = links_.starts;
    for (int a = 0; a < points; ++a) {  // Adding the points in order keeps each list sorted.
      for (const int b : choices_of(a)) {
        if (a != b) links_.items[next[b]++] = 2 * a;
      }
      for (const int b : choosers[a]) links_.items[next[b]++] = 2 * a + 1;
    }
    for (int a = 0; a < points; ++a) {
      int last = a;
      for (const int link : links_[a]) edges_ += link / 2 > last, last = std::max(last, link / 2);
    }
  }

  std::size_t edges() const { return edges_; }

  // `ends` and `votes` are (2, edges), `both` is (2, 2 edges) and `edge_of` (2 edges).
  template <class T>
  void write(std::int64_t* ends, T* votes, std::int64_t* both, std::int64_t* edge_of) const {
    std::vector<std::size_t> next_from(points_);  // A point's edges to later ones are met in order.
    std::size_t entry = 0, edges = 0;
    for (int a = 0; a < points_; ++a) {
      next_from[a] = edges;
      const std::span<const int> links = links_[a];
      for (std::size_t i = 0; i < links.size(); ++entry) {
        const int b = links[i] / 2;
        int vote = 0;
        for (; i < links.size() && links[i] / 2 == b; ++i) vote |= links[i] % 2;
        const std::size_t edge = b < a ? next_from[b]++ : edges++;
        if (a < b) ends[edge] = a, ends[edges_ + edge] = b;
        votes[(b < a) * edges_ + edge] = T(vote);
        both[entry] = a, both[2 * edges_ + entry] = b, edge_of[entry] = edge;
      }
    }
  }
};

}  // namespace rcf::points
