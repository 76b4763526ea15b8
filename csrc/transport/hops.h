// Distances where all edges are equally long. Across an edge they are 0 to 3 hops, so bit masks of
// the rows that each node touches replace any search.
#pragma once

#include "simplex.h"

namespace rcf::transport {

class Hops {
  using Word = std::uint64_t;

  const Walks& walks_;
  const double length_;
  int small_ = -1, large_ = -1, words_ = 0;
  // Only the nodes in or next to the small end's support have a slot; slot 0 is all the others.
  Ints slot_, touched_;
  Ints row_of_;                   // for each node, its position in the small end's support, or -1
  Ints word_ends_;                // for each word of a mask, where its rows end in the cost matrix
  std::vector<Word> adjacent_;    // for each slot, the rows within one hop
  std::vector<Word> within_two_;  // the rows within two hops of the current column
  std::vector<Word> bits_;        // for each row of the cost matrix, its bit in its word

 public:
  Hops(const Walks& walks, int nodes, double length)
      : walks_(walks), length_(length), slot_(nodes), row_of_(nodes, -1) {}

  // Tasks with the same small end share its masks.
  void prepare(const Task& task) {
    large_ = task.large;
    if (task.small == small_) return;
    for (const int v : touched_) slot_[v] = 0, row_of_[v] = -1;
    touched_.clear();
    small_ = task.small;
    const auto rows = walks_.support[small_];
    words_ = int(rows.size() + 63) / 64;
    for (const int u : rows) {
      for (const int v : walks_.support[u]) {
        if (slot_[v] == 0) touched_.push_back(v), slot_[v] = int(touched_.size());
      }
    }
    adjacent_.assign((touched_.size() + 1) * words_, 0);
    within_two_.resize(words_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      row_of_[rows[i]] = int(i);
      for (const int v : walks_.support[rows[i]]) mask(v)[i / 64] |= Word(1) << i % 64;
    }
  }

  double between_ends() const { return length_; }

  double fill(const Ints& rows, const Ints& columns, Simplex& simplex) {
    using V = Simplex::V;
    using Words = cpu::Vector<Word, Simplex::kWidth>;
    bits_.assign(rows.size() + Simplex::kWidth, 0), word_ends_.assign(words_, 0);
    for (std::size_t r = 0; r < rows.size(); ++r) {
      bits_[r] = Word(1) << rows[r] % 64, word_ends_[rows[r] / 64] = int(r + 1);
    }
    const V hop = V{} + length_;
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const int v = walks_.support[large_][columns[j]];
      collect_within_two(v);
      double* cost = simplex.costs(int(j));
      for (int w = 0, first = 0; w < words_; first = larger(first, word_ends_[w++])) {
        const Word one = mask(v)[w], two = within_two_[w];
        for (int r = first; r < word_ends_[w]; r += Simplex::kWidth) {
          const Words bit = Lanes<Word, Words>::load(bits_.data() + r);
          At<double, V>{r}.store(cost,
                                 hop + only((bit & one) == 0, hop) + only((bit & two) == 0, hop));
        }
      }
      // A node is in both only where a certificate keeps the shared mass.
      if (rows.size() == walks_.support[small_].size() && row_of_[v] >= 0) cost[row_of_[v]] = 0;
    }
    return 3 * length_;
  }

 private:
  Word* mask(int v) { return adjacent_.data() + std::size_t(slot_[v]) * words_; }

  void collect_within_two(int v) {
    if (words_ == 1) {
      Word all = 0;
      for (const int u : walks_.support[v]) all |= adjacent_[slot_[u]];
      within_two_[0] = all;
      return;
    }
    std::ranges::fill(within_two_, 0);
    for (const int u : walks_.support[v]) {
      if (slot_[u] == 0) continue;
      const Word* more = mask(u);
      for (int w = 0; w < words_; ++w) within_two_[w] |= more[w];
    }
  }
};

}  // namespace rcf::transport
