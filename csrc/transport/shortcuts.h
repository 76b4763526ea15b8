// A task's cost matrix from hub labels. An entry is the length of the path through the large end,
// unless one through some hub is shorter.
//
// The labels of the columns are turned round once for each large end: every hub lists its exits,
// the columns that it reaches sooner than through that end. A row then looks only at its own hubs.
// A hub with many exits also gets a dense row of its distances to all columns, to be read in
// vectors.
#pragma once

#include "block.h"
#include "hub_labels.h"

namespace rcf::transport {

class Shortcuts {
  using V = cpu::Vector<double, cpu::kRegisterBytes / sizeof(double)>;
  static constexpr int kParts = 8, kChunk = kParts * cpu::kLanes<V>;
  // A hub that helps one column in this many is tried on all of them, in vectors.
  static constexpr int kWorthVectors = 16;

  struct Exit {
    double detour;  // the distance from the hub to a column, less the large end's step to it
    int column;     // as a position in the large end's support
  };
  struct Hub {
    double to_large = kInfinity<double>;
    int first = 0, exits = 0;  // in exits_, by rising detour
    int dense_row = -1;        // its row of dense_rows_, if it has one
  };
  struct DenseHub {
    double to_hub;  // from the row's node
    const double* to_columns;
  };

  const Walks& walks_;
  const HubLabels& labels_;
  int small_ = -1, large_ = -1;
  int most_sparse_exits_ = 0;  // A hub with more exits than this has a dense row.
  std::size_t width_ = 0;      // the columns, rounded up to whole chunks
  std::vector<Hub> hubs_;
  Ints touched_;
  std::vector<Exit> exits_;
  Reals dense_rows_, tile_;  // Row 0 of dense_rows_ is the large end's steps.
  std::vector<DenseHub> dense_hubs_[kTileRows];

 public:
  Shortcuts(const Walks& walks, const HubLabels& labels)
      : walks_(walks), labels_(labels), hubs_(labels.size()) {}

  // Tasks with the same large end share its exits.
  void prepare(const Task& task) {
    small_ = task.small;
    if (task.large == large_) return;
    large_ = task.large;
    width_ = round_up(walks_.size(large_), kChunk),
    most_sparse_exits_ = int(width_) / kWorthVectors;
    tile_.resize(kTileRows * width_);
    list_exits();
    build_dense_rows();
  }

  double between_ends() const { return distance_to_large(small_); }

  double fill(const Ints& rows, const Ints& columns, Simplex& simplex) {
    const auto row_at = [&](std::size_t r) { return tile_.data() + r % kTileRows * width_; };
    double largest = 0;
    for (std::size_t first = 0; first < rows.size(); first += kTileRows) {
      const std::size_t end = std::min(rows.size(), first + kTileRows);
      for (std::size_t r = first; r < end; ++r) {
        start_row(walks_.support[small_][rows[r]], row_at(r), dense_hubs_[r - first]);
      }
      for (std::size_t at = 0; at < width_; at += kChunk) {
        for (std::size_t r = first; r < end; ++r)
          relax_by_dense_hubs(dense_hubs_[r - first], at, row_at(r));
      }
      largest = larger(largest, copy_tile(row_at, first, end, columns, simplex));
    }
    return largest;
  }

 private:
  const double* steps() const { return walks_.step_length.data() + walks_.support.starts[large_]; }
  std::span<Exit> exits_of(const Hub& hub) {
    return std::span(exits_).subspan(hub.first, hub.exits);
  }

  // A hub that reaches a column no sooner than through the large end has no exit to it.
  template <class Visit>
  void each_exit(Visit visit) {
    for (int column = 0; column < walks_.size(large_); ++column) {
      for (const Label& label : labels_[walks_.support[large_][column]]) {
        const double detour = label.distance - steps()[column];
        if (column == 0 || detour < hubs_[label.node].to_large)
          visit(label.node, Exit{detour, column});
      }
    }
  }

  void list_exits() {
    for (const int h : touched_) hubs_[h] = {};
    touched_.clear();
    for (const Label& label : labels_[large_]) hubs_[label.node].to_large = label.distance;
    each_exit([&](int h, Exit) {
      if (hubs_[h].exits++ == 0) touched_.push_back(h);
    });
    int total = 0;
    for (const int h : touched_) hubs_[h].first = total += hubs_[h].exits;
    exits_.resize(total);
    each_exit([&](int h, Exit exit) { exits_[--hubs_[h].first] = exit; });
    for (const int h : touched_) std::ranges::sort(exits_of(hubs_[h]), {}, &Exit::detour);
  }

  void build_dense_rows() {
    dense_rows_.assign(width_, kInfinity<double>);
    std::copy_n(steps(), walks_.size(large_), dense_rows_.begin());
    for (const int h : touched_) {
      if (hubs_[h].exits <= most_sparse_exits_) continue;
      const std::size_t start = dense_rows_.size();
      hubs_[h].dense_row = int(start / width_);
      dense_rows_.resize(start + width_, kInfinity<double>);
      for (const auto [detour, column] : exits_of(hubs_[h]))
        dense_rows_[start + column] = detour + steps()[column];
    }
  }

  double distance_to_large(int v) const {
    double least = kInfinity<double>;
    for (const Label& label : labels_[v]) {
      least = smaller(least, label.distance + hubs_[label.node].to_large);
    }
    return least;
  }

  // Takes the shortcuts from u that help few columns, and lists the hubs that help many.
  void start_row(int u, double* row, std::vector<DenseHub>& dense_hubs) {
    const double through_large = distance_to_large(u), *step_length = steps();
    std::fill_n(row, width_, kInfinity<double>);
    dense_hubs.assign(1, {through_large, dense_rows_.data()});
    for (const Label& label : labels_[u]) {
      const Hub& hub = hubs_[label.node];
      const double to_hub = label.distance, slack = through_large - to_hub;
      if (hub.dense_row >= 0 && exits_of(hub)[most_sparse_exits_].detour < slack) {
        dense_hubs.push_back({to_hub, dense_rows_.data() + hub.dense_row * width_});
        continue;
      }
      for (const auto [detour, column] : exits_of(hub)) {
        if (detour >= slack) break;
        row[column] = smaller(row[column], to_hub + (detour + step_length[column]));
      }
    }
  }

  static void relax_by_dense_hubs(const std::vector<DenseHub>& dense_hubs, std::size_t at,
                                  double* row) {
    const auto part = [&](int i) { return At<double, V>{int(at) + i * cpu::kLanes<V>}; };
    V best[kParts];
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) best[i] = part(i)(row);
    for (const auto [to_hub, to_columns] : dense_hubs) {
      RCF_UNROLL
      for (int i = 0; i < kParts; ++i) best[i] = smaller(best[i], part(i)(to_columns) + to_hub);
    }
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) part(i).store(row, best[i]);
  }
};

}  // namespace rcf::transport
