// A quick look at an edge list, which spares the usual ones all merging and further checks.
#pragma once

#include <cmath>
#include <limits>

#include "pattern.h"

namespace rcf::sparse {

struct Listing {
  int ways = 0;  // 1 if each edge is listed once, 2 if each is in both directions, and else 0
  double smallest = std::numeric_limits<double>::infinity(), largest = 0;
};

// Self-loops, repeats, weights that are not positive and directions that disagree all give 0 ways.
template <class T>
Listing inspect_listing(const std::int64_t* source, const std::int64_t* place, const T* weight,
                        int entries, int places, double tolerance) {
  constexpr int kUnseen = -1, kPaired = -2;
  const std::int64_t* target = source + entries;
  Ints first(places, kUnseen);
  Listing found;
  int pairs = 0;
  for (int e = 0; e < entries; ++e) {
    const double own = weight[e];
    int& other = first[checked_node(place[e], places)];
    if (source[e] == target[e] || !(own > 0 && std::isfinite(own)) || other == kPaired) return {};
    found.smallest = std::min(found.smallest, own), found.largest = std::max(found.largest, own);
    if (other == kUnseen) {
      other = e;
      continue;
    }
    const double back = weight[other];
    if (source[other] == source[e] || std::abs(own - back) > tolerance * std::max(own, back))
      return {};
    other = kPaired, ++pairs;
  }
  found.ways = pairs == 0 ? 1 : 2 * pairs == entries ? 2 : 0;
  return found;
}

}  // namespace rcf::sparse
