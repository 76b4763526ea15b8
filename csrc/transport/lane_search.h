// Bounded shortest paths from sixteen sources at once, one in each vector lane.
//
// While few labels change, their nodes push them to their neighbours. Once many do, it is faster for
// every node to pull from its neighbours: that stores nothing per edge, and mostly reads hubs.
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

  PullOrder(const Walks& walks, Ints order) : nodes(std::move(order)) {
    std::erase_if(nodes, [&](int v) { return walks.size(v) == 1; });
    std::ranges::stable_sort(nodes, std::greater{}, [&](int v) { return walks.size(v); });
    for (const int v : nodes) {
      for (int arc = walks.support.starts[v] + 1; arc < walks.support.starts[v + 1]; ++arc) {
        arcs.push_back({walks.step[arc], std::size_t(walks.support.items[arc])});
      }
      starts.push_back(int(arcs.size()));
    }
  }
};

class LaneSearch {
 public:
  static constexpr int kSources = 16;

  LaneSearch(const Walks& walks, const PullOrder& pull_order, int nodes)
      : walks_(walks), pull_order_(pull_order), memory_(std::size_t(nodes) * kSources + 8), queued_(nodes),
        reached_(nodes), queue_(nodes + 1), next_queue_(nodes + 1) {
    table_ = memory_.data() + (-std::uintptr_t(memory_.data()) % 64) / sizeof(double);
    std::fill_n(table_, std::size_t(nodes) * kSources, kFar);
  }

  // Afterwards distance(v, lane) is exact wherever it is below the lane's bound.
  void run(std::span<const int> sources, const double* bounds) {
    for (const int v : touched_) std::fill_n(labels(v), kSources, kFar), reached_[v] = false;
    touched_.clear();
    std::fill(std::copy_n(bounds, sources.size(), bounds_), std::end(bounds_), 0);
    waiting_ = 0;
    for (std::size_t lane = 0; lane < sources.size(); ++lane) {
      labels(sources[lane])[lane] = 0;
      enqueue_if(true, sources[lane]);
    }
    while (waiting_ > 0) {
      std::swap(queue_, next_queue_);
      const std::span<const int> changed(queue_.data(), std::exchange(waiting_, 0));
      std::size_t arcs = 0;
      for (const int v : changed) {
        arcs += walks_.size(v);
        if (!std::exchange(reached_[v], true)) touched_.push_back(v);
      }
      if (8 * arcs < pull_order_.arcs.size()) {
        for (const int v : changed) push(v);
      } else {
        for (const int v : changed) queued_[v] = false;
        pull();
      }
    }
  }

  double distance(int v, int lane) const { return labels(v)[lane]; }

 private:
  using V = cpu::Vector<double, cpu::kRegisterBytes / sizeof(double)>;
  using Position = At<double, V>;
  static constexpr int kWidth = cpu::kLanes<V>, kVectors = kSources / kWidth;

  const Walks& walks_;
  const PullOrder& pull_order_;
  cpu::Buffer<double> memory_;
  double *table_, bounds_[kSources];
  Ints queued_, reached_, touched_, queue_, next_queue_;
  std::size_t waiting_ = 0;

  double* labels(std::size_t v) const { return table_ + v * kSources; }

  void prefetch(std::size_t v) const { __builtin_prefetch(labels(v)), __builtin_prefetch(labels(v) + 8); }

  void enqueue_if(bool wanted, int v) {
    const int joins = wanted & !queued_[v];
    next_queue_[waiting_] = v, waiting_ += joins, queued_[v] |= joins;
  }

  // Keeps each offer that beats both the node's label and the bound.
  RCF_INLINE void offer(int v, const V (&offered)[kVectors]) {
    decltype(V{} < V{}) gains{};
    double* const held = labels(v);
    RCF_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Position at{i * kWidth};
      const auto wins = offered[i] < smaller(at(held), at(bounds_));
      at.store(held, wins ? offered[i] : at(held)), gains |= wins;
    }
    enqueue_if(cpu::any_lane(gains), v);
  }

  void push(int u) {
    queued_[u] = false;
    V own[kVectors], offered[kVectors], slack{};
    RCF_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Position at{i * kWidth};
      own[i] = at(labels(u)), slack = larger(slack, at(bounds_) - own[i]);
    }
    const double reach = cpu::lane_max(slack), *step = walks_.step.data();
    const int *neighbour = walks_.support.items.data(), end = walks_.support.starts[u + 1];
    for (int arc = walks_.support.starts[u] + 1; arc < end && step[arc] < reach; ++arc) {
      prefetch(neighbour[smaller(arc + 4, end - 1)]);
      RCF_UNROLL
      for (int i = 0; i < kVectors; ++i) offered[i] = own[i] + step[arc];
      offer(neighbour[arc], offered);
    }
  }

  void pull() {
    const int count = int(pull_order_.nodes.size()), last_arc = int(pull_order_.arcs.size()) - 1;
    for (int k = 0; k < count; ++k) {
      prefetch(pull_order_.nodes[smaller(k + 3, count - 1)]);
      V best[kVectors];
      RCF_UNROLL
      for (V& lanes : best) lanes = V{} + kFar;
      for (int arc = pull_order_.starts[k], end = pull_order_.starts[k + 1]; arc < end; ++arc) {
        const auto [length, u] = pull_order_.arcs[arc];
        prefetch(pull_order_.arcs[smaller(arc + 12, last_arc)].node);
        RCF_UNROLL
        for (int i = 0; i < kVectors; ++i) best[i] = smaller(best[i], Position{i * kWidth}(labels(u)) + length);
      }
      offer(pull_order_.nodes[k], best);
    }
  }
};

}  // namespace rcf::transport
