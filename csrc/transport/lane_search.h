// Bounded shortest paths from sixteen sources at once, one in each vector lane.
#pragma once

#include "../cpu/buffer.h"
#include "../cpu/simd.h"
#include "walks.h"

namespace rcf::transport {

class LaneSearch {
 public:
  static constexpr int kSources = 16;

  LaneSearch(const Walks& walks, int nodes)
      : walks_(walks), memory_(std::size_t(nodes + 1) * kSources + 8), slot_(nodes),
        queued_(nodes), queue_(nodes + 1), next_queue_(nodes + 1) {
    table_ = memory_.data() + (-std::uintptr_t(memory_.data()) % 64) / sizeof(double);
  }

  // Afterwards distance(v, lane) is the true one, or the lane's bound if that is less. Starting
  // every label at the bound is all it takes to keep a search within it.
  void run(std::span<const int> sources, const double* bounds) {
    for (const int v : touched_) slot_[v] = 0;
    touched_.clear();
    std::fill_n(table_, kSources, 0);
    std::copy_n(bounds, sources.size(), table_);
    int count = 0;
    for (std::size_t lane = 0; lane < sources.size(); ++lane) {
      labels(sources[lane])[lane] = 0;
      queued_[queue_[count++] = sources[lane]] = true;
    }
    while (count > 0) {
      int next = 0;
      for (int i = 0; i < count; ++i) next = scan(queue_[i], next);
      std::swap(queue_, next_queue_), count = next;
    }
  }

  double distance(int v, int lane) const { return table_[std::size_t(slot_[v]) * kSources + lane]; }

 private:
  using V = cpu::Vector<double, cpu::kRegisterBytes / sizeof(double)>;
  static constexpr int kWidth = cpu::kLanes<V>, kVectors = kSources / kWidth;

  const Walks& walks_;
  cpu::Buffer<double> memory_;
  double* table_;  // Slot 0 holds the bounds, and stands for every node not yet reached.
  Ints slot_, touched_, queued_, queue_, next_queue_;

  double* labels(int v) {
    if (slot_[v] == 0) {
      touched_.push_back(v), slot_[v] = int(touched_.size());
      std::memcpy(table_ + touched_.size() * kSources, table_, kSources * sizeof(double));
    }
    return table_ + std::size_t(slot_[v]) * kSources;
  }

  int scan(int u, int next) {
    queued_[u] = false;
    V own[kVectors], slack{};
    const double* mine = labels(u);
    RCF_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const At<double, V> at{i * kWidth};
      own[i] = at(mine), slack = larger(slack, at(table_) - own[i]);
    }
    const double reach = cpu::lane_max(slack), *step = walks_.step.data();
    const int* neighbour = walks_.support.items.data();
    const int end = walks_.support.starts[u + 1];
    for (int arc = walks_.support.starts[u] + 1; arc < end && step[arc] < reach; ++arc) {
      const int v = neighbour[arc];
      const double length = step[arc];
      double* theirs = labels(v);
      decltype(V{} < V{}) gains{};
      RCF_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const At<double, V> at{i * kWidth};
        const V offered = own[i] + length, held = at(theirs);
        gains |= offered < held;
        at.store(theirs, smaller(offered, held));
      }
      const int joins = cpu::any_lane(gains) & !queued_[v];
      next_queue_[next] = v, next += joins, queued_[v] |= joins;
    }
    return next;
  }
};

}  // namespace rcf::transport
