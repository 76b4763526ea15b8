// The Wasserstein distance across each chosen edge, with no all-pairs matrix.
//
// Equal lengths need only hop counts, and graphs with hubs are labelled once. Otherwise, edges are
// taken in batches whose cost matrices fit a fixed budget. Each source that a batch needs is
// searched once, and its distances are copied to every matrix that has it as a row.
#pragma once

#include "../cpu/threads.h"
#include "block.h"
#include "edge_solver.h"
#include "hops.h"
#include "lane_search.h"
#include "shortcuts.h"

namespace rcf::transport {

class Wasserstein {
 public:
  static constexpr std::size_t kBatchEntries = 20 << 20;    // also the most labels
  static constexpr double kEntriesPerNodeForLabels = 3000;  // Fewer do not repay labelling.

  Wasserstein(const LengthGraph& graph, const double* weight, double alpha, const Results& results,
              int threads, cpu::Monitor& monitor)
      : graph_(graph),
        walks_(graph, weight, alpha, !results.certificates),
        results_(results),
        threads_(threads),
        monitor_(monitor) {}

  // Of the `world_size` processes that share the chosen edges, this one is number `rank`.
  void run(std::span<const std::int64_t> chosen, int rank, int world_size,
           std::size_t batch_entries = kBatchEntries) {
    list_tasks(chosen, rank, world_size);
    if (tasks_.empty()) return;
    threads_ = cpu::threads_for(100.0 * matrix_starts_.back(), threads_);
    solvers_ = std::vector(threads_, EdgeSolver(graph_, walks_, results_, monitor_));
    const std::span lengths(graph_.length, graph_.edges);
    if (std::ranges::count(lengths, lengths[0]) == graph_.edges)
      solve_with(Hops(walks_, graph_.nodes, lengths[0]));
    else if (const auto labels = label_if_cheap(batch_entries)) solve_by_labels(*labels);
    else solve_by_search(batch_entries);
  }

 private:
  const LengthGraph graph_;
  const Walks walks_;
  const Results results_;
  int threads_;
  cpu::Monitor& monitor_;
  const Ints order_ = breadth_first();
  std::vector<Task> tasks_;
  std::vector<std::size_t> matrix_starts_;  // of each task's matrix, if all were held at once
  std::vector<EdgeSolver> solvers_;

  std::size_t entries(const Task& task) const {
    return std::size_t(walks_.size(task.small)) * walks_.size(task.large);
  }

  // Breadth-first order keeps the sources of a search close together.
  Ints breadth_first() const {
    Ints order, seen(graph_.nodes);
    const auto reach = [&](int v) {
      if (!std::exchange(seen[v], true)) order.push_back(v);
    };
    for (std::size_t seed = 0, next = 0; seed < seen.size(); ++seed) {
      for (reach(int(seed)); next < order.size(); ++next) {
        std::ranges::for_each(walks_.support[order[next]], reach);
      }
    }
    return order;
  }

  // Lists this rank's tasks: a stretch of the support_size-first order, with an equal share of the
  // work.
  void list_tasks(std::span<const std::int64_t> chosen, int rank, int world_size) {
    const auto support_size = [&](int v) { return walks_.is_folded[v] ? 0 : walks_.size(v); };
    std::vector<Task> all;
    double total = 0, before = 0;
    for (const std::int64_t id : chosen) {
      const int edge = sparse::checked_node(id, graph_.edges);
      int small = graph_.end(edge, 0), large = graph_.end(edge, 1);
      if (support_size(large) < support_size(small)) std::swap(small, large);
      all.push_back({int(all.size()), edge, small, large});
      total += double(entries(all.back()));
    }
    Ints position(graph_.nodes);
    for (int i = 0; i < graph_.nodes; ++i) position[order_[i]] = i;
    matrix_starts_ = {0};
    const Lists by_position = Lists::grouped(graph_.nodes, [&](auto add) {
      for (const Task& task : all) add(position[task.small], task.index);
    });
    for (const int index : by_position.items) {
      const Task& task = all[index];
      if (int(before / total * world_size) == rank) {
        tasks_.push_back(task), matrix_starts_.push_back(matrix_starts_.back() + entries(task));
      }
      before += double(entries(task));
    }
  }

  // Calls visit(thread, task) for the tasks in [first_task, end_task), in runs of about equal work.
  template <class Visit>
  void each_task(int first_task, int end_task, Visit visit) {
    Ints cuts = {first_task};
    for (int t = first_task + 1; t <= end_task; ++t) {
      if (t == end_task || matrix_starts_[t] - matrix_starts_[cuts.back()] > 20'000)
        cuts.push_back(t);
    }
    cpu::share_out(threads_, cuts.size() - 1, [&](int thread, std::size_t run) {
      for (int t = cuts[run]; t < cuts[run + 1]; ++t) visit(thread, t);
      monitor_.advance(double(matrix_starts_[cuts[run + 1]] - matrix_starts_[cuts[run]]) /
                       matrix_starts_.back());
    });
  }

  // Solves every task, with a copy of `blank` for each thread to find the distances.
  template <class Distances>
  void solve_with(const Distances& blank) {
    std::vector distances(threads_, blank);
    each_task(0, int(tasks_.size()), [&](int thread, int t) {
      distances[thread].prepare(tasks_[t]);
      solvers_[thread].solve(tasks_[t], distances[thread]);
    });
  }

  // Labels pay only if the cost matrices are large, both for their tasks and for the graph.
  std::optional<HubLabels> label_if_cheap(std::size_t most_labels) const {
    const double mean_support = double(walks_.support.items.size()) / graph_.nodes;
    const double total = double(matrix_starts_.back());
    if (total < 8 * mean_support * mean_support * double(tasks_.size())) return std::nullopt;
    if (total < kEntriesPerNodeForLabels * graph_.nodes) return std::nullopt;
    // Giving up after this many reads wastes only a small share of the time.
    return label_by_hubs(walks_, walks_.hubs_first(order_), graph_.nodes, 4 * total, most_labels,
                         monitor_);
  }

  void solve_by_labels(const HubLabels& labels) {
    std::ranges::stable_sort(tasks_, {}, &Task::large);
    for (std::size_t t = 0; t < tasks_.size(); ++t)
      matrix_starts_[t + 1] = matrix_starts_[t] + entries(tasks_[t]);
    solve_with(Shortcuts(walks_, labels));
  }

  void solve_by_search(std::size_t batch_entries) {
    std::size_t capacity = std::min(batch_entries, matrix_starts_.back());
    for (const Task& task : tasks_) capacity = std::max(capacity, entries(task));
    const cpu::Buffer<double> matrices(capacity);
    const PullOrder pull_order(walks_, order_);
    std::vector<LaneSearch> searches;
    for (int thread = 0; thread < threads_; ++thread)
      searches.emplace_back(walks_, pull_order, graph_.nodes);

    for (int first_task = 0, end_task = 0; first_task < int(tasks_.size()); first_task = end_task) {
      while (end_task < int(tasks_.size()) &&
             matrix_starts_[end_task + 1] - matrix_starts_[first_task] <= capacity)
        ++end_task;
      const auto matrix = [&](int t) {
        return matrices.data() + (matrix_starts_[t] - matrix_starts_[first_task]);
      };
      fill_matrices(first_task, end_task, searches, matrix);
      each_task(first_task, end_task, [&](int thread, int t) {
        const DistanceMatrix distances{matrix(t), std::size_t(walks_.size(tasks_[t].large))};
        solvers_[thread].solve(tasks_[t], distances);
      });
    }
  }

  // Fills the matrices of the tasks in [first_task, end_task).
  template <class MatrixOf>
  void fill_matrices(int first_task, int end_task, std::vector<LaneSearch>& searches,
                     MatrixOf matrix) {
    struct RowUse {
      int first, end, row;  // a row of the tasks with one small end
    };
    std::vector<RowUse> uses;
    Ints sources, source_of_use, source_index(graph_.nodes, -1);
    Reals bounds;
    for (int first = first_task, end = first_task; first < end_task; first = end) {
      const int small = tasks_[first].small, start = walks_.support.starts[small];
      double farthest_target = 0;  // No target is farther than the path through the edge itself.
      for (; end < end_task && tasks_[end].small == small; ++end) {
        farthest_target = larger(farthest_target, graph_.length[tasks_[end].edge] +
                                                      walks_.longest_step(tasks_[end].large));
      }
      for (int row = 0; row < walks_.size(small); ++row) {
        const int u = walks_.support.items[start + row];
        if (source_index[u] < 0)
          source_index[u] = int(sources.size()), sources.push_back(u), bounds.push_back(0);
        bounds[source_index[u]] =
            larger(bounds[source_index[u]],
                   (walks_.step_length[start + row] + farthest_target) * (1 + 1e-9));
        uses.push_back({first, end, row}), source_of_use.push_back(source_index[u]);
      }
    }
    const Lists uses_of = Lists::grouped(int(sources.size()), [&](auto add) {
      for (std::size_t use = 0; use < uses.size(); ++use) add(source_of_use[use], int(use));
    });

    constexpr std::size_t kLanes = LaneSearch::kSources;
    cpu::share_out(threads_, (sources.size() + kLanes - 1) / kLanes,
                   [&](int thread, std::size_t group) {
                     const std::size_t first = group * kLanes,
                                       count = std::min(kLanes, sources.size() - first);
                     LaneSearch& search = searches[thread];
                     search.run({sources.data() + first, count}, bounds.data() + first);
                     for (std::size_t lane = 0; lane < count; ++lane) {
                       for (const int use : uses_of[int(first + lane)]) {
                         for (int t = uses[use].first; t < uses[use].end; ++t) {
                           const auto targets = walks_.support[tasks_[t].large];
                           double* row = matrix(t) + uses[use].row * targets.size();
                           for (const int v : targets) *row++ = search.distance(v, int(lane));
                         }
                       }
                     }
                     monitor_.poll();
                   });
  }
};

}  // namespace rcf::transport
