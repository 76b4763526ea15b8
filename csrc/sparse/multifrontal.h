// The resistances of a sparse graph's edges: the dense sweeps, run over a tree of fronts.
//
// On the way down a front collects its own edges and the fill that its children left. On the way up
// it takes the resistances among its later nodes, which form a clique, from its parent.
#pragma once

#include <memory>

#include "../cpu/buffer.h"
#include "../cpu/team.h"
#include "schedule.h"

namespace rcf::sparse {

// With real numbers `result` gets the resistances, and with pairs their derivative along `tangent`.
// Both are meaningless for edges of weight zero between components.
template <class Number>
class Multifrontal {
  using T = Real<Number>;
  using Team = cpu::Team<T>;
  using Memory = std::shared_ptr<const cpu::Buffer<T>>;

  const Plan plan_;
  const T *weight_, *tangent_;
  T* result_;
  const Lists children_;
  const std::vector<std::size_t> rest_starts_;
  std::vector<std::size_t> share_starts_;
  cpu::Buffer<T> shares_;
  // Down: a front's own matrix, until its parent takes it. Up: its parent's, until it has read it.
  std::vector<Memory> handed_;

 public:
  Multifrontal(const int* plan, const T* weight, const T* tangent, T* result)
      : plan_(plan),
        weight_(weight),
        tangent_(tangent),
        result_(result),
        children_(plan_.children()),
        rest_starts_(plan_.rest_starts()),
        share_starts_(plan_.front_count + 1),
        handed_(plan_.front_count) {
    for (int f = 0; f < plan_.front_count; ++f) {
      const std::size_t kept = is_alone(f) ? 0 : plan_.fronts[f].share_count();
      share_starts_[f + 1] = share_starts_[f] + kPlanes<Number> * kept;
    }
    shares_ = cpu::Buffer<T>(share_starts_.back());
  }

  void run(int threads, cpu::Monitor& monitor) {
    [[maybe_unused]] const cpu::FlushSubnormals flush;
    const Schedule schedule(plan_, threads);
    const auto each_run = [&](auto visit) {
      const int useful = cpu::threads_for(4 * schedule.cycles, threads);
      cpu::share_out(useful, schedule.runs.size(), [&](int, std::size_t run) {
        Team alone{1, &monitor};
        visit(alone, schedule.runs[run]);
      });
    };
    const auto report = [&](double cycles) { monitor.advance(cycles / schedule.cycles / 2); };
    Team all{threads, &monitor};

    each_run([&](Team& team, Schedule::Run run) {
      for (int f = run.first; f < run.end; ++f) down(team, f);
      report(run.cycles);
    });
    for (const int f : schedule.top) down(all, f), report(plan_.fronts[f].cycles());
    for (auto f = schedule.top.rbegin(); f != schedule.top.rend(); ++f) {
      up(all, *f), report(plan_.fronts[*f].cycles());
    }
    each_run([&](Team& team, Schedule::Run run) {
      for (int f = run.end - 1; f >= run.first; --f) up(team, f);
      report(run.cycles);
    });
  }

 private:
  // A front that is a whole component goes down and straight up again, in place and in the cache.
  bool is_alone(int f) const { return plan_.fronts[f].parent < 0 && children_[f].empty(); }

  static Matrix<Number> matrix_in(const Memory& memory, FrontShape shape) {
    return {memory->data(), shape.stride(), std::ptrdiff_t(shape.matrix_count())};
  }

  Front<Number> front_in(const Memory& memory, int f) const {
    const FrontShape shape = plan_.fronts[f];
    const Matrix<Number> shares{shares_.data() + share_starts_[f], shape.stride(),
                                std::ptrdiff_t(shape.share_count())};
    const Matrix<Number> matrix = matrix_in(memory, shape);
    return {matrix, is_alone(f) ? matrix : shares, shape.padded_pivots(), shape.size()};
  }

  static Memory allocate(FrontShape shape, bool with_means) {
    const std::size_t numbers = shape.matrix_count() + (with_means ? shape.means_count() : 0);
    return std::make_shared<const cpu::Buffer<T>>(kPlanes<Number> * numbers);
  }

  // Calls f(row of a, row of b) for the values, and for the tangents if there are any.
  template <class F>
  static void each_plane(Matrix<Number> a, int i, Matrix<Number> b, int j, F f) {
    for (int plane = 0; plane < kPlanes<Number>; ++plane) {
      f(a[i] + plane * a.plane, b[j] + plane * b.plane);
    }
  }

  void down(Team& team, int f) {
    Memory memory = allocate(plan_.fronts[f], is_alone(f));
    const Front<Number> front = front_in(memory, f);
    team.rows(front.size, [&](int i, auto) {
      each_plane(front.matrix, i, front.matrix, i,
                 [&](T* row, T*) { std::fill_n(row, front.size, 0); });
    });
    for (int e = plan_.first_edge[f]; e < plan_.first_edge[f + 1]; ++e) {
      const auto [i, j] = plan_.places[e];
      if constexpr (kPlanes<Number> == 1) front.matrix.set(i, j, weight_[e]);
      else front.matrix.set(i, j, {weight_[e], tangent_[e]});
    }
    for (const int child : children_[f]) {
      const FrontShape shape = plan_.fronts[child];
      const Memory left = std::move(handed_[child]);
      const auto fill = matrix_in(left, shape).from(shape.padded_pivots(), shape.padded_pivots());
      const int* row = plan_.in_parent + rest_starts_[child];
      team.rows(shape.rest, [&](int i, auto) {
        each_plane(front.matrix, row[i], fill, i, [&](T* target, const T* source) {
#pragma GCC unroll 4
          for (int j = i + 1; j < shape.rest; ++j) target[row[j]] += source[j];
        });
      });
    }
    eliminate(team, front);
    if (is_alone(f)) finish(team, f, memory);
    else if (plan_.fronts[f].parent >= 0) handed_[f] = std::move(memory);
  }

  void up(Team& team, int f) {
    if (is_alone(f)) return;
    const FrontShape shape = plan_.fronts[f];
    const Memory memory = allocate(shape, true);
    const Front<Number> front = front_in(memory, f);
    if (const Memory above = std::move(handed_[f])) {
      const auto known = matrix_in(above, plan_.fronts[shape.parent]);
      const auto rest = front.matrix.from(front.pivots, front.pivots);
      const int *row = plan_.in_parent + rest_starts_[f], padded = front.size - front.pivots;
      team.rows(padded, [&](int i, auto) {
        // The padding has no shares, so any finite numbers will do for it.
        each_plane(rest, i, known, row[smaller(i, shape.rest - 1)],
                   [&](T* target, const T* source) {
                     std::fill_n(target + padded - kPanel, kPanel, 0);
#pragma GCC unroll 4
                     for (int j = 0; j < shape.rest; ++j) target[j] = source[row[j]];
                   });
      });
    }
    finish(team, f, memory);
    for (const int child : children_[f]) handed_[child] = memory;
  }

  void finish(Team& team, int f, const Memory& memory) {
    const FrontShape shape = plan_.fronts[f];
    const Front<Number> front = front_in(memory, f);
    T* const means = memory->data() + kPlanes<Number> * shape.matrix_count();
    recover(team, front,
            Matrix<Number>{means, shape.stride(), std::ptrdiff_t(shape.means_count())});

    const auto wanted = kPlanes<Number> == 1 ? front.matrix.values() : front.matrix.tangents();
    for (int e = plan_.first_edge[f]; e < plan_.first_edge[f + 1]; ++e) {
      result_[e] = wanted[plan_.places[e].row][plan_.places[e].column];
    }
  }
};

}  // namespace rcf::sparse
