// A quick look at an edge list, which spares the usual ones all merging and further checks.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <tuple>

#include "simple_graph.h"

namespace rcf::sparse {

// For a list with each edge once, or each once in both directions: the entries of an edge, the
// smallest weight and the largest. Nothing if there are self-loops, repeats, weights that are not
// positive, or directions that disagree.
template <class T>
std::optional<std::tuple<int, double, double>> inspect_listing(const std::int64_t* source,
                                                               const std::int64_t* edge_of,
                                                               const T* weight, int entries,
                                                               int edges, double tolerance) {
  constexpr int kUnseen = -1, kPaired = -2;
  const std::int64_t* target = source + entries;
  Ints first(edges, kUnseen);
  double smallest = std::numeric_limits<double>::infinity(), largest = 0;
  int paired = 0;
  for (int e = 0; e < entries; ++e) {
    const double own = weight[e];
    int& other = first[checked_node(edge_of[e], edges)];
    if (source[e] == target[e] || !(own > 0 && std::isfinite(own)) || other == kPaired) return {};
    smallest = std::min(smallest, own), largest = std::max(largest, own);
    if (other == kUnseen) {
      other = e;
      continue;
    }
    const double back = weight[other];
    if (source[other] == source[e] || std::abs(own - back) > tolerance * std::max(own, back))
      return {};
    other = kPaired, ++paired;
  }
  if (paired != 0 && 2 * paired != entries) return {};
  return std::tuple(paired ? 2 : 1, smallest, largest);
}

}  // namespace rcf::sparse
