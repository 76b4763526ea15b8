// Distances that are held by row, on their way into the simplex, which holds them by column.
#pragma once

#include "simplex.h"

namespace rcf::transport {

inline constexpr std::size_t kTileRows = 16;

// Copies up to kTileRows rows, from row `first` on. Returns the largest entry.
template <class RowAt>
double copy_tile(RowAt row_at, std::size_t first, std::size_t end, const Ints& columns,
                 Simplex& simplex) {
  double largest = 0;
  for (std::size_t j = 0; j < columns.size(); ++j) {
    double *cost = simplex.costs(int(j)), top = 0;
    for (std::size_t r = first; r < end; ++r) top = larger(top, cost[r] = row_at(r)[columns[j]]);
    largest = larger(largest, top);
  }
  return largest;
}

// One task's matrix, a row for each source.
struct DistanceMatrix {
  const double* data;
  std::size_t width;

  double between_ends() const { return data[0]; }

  double fill(const Ints& rows, const Ints& columns, Simplex& simplex) const {
    const auto row_at = [&](std::size_t r) { return data + rows[r] * width; };
    double largest = 0;
    for (std::size_t first = 0; first < rows.size(); first += kTileRows) {
      const std::size_t end = std::min(rows.size(), first + kTileRows);
      largest = larger(largest, copy_tile(row_at, first, end, columns, simplex));
    }
    return largest;
  }
};

}  // namespace rcf::transport
