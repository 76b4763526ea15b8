// Dividing a tree of fronts among threads.
#pragma once

#include "plan.h"

namespace rcf::sparse {

// Whole subtrees go to one thread each, dearest first. The fronts above them are few and large, and
// all threads work inside each.
struct Schedule {
  static constexpr double kTeamCycles = 1e7;

  struct Run {
    int first, end;
    double cycles;
  };
  std::vector<Run> runs;
  Ints top;
  double cycles = 0;

  Schedule(const Plan& plan, int threads) {
    std::vector<double> own(plan.front_count), below(plan.front_count);
    for (int f = 0; f < plan.front_count; ++f) {
      cycles += own[f] = plan.fronts[f].cycles();
      below[f] += own[f];
      if (plan.fronts[f].parent >= 0) below[plan.fronts[f].parent] += below[f];
    }
    // A front too small for a team would be left to one thread, while the others wait.
    const double most = larger(cycles / (4.0 * threads),
                               smaller(kTeamCycles, cycles * 0.6 / larger(1, threads - 1)));
    for (int f = 0, first = 0; f < plan.front_count; ++f) {
      const int parent = plan.fronts[f].parent;
      if (below[f] > most) {
        top.push_back(f);
      } else if (parent >= 0 && below[parent] <= most) {
        continue;
      } else if (!runs.empty() && runs.back().end == first &&
                 runs.back().cycles + below[f] < most / 8) {
        runs.back().end = f + 1, runs.back().cycles += below[f];
      } else {
        runs.push_back({first, f + 1, below[f]});
      }
      first = f + 1;
    }
    std::ranges::sort(runs, std::greater{}, &Run::cycles);
  }
};

}  // namespace rcf::sparse
