// Visiting the fronts of a plan, children first or parents first, on all threads.
#pragma once

#include <memory>

#include "../cpu/buffer.h"
#include "schedule.h"

namespace rcf::sparse {

template <class T>
class Traversal {
 public:
  using Team = cpu::Team<T>;
  using Memory = std::shared_ptr<const cpu::Buffer<T>>;

  const Plan plan;
  const Lists children;
  // Down: a front's own memory, until its parent takes it. Up: its parent's, until it has read it.
  std::vector<Memory> handed;

  // The progress that it reports adds up to 1 over `passes` calls of down() and up().
  Traversal(const int* plan_data, int passes, int threads, cpu::Monitor& monitor)
      : plan(plan_data),
        children(plan.children()),
        handed(plan.front_count),
        rest_starts_(plan.starts(&FrontShape::rest)),
        schedule_(plan, threads),
        passes_(passes),
        threads_(threads),
        monitor_(monitor) {}

  static Memory allocate(std::size_t count) {
    return std::make_shared<const cpu::Buffer<T>>(count);
  }

  // The rows of a front's later nodes in its parent.
  const int* rows_in_parent(int f) const { return plan.in_parent + rest_starts_[f]; }

  // Calls visit(team, front) for each front, after its children.
  template <class Visit>
  void down(Visit visit) {
    [[maybe_unused]] const cpu::FlushSubnormals flush;
    each_run([&](Team& team, Schedule::Run run) {
      for (int f = run.first; f < run.end; ++f) visit(team, f);
    });
    for (const int f : schedule_.top) with_all_threads(f, visit);
  }

  // The same, before its children.
  template <class Visit>
  void up(Visit visit) {
    [[maybe_unused]] const cpu::FlushSubnormals flush;
    for (auto f = schedule_.top.rbegin(); f != schedule_.top.rend(); ++f) with_all_threads(*f, visit);
    each_run([&](Team& team, Schedule::Run run) {
      for (int f = run.end - 1; f >= run.first; --f) visit(team, f);
    });
  }

 private:
  const std::vector<std::size_t> rest_starts_;
  const Schedule schedule_;
  const int passes_, threads_;
  cpu::Monitor& monitor_;

  void report(double cycles) { monitor_.advance(cycles / schedule_.cycles / passes_); }

  template <class Visit>
  void each_run(Visit visit) {
    const int useful = cpu::threads_for(4 * schedule_.cycles, threads_);
    cpu::share_out(useful, schedule_.runs.size(), [&](int, std::size_t run) {
      Team alone{1, &monitor_};
      visit(alone, schedule_.runs[run]);
      report(schedule_.runs[run].cycles);
    });
  }

  template <class Visit>
  void with_all_threads(int f, Visit visit) {
    Team all{threads_, &monitor_};
    visit(all, f);
    report(plan.fronts[f].cycles());
  }
};

}  // namespace rcf::sparse
