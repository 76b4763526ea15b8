// Sorting points by their coordinates. A search of the sorted rows breaks its ties in the same way
// whatever order they came in, and equal points lie side by side.
#pragma once

#include "../cpu/team.h"
#include "../sparse/simple_graph.h"
#include "../star_mesh/number.h"

namespace rcf::points {

template <class T>
class RowOrder {
  const T* x_;
  const int dimensions_;

 public:
  RowOrder(const T* x, int dimensions) : x_(x), dimensions_(dimensions) {}

  // Sorts the rows of each consecutive group. Writes the sorted rows, the row that each came from,
  // and how many equal rows precede each. Returns the largest of those counts.
  std::int64_t run(std::span<const std::int64_t> group_sizes, T* sorted, std::int64_t* order,
                   std::int64_t* earlier_copies) const {
    sparse::Lists buckets = by_first_coordinate(group_sizes);
    std::int64_t most = 0;
    for (std::size_t bucket = 0; bucket < buckets.items.size(); ++bucket) {
      const int lo = buckets.starts[bucket], hi = buckets.starts[bucket + 1];
      int* const rows = buckets.items.data();
      if (hi - lo > 1)
        std::sort(rows + lo, rows + hi, [&](int a, int b) { return precedes(a, b); });
      for (int i = lo; i < hi; ++i) {
        const bool is_copy = i > lo && std::ranges::equal(row(rows[i - 1]), row(rows[i]));
        order[i] = rows[i];
        earlier_copies[i] = is_copy ? earlier_copies[i - 1] + 1 : 0;
        most = larger(most, earlier_copies[i]);
      }
    }
    for (const int i : buckets.items) {
      cpu::Row<T>{dimensions_}.each([&](auto at) { at.store(sorted, at(row(i).data())); });
      sorted += dimensions_;
    }
    return most;
  }

 private:
  std::span<const T> row(int i) const {
    return {x_ + std::size_t(i) * dimensions_, std::size_t(dimensions_)};
  }

  // NaN, which unchecked calls let through, sorts as infinity.
  static T key(T coordinate) { return smaller(coordinate, kInfinity<T>); }

  bool precedes(int a, int b) const {
    for (int j = 0; j < dimensions_; ++j) {
      const T first = key(row(a)[j]), second = key(row(b)[j]);
      if (first != second) return first < second;
    }
    return a < b;
  }

  // As many buckets as rows, evenly spaced, so that most need no sorting.
  sparse::Lists by_first_coordinate(std::span<const std::int64_t> group_sizes) const {
    const auto first = [&](int i) { return dimensions_ ? double(row(i)[0]) : 0; };
    sparse::Ints bucket;
    for (const std::int64_t size : group_sizes) {
      const int lo = int(bucket.size()), hi = lo + int(size);
      double least = kInfinity<double>, greatest = -least;
      for (int i = lo; i < hi; ++i) {
        least = smaller(first(i), least), greatest = larger(first(i), greatest);
      }
      const double last = double(size - 1), per_unit = last / (greatest - least);
      bucket.resize(hi);
      for (int i = lo; i < hi; ++i)
        bucket[i] = lo + int(smaller((first(i) - least) * per_unit, last));
    }
    return sparse::Lists::grouped(int(bucket.size()), [&](auto add) {
      for (int i = 0; i < int(bucket.size()); ++i) add(bucket[i], i);
    });
  }
};

}  // namespace rcf::points
