// A graph with lengths, and the measure that a lazy random walk spreads around each of its nodes.
#pragma once

#include <limits>

#include "../sparse/simple_graph.h"
#include "../star_mesh/number.h"

namespace rcf::transport {

using sparse::Ints;
using sparse::Lists;
using Reals = std::vector<double>;

// A simple undirected graph, whose lengths set the distances. `ends` is (2, edges).
struct LengthGraph {
  int nodes, edges;
  const std::int64_t* ends;
  const double* length;

  int end(int edge, int side) const {
    return sparse::checked_node(ends[std::size_t(side) * edges + edge], nodes);
  }
  int other_end(int edge, int node) const { return end(edge, 0) + end(edge, 1) - node; }

  Lists edges_at_nodes() const {
    return Lists::grouped(nodes, [&](auto add) {
      for (int e = 0; e < edges; ++e) add(end(e, 0), e), add(end(e, 1), e);
    });
  }
};

// A node's support is itself, then its neighbours from the nearest to the farthest.
//
// All that leaves or reaches a leaf passes its neighbour, so with `fold_leaves` its mass is put
// there at once, for a fixed cost. Hubs then shrink to their core, and leaves drop out of every
// search.
struct Walks {
  Lists support;
  Ints via;  // for each entry of the supports, the edge to it; -1 for the node itself
  Reals step_length, mass;      // that edge's length, and the entry's mass
  Reals folded_cost;            // for each node, of bringing its leaves' mass to it
  Reals mass_per_weight;        // for each node, the mass that a unit of weight receives
  std::vector<bool> is_folded;  // for each node, whether it is a leaf whose mass has been moved
  const double* weight;         // for each edge
  double alpha;                 // the mass that a node keeps

  Walks(const LengthGraph& graph, const double* weight, double alpha, bool fold_leaves)
      : folded_cost(graph.nodes),
        mass_per_weight(graph.nodes),
        is_folded(graph.nodes),
        weight(weight),
        alpha(alpha) {
    Lists incident = graph.edges_at_nodes();
    for (int x = 0; fold_leaves && x < graph.nodes; ++x) {
      const auto edges = incident[x];
      is_folded[x] = edges.size() == 1 && incident[graph.other_end(edges[0], x)].size() > 1;
    }
    support.starts.push_back(0);
    for (int x = 0; x < graph.nodes; ++x) {
      const auto first = incident.items.begin() + incident.starts[x];
      std::sort(first, first + incident[x].size(), [&](int a, int b) {
        return std::pair(graph.length[a], a) < std::pair(graph.length[b], b);
      });
      add_support(graph, x, incident[x]);
      support.starts.push_back(int(support.items.size()));
    }
  }

  int size(int x) const { return support.starts[x + 1] - support.starts[x]; }
  double longest_step(int x) const { return step_length[support.starts[x + 1] - 1]; }

  // The nodes that paths can pass, by falling degree.
  Ints hubs_first(Ints order) const {
    std::erase_if(order, [&](int v) { return size(v) == 1; });
    std::ranges::stable_sort(order, std::greater{}, [&](int v) { return size(v); });
    return order;
  }

 private:
  void add_support(const LengthGraph& graph, int x, std::span<const int> edges) {
    const auto add = [&](int node, int edge, double length, double share) {
      support.items.push_back(node), via.push_back(edge), step_length.push_back(length),
          mass.push_back(share);
    };
    // A folded leaf's whole measure is at its neighbour.
    if (is_folded[x]) return add(graph.other_end(edges[0], x), edges[0], graph.length[edges[0]], 1);
    double total = 0;
    for (const int e : edges) total += weight[e];
    mass_per_weight[x] = (1 - alpha) / total;
    const std::size_t centre = mass.size();
    add(x, -1, 0, alpha);
    for (const int e : edges) {
      const int u = graph.other_end(e, x);
      const double share = weight[e] * mass_per_weight[x];
      if (is_folded[u]) mass[centre] += share, folded_cost[x] += share * graph.length[e];
      else add(u, e, graph.length[e], share);
    }
  }
};

// The transport problem across one edge. The support of its small end gives the rows of the cost
// matrix, and that of its large end the columns.
struct Task {
  int index;  // among the chosen edges
  int edge;
  int small, large;  // the end with the smaller support, and the other
};

}  // namespace rcf::transport
