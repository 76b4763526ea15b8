// Shortest paths between given pairs: their lengths, and the traffic that they put on each edge,
// which is the gradient of a weighted sum of those lengths.
#pragma once

#include <queue>

#include "../cpu/threads.h"
#include "walks.h"

namespace rcf::transport {

// Pairs of nodes, each with a load to be sent from the one to the other.
struct Trips {
  int count;
  const std::int64_t *from, *to;
  const double* load;
};

// Each node's arcs in a row, so that a search need not look up their edges.
struct Adjacency {
  Lists edges;
  std::vector<std::pair<double, int>> length_and_end;

  explicit Adjacency(const LengthGraph& graph) : edges(graph.edges_at_nodes()) {
    length_and_end.reserve(edges.items.size());
    for (int u = 0; u < graph.nodes; ++u) {
      for (const int e : edges[u])
        length_and_end.emplace_back(graph.length[e], graph.other_end(e, u));
    }
  }
};

// Dijkstra's search from one source, until it has reached all its targets.
class Router {
  const LengthGraph& graph_;
  const Adjacency& adjacency_;
  Reals distance_to_;  // for each node, from the source
  Ints last_edge_;     // for each node, of its shortest path
  Ints trips_to_;      // for each node, how many of this source's trips end there
  Ints touched_;       // the nodes to reset afterwards

 public:
  Router(const LengthGraph& graph, const Adjacency& adjacency)
      : graph_(graph),
        adjacency_(adjacency),
        distance_to_(graph.nodes, kInfinity<double>),
        last_edge_(graph.nodes),
        trips_to_(graph.nodes) {}

  void route(int source, std::span<const int> source_trips, const Trips& trips, double* distance,
             double* traffic) {
    for (const int trip : source_trips)
      ++trips_to_[sparse::checked_node(trips.to[trip], graph_.nodes)];
    search(source, source_trips.size());
    for (const int trip : source_trips) {
      int v = int(trips.to[trip]);
      trips_to_[v] = 0, distance[trip] = distance_to_[v];
      for (; distance_to_[v] < kInfinity<double> && v != source;
           v = graph_.other_end(last_edge_[v], v)) {
        traffic[last_edge_[v]] += trips.load[trip];
      }
    }
    for (const int v : touched_) distance_to_[v] = kInfinity<double>;
  }

 private:
  void search(int source, std::size_t trips_left) {
    using Entry = std::pair<double, int>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
    open.emplace(distance_to_[source] = 0, source);
    touched_ = {source};
    while (!open.empty()) {
      const auto [distance, u] = open.top();
      open.pop();
      if (distance > distance_to_[u]) continue;
      if ((trips_left -= trips_to_[u]) == 0) return;
      for (int arc = adjacency_.edges.starts[u]; arc < adjacency_.edges.starts[u + 1]; ++arc) {
        const auto [length, v] = adjacency_.length_and_end[arc];
        if (!(distance + length < distance_to_[v])) continue;
        if (distance_to_[v] == kInfinity<double>) touched_.push_back(v);
        open.emplace(distance_to_[v] = distance + length, v);
        last_edge_[v] = adjacency_.edges.items[arc];
      }
    }
  }
};

// Adds to `traffic`. Each thread has a fixed share of the sources, so sums repeat exactly.
inline void route(const LengthGraph& graph, const Trips& trips, double* distance, double* traffic,
                  int threads, cpu::Monitor& monitor) {
  const Adjacency adjacency(graph);
  const Lists by_source = Lists::grouped(graph.nodes, [&](auto add) {
    for (int trip = 0; trip < trips.count; ++trip)
      add(sparse::checked_node(trips.from[trip], graph.nodes), trip);
  });
  const int parts = cpu::threads_for(1000.0 * trips.count + 100.0 * graph.edges, threads);
  std::vector<Reals> thread_traffic(parts, Reals(graph.edges));
  cpu::in_parallel(parts, [&](int part) {
    Router router(graph, adjacency);
    for (int source = part; source < graph.nodes; source += parts) {
      if (by_source[source].empty()) continue;
      router.route(source, by_source[source], trips, distance, thread_traffic[part].data());
      monitor.poll();
    }
  });
  for (const Reals& part : thread_traffic) {
    for (int e = 0; e < graph.edges; ++e) traffic[e] += part[e];
  }
}

}  // namespace rcf::transport
