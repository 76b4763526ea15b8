// The exact transportation simplex, for few rows and possibly many columns.
//
// The basis is a spanning tree of the rows and columns. All but rows - 1 columns are leaves of it,
// and these are never visited when it changes, so a pivot costs at most O(rows) however many
// columns a hub brings.
#pragma once

#include <bit>

#include "../cpu/monitor.h"
#include "../cpu/simd.h"
#include "walks.h"

namespace rcf::transport {

class Simplex {
 public:
  using V = cpu::Vector<double, smaller(32, cpu::kRegisterBytes) / sizeof(double)>;
  static constexpr int kWidth = cpu::kLanes<V>;

  // Sizes a problem. The caller then fills in the columns in order, and may run a vector past each.
  void reset(int rows, int columns) {
    rows_ = rows, columns_ = columns, stride_ = round_up(rows, kWidth);
    if (const std::size_t size = std::size_t(stride_) * columns + kWidth; costs_.size() < size) {
      costs_ = Reals();
      costs_.resize(size);
    }
  }

  double* costs(int column) { return costs_.data() + std::size_t(column) * stride_; }

  // The least cost of moving the rows' masses to the columns'. Both have the same total, at most 1.
  // Columns are served in their order at first, by their cost relative to the last one's.
  double solve(const double* row_mass, const double* column_mass, double largest_cost,
               cpu::Monitor& monitor) {
    set_masses(row_mass, column_mass);
    const double tolerance = 1e-13 * largest_cost;
    start_greedily(tolerance);
    // Small savings are mostly undone by the large ones, so they wait their turn.
    for (double threshold = columns_ < 32 ? tolerance : largest_cost / 5;;) {
      const double best = improve(threshold);
      if (best <= tolerance) break;
      threshold = larger(tolerance, smaller(threshold, best) / 2);
      monitor.poll();
    }
    double total = 0;
    for (int v = 0; v < rows_ + columns_; ++v) total += v == root_ ? 0 : moved(v) * tree_[v].cost;
    return total;
  }

  // The solution, by node: rows first, then columns. Each but the root moves mass with its partner.
  int partner(int v) const { return v == root_ ? v : tree_[v].parent; }
  double moved(int v) const { return double((tree_[v].flow + (unit_ >> 1)) & -unit_) * kQuantum; }
  double potential(int v) const {
    return v < rows_ ? price_[v] : tree_[v].cost - price_[tree_[v].parent];
  }

 private:
  static constexpr double kQuantum = 0x1p-62;  // the mass of an integer flow of 1

  struct Node {
    std::int64_t flow;          // on the arc to its parent
    double cost;                // of that arc
    int parent, depth;          // Only rows keep their depth.
    int child, previous, next;  // A column is on its parent's list only while it has children.
  };

  int rows_, columns_, stride_, root_;
  std::int64_t unit_;  // Masses are multiples of this many quanta; see set_masses.
  Reals costs_;        // by column, each stride_ long
  Reals price_;        // the potential of each row
  std::vector<Node> tree_;
  Ints stack_;

  // Masses are whole units, with each row's raised by a fraction of one. No set of rows then has
  // exactly the mass of a set of columns, so every pivot makes progress and none can cycle.
  void set_masses(const double* row_mass, const double* column_mass) {
    unit_ = std::int64_t(std::bit_ceil(2u * rows_ + 1));
    tree_.resize(rows_ + columns_);
    std::int64_t surplus = 0;
    int largest[2] = {0, rows_};
    for (int v = 0; v < rows_ + columns_; ++v) {
      const bool is_row = v < rows_;
      const double mass = is_row ? row_mass[v] : column_mass[v - rows_];
      const std::int64_t flow = larger(unit_, std::int64_t(mass / kQuantum) & -unit_) + is_row;
      tree_[v] = {flow, 0, -1, 0, -1, -1, -1};
      surplus += is_row ? flow : -flow;
      if (flow > tree_[largest[!is_row]].flow) largest[!is_row] = v;
    }
    // The columns take the fractions, and the lighter side what rounding left over.
    const std::int64_t whole = surplus - rows_;
    tree_[largest[1]].flow += rows_ + larger<std::int64_t>(whole, 0);
    tree_[largest[0]].flow += larger<std::int64_t>(-whole, 0);
  }

  // Each step uses up a row or a column, which hangs itself from the other.
  void start_greedily(double tolerance) {
    for (int column = 0; column < columns_; ++column) {
      std::fill(costs(column) + rows_, costs(column) + stride_, 0);
    }
    price_.assign(stride_, -kInfinity<double>);
    std::copy_n(costs(columns_ - 1), rows_, price_.begin());
    price_[0] += tolerance;  // Columns that gain nothing by any row leave the others free.
    for (int column = 0; column < columns_; ++column) {
      for (const int v = rows_ + column; tree_[v].parent < 0;) {
        const int row = root_ = cheapest_row(column);
        const auto [spent, other] =
            tree_[v].flow <= tree_[row].flow ? std::pair(v, row) : std::pair(row, v);
        tree_[other].flow -= tree_[spent].flow;
        tree_[spent].cost = costs(column)[row];
        attach(spent, other);
        if (spent == row) price_[row] = -kInfinity<double>;
      }
    }
    price_[root_] = 0;
    reprice_below(root_);
  }

  // One pass over the matrix, which pivots on the best of every few columns if it saves more than
  // `threshold`. Returns the largest saving that it saw.
  double improve(double threshold) {
    const int block = std::clamp(128 / rows_, 3, 16);
    double largest = 0;
    for (int first = 0; first < columns_; first += block) {
      double best = 0;
      int entering = first;
      for (int column = first; column < smaller(columns_, first + block); ++column) {
        const double saving = potential(rows_ + column) - cheapest(column);
        if (saving > best) best = saving, entering = column;
      }
      if (best > threshold) pivot(cheapest_row(entering), rows_ + entering);
      largest = larger(largest, best);
    }
    return largest;
  }

  double cheapest(int column) {
    const auto reduced = [&](int i) {
      return At<double, V>{i}(costs(column)) - At<double, V>{i}(price_.data());
    };
    V least = reduced(stride_ - kWidth), other = least;
    for (int i = 0; i + kWidth < stride_; i += 2 * kWidth) {
      least = smaller(reduced(i), least), other = smaller(reduced(i + kWidth), other);
    }
    least = smaller(least, other);
    return cpu::fold(least, [](auto a, auto b) { return smaller(a, b); });
  }

  int cheapest_row(int column) {
    V least = V{} + kInfinity<double>, found{}, index = At<double, V>{0}.index();
    for (int i = 0; i < stride_; i += kWidth, index += kWidth) {
      const At<double, V> at{i};
      const V reduced = at(costs(column)) - at(price_.data());
      found = reduced < least ? index : found, least = smaller(reduced, least);
    }
    const double best = cpu::fold(least, [](auto a, auto b) { return smaller(a, b); });
    return int(cpu::lane_max(only(least == best, found)));
  }

  void link(int v) {
    Node &node = tree_[v], &parent = tree_[node.parent];
    node.previous = -1, node.next = parent.child;
    if (node.next >= 0) tree_[node.next].previous = v;
    parent.child = v;
  }

  void unlink(int v) {
    const Node& node = tree_[v];
    (node.previous >= 0 ? tree_[node.previous].next : tree_[node.parent].child) = node.next;
    if (node.next >= 0) tree_[node.next].previous = node.previous;
  }

  void attach(int v, int parent) {
    tree_[v].parent = parent;
    if (v < rows_ && tree_[parent].child < 0 && tree_[parent].parent >= 0) link(parent);
    if (v < rows_ || tree_[v].child >= 0) link(v);
  }

  void detach(int v) {
    const int parent = tree_[v].parent;
    if (v < rows_ || tree_[v].child >= 0) unlink(v);
    if (v < rows_ && tree_[parent].child < 0 && tree_[parent].parent >= 0) unlink(parent);
    tree_[v].parent = -1;
  }

  // Prices the rows below v from v's own price, or that of its parent if it is a column.
  void reprice_below(int v) {
    stack_.resize(rows_ + 1);
    int top = 0;
    const auto price_children = [&](int column) {
      const double own = potential(column);
      const int below = depth(column) + 1;
      for (int row = tree_[column].child; row >= 0; row = tree_[row].next) {
        price_[row] = tree_[row].cost - own, tree_[row].depth = below;
        stack_[top++] = row;
      }
    };
    if (v < rows_) stack_[top++] = v;
    else price_children(v);
    while (top > 0) {
      const int row = stack_[--top];
      for (int column = tree_[row].child; column >= 0; column = tree_[column].next)
        price_children(column);
    }
  }

  int depth(int v) const { return v < rows_ ? tree_[v].depth : tree_[tree_[v].parent].depth + 1; }

  // Sends mass from `row` to `column`, and back round the tree, until one arc is empty. The arcs
  // that lose mass are those above rows on the row's side, and above columns on the column's.
  void pivot(int row, int column) {
    int a = row, b = column, leaving = -1;
    std::int64_t amount = std::numeric_limits<std::int64_t>::max();
    for (int depth_gap = depth(a) - depth(b); a != b;) {
      if (depth_gap >= 0) {
        if (a < rows_ && tree_[a].flow < amount) amount = tree_[a].flow, leaving = a;
        a = tree_[a].parent, --depth_gap;
      } else {
        if (b >= rows_ && tree_[b].flow < amount) amount = tree_[b].flow, leaving = b;
        b = tree_[b].parent, ++depth_gap;
      }
    }
    for (int v = row; v != a; v = tree_[v].parent) tree_[v].flow += v < rows_ ? -amount : amount;
    for (int v = column; v != a; v = tree_[v].parent) tree_[v].flow += v < rows_ ? amount : -amount;

    // The part that the emptied arc held now hangs from the new one: the path between them turns
    // over.
    const auto [top, anchor] = leaving < rows_ ? std::pair(row, column) : std::pair(column, row);
    double cost = costs(column - rows_)[row];
    for (int v = top, parent = anchor; parent != leaving;) {
      const int above = tree_[v].parent;
      detach(v);
      std::swap(tree_[v].flow, amount), std::swap(tree_[v].cost, cost);
      attach(v, parent);
      parent = v, v = above;
    }
    if (top < rows_)
      price_[top] = tree_[top].cost - potential(anchor), tree_[top].depth = depth(anchor) + 1;
    reprice_below(top);
  }
};

}  // namespace rcf::transport
