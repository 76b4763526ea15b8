// Nearest neighbours by matrix products, a tile of distances at a time. Python settles what their
// rounding leaves in doubt. The twin is in rcf_torch/engines/points/shortlist.py.
#pragma once

#include <mutex>
#include <span>

#include "../cpu/buffer.h"
#include "../cpu/team.h"

namespace rcf::points {

// For each row of x, the k nearest keys, nearest first; of equals, the first.
template <class T>
class Nearest {
  using V = cpu::Vector<T, smaller(32, cpu::kRegisterBytes) / sizeof(T)>;
  static constexpr int kWidth = cpu::kLanes<V>;
  static constexpr T kFar = std::numeric_limits<T>::infinity();

  struct Block {
    std::int64_t first;
    int rows, blocks_after;  // in its group
  };

  const T* x_;
  const T *keys_ = nullptr, *key_norm_ = nullptr;
  const int dimensions_, k_;
  int tile_ = 256;
  T* distance_;
  std::int64_t* found_;
  std::vector<Block> blocks_;
  std::vector<T> norm_, bar_;  // A row's bar is its k-th distance so far.

 public:
  Nearest(const T* x, int dimensions, int k, T* distance, std::int64_t* found)
      : x_(x), dimensions_(dimensions), k_(k), distance_(distance), found_(found) {}

  // The keys are the other rows of the same group. Where there are too few, the row itself fills
  // up, at an infinite distance. A tile serves both its rows and its columns while it is in the
  // cache, so only half of the tiles are computed.
  void within_groups(std::span<const std::int64_t> group_ends, int threads, cpu::Monitor& monitor) {
    // Long rows repay large tiles, as long as there are enough of those to share out.
    if (dimensions_ >= 256 && group_ends.back() >= 2000) tile_ = 512;
    const double pairs = split(group_ends);
    keys_ = x_, key_norm_ = norm_.data();
    threads = cpu::threads_for(pairs * (dimensions_ + 50), threads);
    auto tiles = tiles_for(threads);
    std::vector<std::mutex> locks(blocks_.size());

    cpu::share_out(threads, blocks_.size(), [&](int thread, std::size_t b) {
      start(blocks_[b]);
      measure(blocks_[b], blocks_[b], tiles[thread].data());
      for (int i = 0; i < blocks_[b].rows; ++i) tiles[thread].data()[i * tile_ + i] = kNaN<T>;
      offer_to_rows(blocks_[b], blocks_[b], tiles[thread].data());
      monitor.poll();
    });
    cpu::share_out(threads, blocks_.size(), [&](int thread, std::size_t a) {
      for (std::size_t b = a + 1; b <= a + blocks_[a].blocks_after; ++b) {
        measure(blocks_[a], blocks_[b], tiles[thread].data());
        std::unique_lock lock(locks[a]);
        offer_to_rows(blocks_[a], blocks_[b], tiles[thread].data());
        lock = std::unique_lock(locks[b]);  // Always the later one, so no two threads can deadlock.
        offer_to_columns(blocks_[a], blocks_[b], tiles[thread].data());
        lock.unlock();
        monitor.poll();
      }
    });
  }

  // The keys are other points, with these squared norms. An entry at an infinite distance is empty.
  void among_keys(std::int64_t rows, const T* keys, const T* key_norm, std::int64_t key_count,
                  int threads, cpu::Monitor& monitor) {
    keys_ = keys, key_norm_ = key_norm;
    if (dimensions_ >= 256) tile_ = 512;
    norm_.resize(rows), bar_.assign(rows, kFar);
    threads = cpu::threads_for(double(rows) * double(key_count) * (dimensions_ + 50), threads);
    auto tiles = tiles_for(threads);
    // Each thread gets the same number of blocks, and none is taller than a tile.
    const std::int64_t blocks = threads * ((rows - 1) / (std::int64_t(threads) * tile_) + 1);
    cpu::share_out(threads, blocks, [&](int thread, std::int64_t b) {
      const std::int64_t top = rows * b / blocks;
      const Block queries{top, int(rows * (b + 1) / blocks - top), 0};
      if (queries.rows == 0) return;
      start(queries);
      for (std::int64_t first = 0; first < key_count; first += tile_) {
        const Block some_keys{first, int(smaller<std::int64_t>(tile_, key_count - first)), 0};
        measure(queries, some_keys, tiles[thread].data());
        offer_to_rows(queries, some_keys, tiles[thread].data());
        monitor.poll();
      }
    });
  }

 private:
  std::vector<cpu::Buffer<T>> tiles_for(int threads) const {
    std::vector<cpu::Buffer<T>> tiles;
    for (int thread = 0; thread < threads; ++thread) tiles.emplace_back(tile_ * tile_ + kWidth);
    return tiles;
  }

  double split(std::span<const std::int64_t> group_ends) {
    std::int64_t first = 0;
    double pairs = 0;
    for (const std::int64_t end : group_ends) {
      pairs += double(end - first) * double(end - first);
      for (; first < end; first += blocks_.back().rows) {
        const int rows = int(smaller<std::int64_t>(tile_, end - first));
        blocks_.push_back({first, rows, int((end - first - 1) / tile_)});
      }
    }
    norm_.resize(first), bar_.assign(first, kFar);
    return pairs;
  }

  void start(const Block& block) {
    for (std::int64_t i = block.first; i < block.first + block.rows; ++i) {
      const T* row = x_ + i * dimensions_;
      norm_[i] = cpu::Row<T>{dimensions_}.sum([&](auto at) { return at(row) * at(row); });
      std::fill_n(distance_ + i * k_, k_, kFar), std::fill_n(found_ + i * k_, k_, i);
    }
  }

  void measure(const Block& a, const Block& b, T* tile) const {
    const T factor = -2, zero = 0, *norm = key_norm_ + b.first;
    cpu::gemm<T>("T", "N", &b.rows, &a.rows, &dimensions_, &factor, keys_ + b.first * dimensions_,
                 &dimensions_, x_ + a.first * dimensions_, &dimensions_, &zero, tile, &tile_);
    for (int i = 0; i < a.rows; ++i) {
      T *row = tile + i * tile_, own = norm_[a.first + i];
      cpu::Row<T>{b.rows}.each([&](auto at) { at.store(row, at(row) + (at(norm) + own)); });
      std::fill(row + b.rows, row + round_up(b.rows, kWidth), kNaN<T>);
    }
  }

  // Calls take(j) for each entry of a tile's row that is at most `bar(at)`.
  template <class Bar, class Take>
  static RCF_INLINE void each_within(const T* row, int columns, Bar bar, Take take) {
    for (int j = 0; j < columns; j += kWidth) {
      const At<T, V> at{j};
      for (unsigned hits = cpu::lane_bits(at(row) <= bar(at)); hits; hits &= hits - 1) {
        take(j + __builtin_ctz(hits));
      }
    }
  }

  void offer_to_rows(const Block& a, const Block& b, const T* tile) {
    for (int i = 0; i < a.rows; ++i) {
      const T* row = tile + i * tile_;
      each_within(
          row, b.rows, [&](auto) { return bar_[a.first + i]; },
          [&](int j) { offer(a.first + i, b.first + j, row[j]); });
    }
  }

  // Only a group's last block is short, and the bars past its end belong to other threads.
  void offer_to_columns(const Block& a, const Block& b, const T* tile) {
    std::vector<T> bar(tile_);
    std::copy_n(bar_.begin() + b.first, b.rows, bar.begin());
    for (int i = 0; i < a.rows; ++i) {
      const T* row = tile + i * tile_;
      each_within(
          row, b.rows, [&](auto at) { return at(bar.data()); },
          [&](int j) { offer(b.first + j, a.first + i, row[j]), bar[j] = bar_[b.first + j]; });
    }
  }

  RCF_INLINE void offer(std::int64_t row, std::int64_t other, T offered) {
    T* distance = distance_ + row * k_;
    std::int64_t* found = found_ + row * k_;
    const auto beats = [&](int at) {
      return offered < distance[at] || (offered == distance[at] && other < found[at]);
    };
    int at = k_ - 1;
    if (!beats(at)) return;
    for (; at > 0 && beats(at - 1); --at)
      distance[at] = distance[at - 1], found[at] = found[at - 1];
    distance[at] = offered, found[at] = other, bar_[row] = distance[k_ - 1];
  }
};

}  // namespace rcf::points
