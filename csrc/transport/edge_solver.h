// The Wasserstein distance between the measures at the two ends of an edge, given their distances.
#pragma once

#include "simplex.h"

namespace rcf::transport {

// What a gradient needs: for each task, one entry per row and then one per column.
struct Certificates {
  const std::int64_t* starts;
  std::int64_t *centre, *via;  // whose measure the entry belongs to, and by which edge
  std::int64_t *from, *to;     // a move of the optimal plan
  double* moved;               // the mass of that move
  double* potential;           // the dual variable of the entry's node
};

// For each chosen edge, the distance between its ends and that between their measures.
struct Results {
  double *distance, *cost;
  const Certificates* certificates;  // or null
};

class EdgeSolver {
  const LengthGraph& graph_;
  const Walks& walks_;
  const Results& results_;
  cpu::Monitor& monitor_;
  Simplex simplex_;
  Ints row_of_;          // for each node, its position in the small end's support, or -1
  Ints rows_, columns_;  // the positions in the two supports that have mass to move
  Reals supply_, row_mass_, column_mass_;

 public:
  EdgeSolver(const LengthGraph& graph, const Walks& walks, const Results& results,
             cpu::Monitor& monitor)
      : graph_(graph),
        walks_(walks),
        results_(results),
        monitor_(monitor),
        row_of_(graph.nodes, -1) {}

  // `distances.fill(rows, columns, simplex)` writes the costs between those positions of the two
  // supports, and `distances.between_ends()` is that between their first positions.
  template <class Distances>
  void solve(const Task& task, Distances& distances) {
    find_unmatched_mass(task);
    double cost = walks_.folded_cost[task.small] + walks_.folded_cost[task.large];
    double distance = graph_.length[task.edge];
    if (walks_.is_folded[task.small]) {
      // The leaf's own mass and its share of the hub's cancel before either moves.
      cost -= walks_.weight[task.edge] * walks_.mass_per_weight[task.large] * distance;
      cost +=
          std::abs(walks_.alpha - walks_.weight[task.edge] * walks_.mass_per_weight[task.large]) *
          distance;
    } else {
      distance = distances.between_ends();
    }
    if (!rows_.empty() && !columns_.empty()) {
      simplex_.reset(int(rows_.size()), int(columns_.size()));
      const double largest = distances.fill(rows_, columns_, simplex_);
      cost += simplex_.solve(row_mass_.data(), column_mass_.data(), largest, monitor_);
    }
    results_.distance[task.index] = distance, results_.cost[task.index] = cost;
    if (results_.certificates) certify(task, *results_.certificates);
  }

 private:
  // Mass that both measures have at a node need not move. A certificate needs every node, though.
  void find_unmatched_mass(const Task& task) {
    const bool keep_all = results_.certificates;
    const auto small = walks_.support[task.small], large = walks_.support[task.large];
    const double* mass = walks_.mass.data() + walks_.support.starts[task.small];
    supply_.assign(mass, mass + small.size());
    for (std::size_t i = 0; !keep_all && i < small.size(); ++i) row_of_[small[i]] = int(i);

    rows_.clear(), columns_.clear(), row_mass_.clear(), column_mass_.clear();
    mass = walks_.mass.data() + walks_.support.starts[task.large];
    for (int j = int(large.size()) - 1; j >= 0; --j) {  // The centre comes last: it suits any row.
      double demand = mass[j];
      if (const int i = row_of_[large[j]]; i >= 0) {
        const double shared = std::min(demand, supply_[i]);
        demand -= shared, supply_[i] -= shared;
      }
      if (demand > 0 || keep_all) columns_.push_back(j), column_mass_.push_back(demand);
    }
    for (std::size_t i = 0; i < small.size(); ++i) {
      row_of_[small[i]] = -1;
      if (supply_[i] > 0 || keep_all) rows_.push_back(int(i)), row_mass_.push_back(supply_[i]);
    }
  }

  // Writes the plan and the potentials of the problem that was just solved.
  void certify(const Task& task, const Certificates& out) const {
    const int rows = int(rows_.size());
    const auto centre = [&](int v) { return v < rows ? task.small : task.large; };
    const auto entry = [&](int v) {
      return walks_.support.starts[centre(v)] + (v < rows ? rows_[v] : columns_[v - rows]);
    };
    for (int v = 0; v < rows + int(columns_.size()); ++v) {
      const std::int64_t at = out.starts[task.index] + v;
      const int partner = simplex_.partner(v);
      out.centre[at] = centre(v), out.via[at] = walks_.via[entry(v)];
      out.from[at] = walks_.support.items[entry(std::min(v, partner))];
      out.to[at] = walks_.support.items[entry(std::max(v, partner))];
      out.moved[at] = simplex_.moved(v), out.potential[at] = simplex_.potential(v);
    }
  }
};

}  // namespace rcf::transport
