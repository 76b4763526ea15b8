// Solving with the shares that Multifrontal::factorise left.
//
// On the way down a front hands the sources of its later nodes to its parent. On the way up it takes
// their potentials from there.
#pragma once

#include "../star_mesh/substitution.h"
#include "traversal.h"

namespace rcf::sparse {

template <class T>
class Solve {
  using Team = cpu::Team<T>;
  using Memory = typename Traversal<T>::Memory;

  Traversal<T>& tree_;
  const Plan& plan_;
  T* const shares_;
  const int columns_, stride_;
  const std::vector<std::size_t> first_pivot_, share_starts_;

 public:
  Solve(Traversal<T>& tree, T* shares, int columns)
      : tree_(tree),
        plan_(tree.plan),
        shares_(shares),
        columns_(columns),
        stride_(round_up(columns, kPanel)),
        first_pivot_(plan_.starts(&FrontShape::pivots)),
        share_starts_(plan_.starts(&FrontShape::share_count)) {}

  // Both are (nodes, columns), and may be the same.
  void run(const T* sources, T* potentials) {
    cpu::prefer_huge_pages(potentials, std::size_t(plan_.node_count) * columns_);
    tree_.down([&](Team& team, int f) { down(team, f, sources, potentials); });
    tree_.up([&](Team& team, int f) { up(team, f, potentials); });
  }

 private:
  std::size_t numbers(int f) const { return std::size_t(plan_.fronts[f].size()) * stride_; }

  Substitution<T> front_in(const Memory& memory, int f) const {
    const FrontShape shape = plan_.fronts[f];
    return {{shares_ + share_starts_[f], shape.stride()}, {memory->data(), stride_},
            shape.padded_pivots(), shape.size(), stride_};
  }

  std::size_t start_of_row(int f, int pivot) const {
    return std::size_t(plan_.nodes[first_pivot_[f] + pivot]) * columns_;
  }

  RCF_INLINE void copy_row(const T* source, T* target) const {
    cpu::Row<T>{columns_}.each([&](auto at) { at.store(target, at(source)); });
  }

  // A front's memory, with its pivots' rows from `by_node` and zeros elsewhere.
  Memory gathered(int f, const T* by_node) const {
    const Memory memory = tree_.allocate(numbers(f));
    std::fill_n(memory->data(), numbers(f), 0);
    for (int row = 0; row < plan_.fronts[f].pivots; ++row) {
      copy_row(by_node + start_of_row(f, row), memory->data() + std::size_t(row) * stride_);
    }
    return memory;
  }

  void scatter(int f, Matrix<T> values, T* by_node) const {
    for (int row = 0; row < plan_.fronts[f].pivots; ++row) {
      copy_row(values[row], by_node + start_of_row(f, row));
    }
  }

  void down(Team& team, int f, const T* sources, T* passed_on) {
    Memory memory = gathered(f, sources);
    const Substitution<T> front = front_in(memory, f);
    for (const int child : tree_.children[f]) {
      const Memory left = std::move(tree_.handed[child]);
      if (!left) continue;
      const Substitution<T> below = front_in(left, child);
      const int* row = tree_.rows_in_parent(child);
      for (int i = 0; i < plan_.fronts[child].rest; ++i) {
        cpu::Row<T>{stride_}.each([&](auto at) {
          at.store(front.values, row[i], at(front.values, row[i]) + at(below.values, below.pivots + i));
        });
      }
    }
    // A few point sources reach only the fronts between them and the root.
    const bool is_reached =
        std::any_of(memory->data(), memory->data() + numbers(f), [](T x) { return x != 0; });
    if (is_reached) front.down(team);
    scatter(f, front.values, passed_on);
    if (is_reached && plan_.fronts[f].parent >= 0) tree_.handed[f] = std::move(memory);
  }

  void up(Team& team, int f, T* potentials) {
    const Memory memory = gathered(f, potentials);
    const Substitution<T> front = front_in(memory, f);
    if (const Memory above = std::move(tree_.handed[f])) {
      const Matrix<T> known{above->data(), stride_};
      const int* row = tree_.rows_in_parent(f);
      for (int i = 0; i < plan_.fronts[f].rest; ++i) {
        copy_row(known[row[i]], front.values[front.pivots + i]);
      }
    }
    front.up(team);
    scatter(f, front.values, potentials);
    for (const int child : tree_.children[f]) tree_.handed[child] = memory;
  }
};

}  // namespace rcf::sparse
