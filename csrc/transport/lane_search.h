// Bounded shortest paths from sixteen sources at once, one in each vector lane.
//
// While few distances change, their nodes push them to their neighbours. Once many do, it is faster
// for every node to pull from its neighbours: that stores nothing per edge, and mostly reads hubs.
#pragma once

#include "../cpu/buffer.h"
#include "../cpu/simd.h"
#include "walks.h"

namespace rcf::transport {

// The arcs in the order of a pulling sweep: hubs first, as most shortest paths descend from them.
struct PullOrder {
  struct Arc {
    double length;
    std::size_t node;
  };
  Ints nodes, starts = {0};
  std::vector<Arc> arcs;

  PullOrder(const Walks& walks, const Ints& order) : nodes(walks.hubs_first(order)) {
    for (const int v : nodes) {
      for (int arc = walks.support.starts[v] + 1; arc < walks.support.starts[v + 1]; ++arc) {
        arcs.push_back({walks.step_length[arc], std::size_t(walks.support.items[arc])});
      }
      starts.push_back(int(arcs.size()));
    }
  }
};

class LaneSearch {
 public:
  static constexpr int kSources = 16;

  LaneSearch(const Walks& walks, const PullOrder& pull_order, int nodes)
      : walks_(walks),
        pull_order_(pull_order),
        memory_(std::size_t(nodes + 1) * kSources),
        state_(nodes),
        queue_(nodes + 1),
        next_queue_(nodes + 1) {
    const std::uintptr_t start = std::uintptr_t(memory_.data());
    table_ = reinterpret_cast<LaneDistances*>(start + -start % sizeof(LaneDistances));
    std::fill_n(table_, nodes, unreached());
  }

  // Afterwards distance(v, lane) is exact wherever it is below the lane's bound.
  void run(std::span<const int> sources, const double* bounds) {
    for (const int v : touched_) table_[v] = unreached(), state_[v] = kUntouched;
    touched_.clear();
    bounds_ = {};
    int queued = 0;
    for (std::size_t lane = 0; lane < sources.size(); ++lane) {
      bounds_.part[lane / kWidth][lane % kWidth] = bounds[lane];
      table_[sources[lane]].part[lane / kWidth][lane % kWidth] = 0;
      enqueue_if(true, sources[lane], queued);
    }
    while (queued > 0) {
      std::swap(queue_, next_queue_);
      const std::span<const int> changed(queue_.data(), queued);
      std::size_t arcs = 0;
      for (const int v : changed) {
        if (!(state_[v] & kTouched)) touched_.push_back(v), state_[v] |= kTouched;
        // Near the bound, a push stops at once and a pull would be wasted.
        arcs += remaining_range(v) > walks_.longest_step(v) ? walks_.size(v) : 0;
      }
      queued = 4 * arcs < pull_order_.arcs.size() ? push(changed) : pull(changed);
    }
  }

  double distance(int v, int lane) const { return table_[v].part[lane / kWidth][lane % kWidth]; }

 private:
  using V = cpu::Vector<double, cpu::kRegisterBytes / sizeof(double)>;
  static constexpr int kWidth = cpu::kLanes<V>, kParts = kSources / kWidth;
  static constexpr int kUntouched = 0, kQueued = 1, kTouched = 2;

  struct LaneDistances {
    V part[kParts];
  };

  const Walks& walks_;
  const PullOrder& pull_order_;
  cpu::Buffer<double> memory_;
  LaneDistances *table_, bounds_;
  Ints state_, touched_, queue_, next_queue_;

  template <class F>
  static RCF_INLINE LaneDistances from_parts(F part) {
    LaneDistances distances;
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) distances.part[i] = part(i);
    return distances;
  }

  static LaneDistances unreached() {
    return from_parts([](int) { return V{} + kInfinity<double>; });
  }

  RCF_INLINE void prefetch(std::size_t v) const {
    __builtin_prefetch(table_[v].part), __builtin_prefetch(table_[v].part + kParts / 2);
  }

  // How far beyond a node some lane still has to look.
  RCF_INLINE double remaining_range(int v) const {
    V slack{};
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) slack = larger(slack, bounds_.part[i] - table_[v].part[i]);
    return cpu::lane_max(slack);
  }

  RCF_INLINE void enqueue_if(bool wanted, int v, int& queued) {
    const int joins = wanted & ~state_[v] & kQueued;
    next_queue_[queued] = v, queued += joins, state_[v] |= joins;
  }

  // Keeps each candidate that beats both the node's distance and the bound.
  RCF_INLINE void relax(int v, const LaneDistances& candidate, const LaneDistances& bounds,
                        int& queued) {
    decltype(V{} < V{}) improved{};
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) {
      V& current = table_[v].part[i];
      const auto is_shorter = candidate.part[i] < smaller(current, bounds.part[i]);
      current = is_shorter ? candidate.part[i] : current, improved |= is_shorter;
    }
    enqueue_if(cpu::any_lane(improved), v, queued);
  }

  int push(std::span<const int> changed) {
    const LaneDistances bounds = from_parts([&](int i) { return bounds_.part[i]; });
    const double* step_length = walks_.step_length.data();
    const int* neighbour = walks_.support.items.data();
    int queued = 0;
    for (const int u : changed) {
      state_[u] = kTouched;
      const LaneDistances own = from_parts([&](int i) { return table_[u].part[i]; });
      const double limit = remaining_range(u);
      const int end = walks_.support.starts[u + 1];
      for (int arc = walks_.support.starts[u] + 1; arc < end && step_length[arc] < limit; ++arc) {
        const double length = step_length[arc];
        relax(neighbour[arc], from_parts([&](int i) { return own.part[i] + length; }), bounds,
              queued);
      }
    }
    return queued;
  }

  int pull(std::span<const int> changed) {
    for (const int u : changed) state_[u] = kTouched;
    const auto& [nodes, starts, arcs] = pull_order_;
    const int count = int(nodes.size()), last_arc = int(arcs.size()) - 1;
    int queued = 0;
    for (int k = 0; k < count; ++k) {
      prefetch(nodes[smaller(k + 3, count - 1)]);
      LaneDistances best = unreached();
      for (int arc = starts[k], end = starts[k + 1]; arc < end; ++arc) {
        prefetch(arcs[smaller(arc + 12, last_arc)].node);
        RCF_UNROLL
        for (int i = 0; i < kParts; ++i) {
          best.part[i] = smaller(best.part[i], table_[arcs[arc].node].part[i] + arcs[arc].length);
        }
      }
      relax(nodes[k], best, bounds_, queued);
    }
    return queued;
  }
};

}  // namespace rcf::transport
