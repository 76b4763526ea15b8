// A task's distances from hub labels: the way through its large end, unless a hub offers a
// shortcut.
#pragma once

#include "block.h"
#include "hub_labels.h"

namespace rcf::transport {

class Shortcuts {
  using V = cpu::Vector<double, cpu::kRegisterBytes / sizeof(double)>;
  static constexpr int kParts = 8, kChunk = kParts * cpu::kLanes<V>;
  // A hub that helps one column in this many is offered to all of them, in vectors.
  static constexpr int kWorthVectors = 16;

  struct Exit {
    double detour;  // the distance from the hub to a column, less the large end's step to it
    int place;      // of that column in the large end's support
  };
  struct Hub {
    double to_large = kFar;
    int first = 0, exits = 0;  // in exits_, by rising detour
    int wide = -1;             // its row of wide_, if it has one
  };
  struct Offer {
    double to_hub;
    const double* onward;
  };

  const Walks& walks_;
  const HubLabels& labels_;
  int small_ = -1, large_ = -1, enough_ = 0;
  std::size_t width_ = 0;
  std::vector<Hub> hubs_;
  Ints touched_;
  std::vector<Exit> exits_;
  Reals wide_, tile_;  // Row 0 of wide_ is the large end's steps.
  std::vector<Offer> offers_[kTileRows];

 public:
  Shortcuts(const Walks& walks, const HubLabels& labels)
      : walks_(walks), labels_(labels), hubs_(labels.size()) {}

  // Tasks with the same large end share its exits.
  void prepare(const Task& task) {
    small_ = task.small;
    if (task.large == large_) return;
    large_ = task.large;
    width_ = round_up(walks_.size(large_), kChunk), enough_ = int(width_) / kWorthVectors;
    tile_.resize(kTileRows * width_);
    list_exits();
    widen();
  }

  double between_ends() const { return distance_to_large(small_); }

  double fill(const Ints& rows, const Ints& columns, Simplex& simplex) {
    const auto row_at = [&](std::size_t r) { return tile_.data() + r % kTileRows * width_; };
    double largest = 0;
    for (std::size_t first = 0; first < rows.size(); first += kTileRows) {
      const std::size_t end = std::min(rows.size(), first + kTileRows);
      for (std::size_t r = first; r < end; ++r) {
        start_row(walks_.support[small_][rows[r]], row_at(r), offers_[r - first]);
      }
      for (std::size_t at = 0; at < width_; at += kChunk) {
        for (std::size_t r = first; r < end; ++r) take_offers(offers_[r - first], at, row_at(r));
      }
      largest = larger(largest, copy_tile(row_at, first, end, columns, simplex));
    }
    return largest;
  }

 private:
  const double* steps() const { return walks_.step.data() + walks_.support.starts[large_]; }
  std::span<Exit> exits_of(const Hub& hub) {
    return std::span(exits_).subspan(hub.first, hub.exits);
  }

  // A hub that reaches a column no sooner than through the large end has no exit to it.
  template <class Visit>
  void each_exit(Visit visit) {
    for (int place = 0; place < walks_.size(large_); ++place) {
      for (const Label& label : labels_[walks_.support[large_][place]]) {
        const double detour = label.distance - steps()[place];
        if (place == 0 || detour < hubs_[label.node].to_large)
          visit(label.node, Exit{detour, place});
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

  void widen() {
    wide_.assign(width_, kFar);
    std::copy_n(steps(), walks_.size(large_), wide_.begin());
    for (const int h : touched_) {
      if (hubs_[h].exits <= enough_) continue;
      const std::size_t start = wide_.size();
      hubs_[h].wide = int(start / width_);
      wide_.resize(start + width_, kFar);
      for (const auto [detour, place] : exits_of(hubs_[h]))
        wide_[start + place] = detour + steps()[place];
    }
  }

  double distance_to_large(int v) const {
    double least = kFar;
    for (const Label& label : labels_[v]) {
      least = smaller(least, label.distance + hubs_[label.node].to_large);
    }
    return least;
  }

  // Takes the shortcuts from u that help few columns, and lists the others as offers.
  void start_row(int u, double* row, std::vector<Offer>& offers) {
    const double through_large = distance_to_large(u), *step = steps();
    std::fill_n(row, width_, kFar);
    offers.assign(1, {through_large, wide_.data()});
    for (const Label& label : labels_[u]) {
      const Hub& hub = hubs_[label.node];
      const double to_hub = label.distance, slack = through_large - to_hub;
      if (hub.wide >= 0 && exits_of(hub)[enough_].detour < slack) {
        offers.push_back({to_hub, wide_.data() + hub.wide * width_});
        continue;
      }
      for (const auto [detour, place] : exits_of(hub)) {
        if (detour >= slack) break;
        row[place] = smaller(row[place], to_hub + (detour + step[place]));
      }
    }
  }

  static void take_offers(const std::vector<Offer>& offers, std::size_t at, double* row) {
    const auto part = [&](int i) { return At<double, V>{int(at) + i * cpu::kLanes<V>}; };
    V best[kParts];
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) best[i] = part(i)(row);
    for (const auto [to_hub, onward] : offers) {
      RCF_UNROLL
      for (int i = 0; i < kParts; ++i) best[i] = smaller(best[i], part(i)(onward) + to_hub);
    }
    RCF_UNROLL
    for (int i = 0; i < kParts; ++i) part(i).store(row, best[i]);
  }
};

}  // namespace rcf::transport
