// The memory that the sweeps over a tree of fronts hold at once, found by replaying their schedule.
#pragma once

#include "schedule.h"

namespace rcf::sparse {

class Footprint {
  const Plan& plan_;
  const Lists children_;
  Ints unread_;  // on the way up: the children that have yet to read a front's matrix
  double held_ = 0, peak_ = 0;

 public:
  // In reals, for one plane: the most matrices that are alive together.
  static double numbers(const Plan& plan, int threads, bool goes_up) {
    return Footprint(plan).replay(Schedule(plan, threads), threads, goes_up);
  }

 private:
  explicit Footprint(const Plan& plan)
      : plan_(plan), children_(plan.children()), unread_(plan.front_count) {}

  double replay(const Schedule& schedule, int threads, bool goes_up) {
    // The runs are replayed one by one, while each other thread may be at the peak of another.
    double largest_rise = 0;
    const auto each_run = [&](auto visit) {
      for (const Schedule::Run& run : schedule.runs) {
        const double before = held_, peak_before = std::exchange(peak_, held_);
        visit(run);
        largest_rise = larger(largest_rise, peak_ - before);
        peak_ = larger(peak_before, peak_ + (threads - 1) * largest_rise);
      }
    };
    each_run([&](Schedule::Run run) {
      for (int f = run.first; f < run.end; ++f) down(f);
    });
    for (const int f : schedule.top) down(f);
    if (!goes_up) return peak_;
    for (auto f = schedule.top.rbegin(); f != schedule.top.rend(); ++f) up(*f);
    each_run([&](Schedule::Run run) {
      for (int f = run.end - 1; f >= run.first; --f) up(f);
    });
    return peak_;
  }

  double matrix(int f) const { return double(plan_.fronts[f].matrix_count()); }
  double with_means(int f) const { return matrix(f) + double(plan_.fronts[f].means_count()); }
  void take(double numbers) { peak_ = larger(peak_, held_ += numbers); }

  void down(int f) {
    take(matrix(f));
    for (const int child : children_[f]) held_ -= matrix(child);
    if (plan_.fronts[f].parent < 0) held_ -= matrix(f);
  }

  void up(int f) {
    take(with_means(f));
    const int parent = plan_.fronts[f].parent;
    if (parent >= 0 && --unread_[parent] == 0) held_ -= with_means(parent);
    unread_[f] = int(children_[f].size());
    if (unread_[f] == 0) held_ -= with_means(f);
  }
};

}  // namespace rcf::sparse
