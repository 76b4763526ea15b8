// The plan of a graph that falls into small pieces, as a mini-batch does. Each piece is one front,
// which needs no ordering, and a node's later neighbours fit the bits of one word.
#pragma once

#include <bit>

#include "plan.h"

namespace rcf::sparse {

// It borrows the pairs.
class SmallComponents : public Fronts {
  using Bits = std::uint64_t;
  static constexpr int kMostNodes = 64;

  const std::int64_t *source_, *target_;
  const int pairs_;
  Lists members_;  // of each component, listed at its last node
  Ints row_;       // of each node in its front
  std::vector<Bits> later_;

 public:
  bool are_all = true;  // Otherwise there is a larger component, and no plan.

  SmallComponents(const std::int64_t* source, const std::int64_t* target, int pairs, int nodes)
      : Fronts{{}, nodes}, source_(source), target_(target), pairs_(pairs) {
    DisjointSets sets(nodes);
    Ints size(nodes, 1);
    for (int pair = 0; pair < pairs; ++pair) {
      const int a = sets.find(checked_node(source[pair], nodes));
      const int b = sets.find(checked_node(target[pair], nodes));
      if (a == b) continue;
      sets.join(a, b);
      are_all = (size[std::max(a, b)] += size[std::min(a, b)]) <= kMostNodes;
      if (!are_all) return;
    }
    members_ = Lists::grouped(nodes, [&](auto add) {
      for (int v = 0; v < nodes; ++v) add(sets.find(v), v);
    });
    row_.resize(nodes), later_.resize(nodes);
    each_component([&](std::span<const int> members) {
      fronts.push_back({int(members.size()), 0, -1});
      for (int row = 0; const int v : members) row_[v] = row++;
    });
    for (int pair = 0; pair < pairs; ++pair) {
      const auto [low, high] = ends_of(pair);
      later_[low] |= Bits(low != high) << row_[high];
    }
    for (const Bits bits : later_) edges += std::popcount(bits);
  }

  void write_plan(const PlanOutput& out) const {
    const PlanView<int> plan = out.start(*this);
    std::ranges::copy(members_.items, plan.nodes);
    Ints first_edge(row_.size());
    int front = 0, edge = 0;
    each_component([&](std::span<const int> members) {
      plan.first_edge[front++] = edge;
      for (const int v : members) {
        first_edge[v] = edge;
        for (Bits bits = later_[v]; bits; bits &= bits - 1, ++edge) {
          const int column = std::countr_zero(bits);
          plan.cells[edge] = {row_[v], column};
          out.set_ends(edge, edges, v, members[column]);
        }
      }
    });
    for (int pair = 0; pair < pairs_; ++pair) {
      const auto [low, high] = ends_of(pair);
      const Bits before = later_[low] & ((Bits(1) << row_[high]) - 1);
      out.edge_of[pair] = low == high ? edges : first_edge[low] + std::popcount(before);
    }
  }

 private:
  std::pair<int, int> ends_of(int pair) const {
    return {int(smaller(source_[pair], target_[pair])), int(larger(source_[pair], target_[pair]))};
  }

  template <class Visit>
  void each_component(Visit visit) const {
    for (int last = 0; last < int(row_.size()); ++last) {
      if (!members_[last].empty()) visit(members_[last]);
    }
  }
};

}  // namespace rcf::sparse
