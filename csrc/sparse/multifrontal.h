// The dense sweeps, run over a tree of fronts.
//
// On the way down a front collects its own edges and the fill that its children left. On the way up
// it takes the results among its later nodes, which form a clique, from its parent.
#pragma once

#include "traversal.h"

namespace rcf::sparse {

// A value for each edge of a plan, and one for each node. Only grounded fronts use the nodes'.
template <class T>
struct GraphValues {
  T *edge, *node;
};

// `AnyFront` is a Front, for resistances, or a GroundedFront, for Green's function and the factor.
// With dual numbers the results are the derivatives along `tangent`.
template <class AnyFront>
class Multifrontal {
  using Number = typename AnyFront::Number;
  using T = Real<Number>;
  using Team = cpu::Team<T>;
  using Memory = typename Traversal<T>::Memory;

  Traversal<T>& tree_;
  const Plan& plan_;
  const GraphValues<const T> given_, tangent_;  // the weights and the ground
  const std::vector<std::size_t> first_pivot_;
  std::vector<std::size_t> share_starts_;
  T* shares_ = nullptr;

 public:
  Multifrontal(Traversal<T>& tree, GraphValues<const T> given, GraphValues<const T> tangent = {})
      : tree_(tree),
        plan_(tree.plan),
        given_(given),
        tangent_(tangent),
        first_pivot_(AnyFront::kIsGrounded ? plan_.starts(&FrontShape::pivots)
                                           : std::vector<std::size_t>()) {}

  // The way down alone. `shares` has room for those of all fronts, one after another.
  void factorise(T* shares, T* inverse_pivots) {
    share_starts_ = plan_.starts(&FrontShape::share_count);
    cpu::prefer_huge_pages(shares_ = shares, share_starts_.back());
    tree_.down([&](Team& team, int f) {
      const Memory memory = allocate(f, false);
      const AnyFront front = front_in(memory, f, false);
      down(team, f, front);
      for (int v = 0; v < front.pivots; ++v) {  // What leaves the kernel has no unset numbers.
        std::fill_n(front.shares[v], v, 0);
        std::fill(front.shares[v] + front.size, front.shares[v] + front.shares.stride, 0);
      }
      each_pivot(f, [&](int row, int node) { inverse_pivots[node] = front.shares[row][row]; });
      if (plan_.fronts[f].parent >= 0) tree_.handed[f] = memory;
    });
  }

  // Both ways. Resistances are meaningless for edges of weight zero between components.
  void evaluate(GraphValues<T> result) {
    share_starts_.assign(plan_.front_count + 1, 0);
    for (int f = 0; f < plan_.front_count; ++f) {
      const std::size_t kept = is_alone(f) ? 0 : plan_.fronts[f].share_count();
      share_starts_[f + 1] = share_starts_[f] + kPlanes<Number> * kept;
    }
    const cpu::Buffer<T> shares(share_starts_.back());
    shares_ = shares.data();
    tree_.down([&](Team& team, int f) {
      Memory memory = allocate(f, is_alone(f));
      const AnyFront front = front_in(memory, f, is_alone(f));
      down(team, f, front);
      if (is_alone(f)) up(team, f, front, result);
      else if (plan_.fronts[f].parent >= 0) tree_.handed[f] = std::move(memory);
    });
    tree_.up([&](Team& team, int f) {
      if (is_alone(f)) return;
      const Memory memory = allocate(f, true);
      up(team, f, front_in(memory, f, false), result);
      for (const int child : tree_.children[f]) tree_.handed[child] = memory;
    });
  }

 private:
  // A front that is a whole component goes down and straight up again, in place and in the cache.
  bool is_alone(int f) const { return plan_.fronts[f].parent < 0 && tree_.children[f].empty(); }

  // A front's memory holds its matrix, whose last row is the ground, and then perhaps its means.
  Memory allocate(int f, bool with_means) const {
    const FrontShape shape = plan_.fronts[f];
    const std::size_t numbers = shape.matrix_count() + (with_means ? shape.means_count() : 0);
    return tree_.allocate(kPlanes<Number> * numbers);
  }

  static Matrix<Number> matrix_in(const Memory& memory, FrontShape shape) {
    return {memory->data(), shape.stride(), std::ptrdiff_t(shape.matrix_count())};
  }

  AnyFront front_in(const Memory& memory, int f, bool in_place) const {
    const FrontShape shape = plan_.fronts[f];
    const Matrix<Number> shares{shares_ + share_starts_[f], shape.stride(),
                                std::ptrdiff_t(shape.share_count())};
    AnyFront front{};
    front.matrix = matrix_in(memory, shape);
    front.shares = in_place ? front.matrix : shares;
    front.pivots = shape.padded_pivots(), front.size = shape.size();
    if constexpr (AnyFront::kIsGrounded) front.ground = front.matrix.from(front.size, 0);
    return front;
  }

  template <class Visit>
  void each_pivot(int f, Visit visit) const {
    const int* nodes = plan_.nodes + first_pivot_[f];
    for (int row = 0; row < plan_.fronts[f].pivots; ++row) visit(row, nodes[row]);
  }

  // Calls f(row of a, row of b) for the values, and for the tangents if there are any.
  template <class F>
  static void each_plane(Matrix<Number> a, int i, Matrix<Number> b, int j, F f) {
    for (int plane = 0; plane < kPlanes<Number>; ++plane) {
      f(a[i] + plane * a.plane, b[j] + plane * b.plane);
    }
  }

  static Number number(const T* values, [[maybe_unused]] const T* tangents, int index) {
    if constexpr (kPlanes<Number> == 1) return values[index];
    else return {values[index], tangents[index]};
  }

  void down(Team& team, int f, const AnyFront& front) {
    team.rows(front.size + AnyFront::kIsGrounded, [&](int i, auto) {
      each_plane(front.matrix, i, front.matrix, i,
                 [&](T* row, T*) { std::fill_n(row, front.size, 0); });
    });
    for (int e = plan_.first_edge[f]; e < plan_.first_edge[f + 1]; ++e) {
      front.matrix.set(plan_.cells[e].row, plan_.cells[e].column,
                       number(given_.edge, tangent_.edge, e));
    }
    if constexpr (AnyFront::kIsGrounded) {
      each_pivot(f, [&](int row, int node) {
        front.ground.set(0, row, number(given_.node, tangent_.node, node));
      });
    }
    for (const int child : tree_.children[f]) collect_fill(team, child, front);
    eliminate(team, front);
  }

  void collect_fill(Team& team, int child, const AnyFront& front) {
    const FrontShape shape = plan_.fronts[child];
    const Memory left = std::move(tree_.handed[child]);
    const auto later = matrix_in(left, shape).from(0, shape.padded_pivots());
    const int* row = tree_.rows_in_parent(child);
    const auto add = [&](int target_row, int source_row, int first_column) {
      each_plane(front.matrix, target_row, later, source_row, [&](T* target, const T* source) {
#pragma GCC unroll 4
        for (int j = first_column; j < shape.rest; ++j) target[row[j]] += source[j];
      });
    };
    team.rows(shape.rest, [&](int i, auto) { add(row[i], shape.padded_pivots() + i, i + 1); });
    if constexpr (AnyFront::kIsGrounded) add(front.size, shape.size(), 0);
  }

  void up(Team& team, int f, const AnyFront& front, GraphValues<T> result) {
    const FrontShape shape = plan_.fronts[f];
    if (const Memory above = std::move(tree_.handed[f])) {
      const auto known = matrix_in(above, plan_.fronts[shape.parent]);
      const auto rest = front.matrix.from(front.pivots, front.pivots);
      const int *row = tree_.rows_in_parent(f), padded = front.size - front.pivots;
      team.rows(padded, [&](int i, auto) {
        // The padding has no shares, so any finite numbers will do for it.
        each_plane(rest, i, known, row[smaller(i, shape.rest - 1)],
                   [&](T* target, const T* source) {
                     std::fill_n(target + padded - kPanel, kPanel, 0);
#pragma GCC unroll 4
                     for (int j = 0; j < shape.rest; ++j) target[j] = source[row[j]];
                   });
      });
    }
    T* const means = front.matrix.data + kPlanes<Number> * shape.matrix_count();
    recover(team, front,
            Matrix<Number>{means, shape.stride(), std::ptrdiff_t(shape.means_count())});

    const auto wanted = kPlanes<Number> == 1 ? front.matrix.values() : front.matrix.tangents();
    for (int e = plan_.first_edge[f]; e < plan_.first_edge[f + 1]; ++e) {
      result.edge[e] = wanted[plan_.cells[e].row][plan_.cells[e].column];
    }
    if constexpr (AnyFront::kIsGrounded) {
      each_pivot(f, [&](int row, int node) { result.node[node] = wanted[row][row]; });
    }
  }
};

// Both ways, on real numbers, or on dual ones if there is a tangent.
template <template <class> class Kind, class T>
void sweep(const int* plan, GraphValues<const T> given, GraphValues<const T> tangent,
           GraphValues<T> result, int threads, cpu::Monitor& monitor) {
  Traversal<T> tree(plan, 2, threads, monitor);
  if (tangent.edge) Multifrontal<Kind<Dual<T>>>(tree, given, tangent).evaluate(result);
  else Multifrontal<Kind<T>>(tree, given).evaluate(result);
}

}  // namespace rcf::sparse
