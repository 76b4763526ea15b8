// Exact nearest neighbours by a k-d tree, which a vector of nearby points searches together.
//
// Distances come from differences, so nothing cancels. That, and keeping the best in vector lanes
// without a branch, also makes it the faster search for a few hundred points in many dimensions.
#pragma once

#include "../cpu/team.h"
#include "../sparse/simple_graph.h"

namespace rcf::points {

// For each row of x, the k nearest others in its group, and that group's variance. Where there are
// too few, the row itself fills up.
template <class T>
class Tree {
  using V = cpu::Vector<T, cpu::kRegisterBytes / sizeof(T)>;
  using Ids = decltype(V{} < V{});
  static constexpr int kWidth = cpu::kLanes<V>, kLeaf = 16, kMostWithoutSplit = 64, kAtOnce = 4;

  struct Cell {
    int lo, hi;     // in order_
    int right = 0;  // The left child is the next cell. A leaf has neither.
  };
  struct Packet {
    int root, lo, hi;
  };
  // A lane for each point of a packet: its coordinates, and its best so far, nearest first.
  struct Search {
    std::vector<V> point, distance;
    std::vector<Ids> found;
    Ids own;
  };

  const T* x_;
  const int dimensions_, k_;
  std::vector<std::pair<T, int>> order_;  // the rows, with the key that last sorted them
  std::vector<Cell> cells_;
  std::vector<T> boxes_;  // for each cell its least coordinates, then its greatest

 public:
  Tree(const T* x, int dimensions, int k) : x_(x), dimensions_(dimensions), k_(k) {}

  void run(std::span<const std::int64_t> group_sizes, std::int64_t* found, T* variance, int threads,
           cpu::Monitor& monitor) {
    std::vector<Packet> packets;
    double work = 0;
    for (const std::int64_t size : group_sizes) {
      const int lo = int(order_.size()), hi = lo + int(size), root = int(cells_.size());
      for (int i = lo; i < hi; ++i) order_.emplace_back(0, i);
      std::fill(variance + lo, variance + hi, variance_of(lo, hi));
      build(lo, hi, kMostWithoutSplit, monitor);
      for (int i = lo; i < hi; i += kWidth) packets.push_back({root, i, smaller(hi, i + kWidth)});
      work += double(size) * smaller(hi - lo, 256) * (dimensions_ + 8.0 * k_);
    }
    threads = cpu::threads_for(work, threads);
    std::vector searches(
        threads, Search{std::vector<V>(dimensions_), std::vector<V>(k_), std::vector<Ids>(k_), {}});
    cpu::share_out(threads, packets.size(), [&](int thread, std::size_t packet) {
      answer(packets[packet], searches[thread], found);
      if (packet % 64 == 63) monitor.poll();
    });
  }

 private:
  const T* point(int place) const { return x_ + std::size_t(order_[place].second) * dimensions_; }
  std::size_t box_start(int cell) const { return 2 * std::size_t(cell) * dimensions_; }

  T variance_of(int lo, int hi) const {
    const cpu::Row<T> along{dimensions_};
    std::vector<T> drift(dimensions_);  // of the mean from the first point
    const T *first = point(lo), share = T(1) / T(hi - lo);
    double total = 0;
    for (int i = lo; i < hi; ++i) {
      total += along.sum([&](auto at) {
        const auto offset = at(point(i)) - at(first);
        at.store(drift.data(), at(drift.data()) + share * offset);
        return offset * offset;
      });
    }
    const T excess = along.sum([&](auto at) { return at(drift.data()) * at(drift.data()); });
    return larger(T(0), T(total * share - excess));
  }

  void build(int lo, int hi, int most_in_leaf, cpu::Monitor& monitor) {
    const int cell = int(cells_.size());
    cells_.push_back({lo, hi});
    for (int side = 0; side < 2; ++side) {
      boxes_.insert(boxes_.end(), point(lo), point(lo) + dimensions_);
    }
    T *const least = boxes_.data() + box_start(cell), *const greatest = least + dimensions_;
    for (int i = lo + 1; i < hi; ++i) {
      cpu::Row<T>{dimensions_}.each([&, own = point(i)](auto at) {
        at.store(least, smaller(at(own), at(least)));
        at.store(greatest, larger(at(own), at(greatest)));
      });
    }
    if (hi - lo <= most_in_leaf) return;
    if (hi - lo > 10'000) monitor.poll();

    int axis = 0;
    for (int j = 1; j < dimensions_; ++j) {
      if (greatest[j] - least[j] > greatest[axis] - least[axis]) axis = j;
    }
    // NaN, which compiled calls let through, has no order to select by.
    for (int i = lo; i < hi; ++i) order_[i].first = smaller(point(i)[axis], kInfinity<T>);
    const int middle = lo + round_up((hi - lo) / 2, kLeaf);
    std::nth_element(order_.begin() + lo, order_.begin() + middle, order_.begin() + hi,
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    build(lo, middle, kLeaf, monitor);
    cells_[cell].right = int(cells_.size());
    build(middle, hi, kLeaf, monitor);
  }

  void answer(const Packet& packet, Search& search, std::int64_t* found) const {
    for (int lane = 0; lane < kWidth; ++lane) {
      const int place = smaller(packet.lo + lane, packet.hi - 1);
      search.own[lane] = order_[place].second;
      for (int j = 0; j < dimensions_; ++j) search.point[j][lane] = point(place)[j];
    }
    std::ranges::fill(search.distance, V{} + kInfinity<T>);
    std::ranges::fill(search.found, search.own);
    visit(packet.root, search);
    for (int lane = 0; lane < packet.hi - packet.lo; ++lane) {
      std::int64_t* row = found + std::size_t(search.own[lane]) * k_;
      for (int rank = 0; rank < k_; ++rank) row[rank] = search.found[rank][lane];
    }
  }

  void visit(int cell, Search& search) const {
    if (!cells_[cell].right) return scan(cells_[cell], search);
    const int children[] = {cell + 1, cells_[cell].right};
    const V gaps[] = {gap(children[0], search), gap(children[1], search)};
    const bool nearer = cpu::lane_sum(gaps[1] - gaps[0]) < 0;
    for (const bool side : {nearer, !nearer}) {
      if (cpu::any_lane(gaps[side] < search.distance.back())) visit(children[side], search);
    }
  }

  // The squared distance to a cell's box.
  RCF_INLINE V gap(int cell, const Search& search) const {
    const T *least = boxes_.data() + box_start(cell), *greatest = least + dimensions_;
    V sum{};
    for (int j = 0; j < dimensions_; ++j) {
      const V outside =
          larger(larger(least[j] - search.point[j], search.point[j] - greatest[j]), V{});
      sum += outside * outside;
    }
    return sum;
  }

  void scan(const Cell& leaf, Search& search) const {
    for (int first = leaf.lo; first < leaf.hi; first += kAtOnce) {
      const T* other[kAtOnce];
      V sum[kAtOnce] = {};
      RCF_UNROLL
      for (int i = 0; i < kAtOnce; ++i) other[i] = point(smaller(first + i, leaf.hi - 1));
      for (int j = 0; j < dimensions_; ++j) {
        RCF_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          const V difference = search.point[j] - other[i][j];
          sum[i] += difference * difference;
        }
      }
      RCF_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i < leaf.hi) offer(Ids{} + order_[first + i].second, sum[i], search);
      }
    }
  }

  RCF_INLINE void offer(Ids other, V offered, Search& search) const {
    V* distance = search.distance.data();
    Ids* found = search.found.data();
    offered = other == search.own ? V{} + kInfinity<T> : offered;
    for (int rank = k_ - 1; cpu::any_lane(offered < distance[rank]);) {
      for (const int end = larger(0, rank - 16); rank > end; --rank) {
        const Ids kept = offered < distance[rank] ? other : found[rank];
        found[rank] = offered < distance[rank - 1] ? found[rank - 1] : kept;
        distance[rank] = larger(distance[rank - 1], smaller(offered, distance[rank]));
      }
      if (rank > 0) continue;
      found[0] = offered < distance[0] ? other : found[0];
      distance[0] = smaller(offered, distance[0]);
      return;
    }
  }
};

}  // namespace rcf::points
