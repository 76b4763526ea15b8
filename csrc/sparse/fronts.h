// The shapes of a graph's fronts, and what they will cost.
#pragma once

#include <vector>

#include "../cpu/team.h"
#include "../star_mesh/sweeps.h"

namespace rcf::sparse {

// A front eliminates `pivots` nodes, which touch `rest` later ones. Its parent holds all of those.
struct FrontShape {
  int pivots, rest, parent;

  int padded_pivots() const { return round_up(pivots, kPanel); }
  int size() const { return padded_pivots() + round_up(rest, kPanel); }
  int stride() const { return front_stride(size()); }
  std::size_t share_count() const { return std::size_t(padded_pivots()) * stride(); }
  std::size_t matrix_count() const { return std::size_t(size() + 1) * stride(); }  // with ground
  std::size_t means_count() const {
    return std::size_t(top_block<cpu::Team<float>>(size())) * stride();
  }

  // Roughly the processor cycles of both sweeps: set-up, moving the matrix, panels and products.
  double cycles() const {
    const double p = pivots, q = rest, m = p + q;
    return 900 + 2.5 * q * q + 2 * p * m + (m * m * m - q * q * q) / 24;
  }
};

struct Fronts {
  std::vector<FrontShape> fronts;  // children first, and each subtree in one run
  int nodes = 0, edges = 0;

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

  // What any schedule holds at once: all shares, and the matrices that wait for their parent.
  double least_numbers() const {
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
};

}  // namespace rcf::sparse
