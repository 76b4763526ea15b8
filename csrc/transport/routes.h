// Shortest paths between given pairs: their lengths, and the traffic that they put on each edge,
// which is the gradient of a weighted sum of those lengths.
#pragma once

#include <queue>

#include "../cpu/threads.h"
#include "walks.h"

namespace rcf::transport {

struct Trips {
  int count;
  const std::int64_t *from, *to;
  const double* load;
};

// Each node's arcs in a row, so that a search need not look up their edges.
struct Arcs {
  Lists edges;
  std::vector<std::pair<double, int>> length_and_end;

  explicit Arcs(const Metric& graph) : edges(graph.edges_at_nodes()) {
    length_and_end.reserve(edges.items.size());
    for (int u = 0; u < graph.nodes; ++u) {
      for (const int e : edges[u])
        length_and_end.emplace_back(graph.length[e], graph.other_end(e, u));
    }
  }
};

// Dijkstra's search from one source, until it has reached all its targets.
class Router {
  const Metric& graph_;
  const Arcs& arcs_;
  Reals reached_;
  Ints arrival_, wanted_, touched_;

 public:
  Router(const Metric& graph, const Arcs& arcs)
      : graph_(graph),
        arcs_(arcs),
        reached_(graph.nodes, kFar),
        arrival_(graph.nodes),
        wanted_(graph.nodes) {}

  void route(int source, std::span<const int> own, const Trips& trips, double* distance,
             double* traffic) {
    for (const int trip : own) ++wanted_[sparse::checked_node(trips.to[trip], graph_.nodes)];
    search(source, own.size());
    for (const int trip : own) {
      int v = int(trips.to[trip]);
      wanted_[v] = 0, distance[trip] = reached_[v];
      for (; reached_[v] < kFar && v != source; v = graph_.other_end(arrival_[v], v)) {
        traffic[arrival_[v]] += trips.load[trip];
      }
    }
    for (const int v : touched_) reached_[v] = kFar;
  }

 private:
  void search(int source, std::size_t missing) {
    using Entry = std::pair<double, int>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
    open.emplace(reached_[source] = 0, source);
    touched_ = {source};
    while (!open.empty()) {
      const auto [distance, u] = open.top();
      open.pop();
      if (distance > reached_[u]) continue;
      if ((missing -= wanted_[u]) == 0) return;
      for (int arc = arcs_.edges.starts[u]; arc < arcs_.edges.starts[u + 1]; ++arc) {
        const auto [length, v] = arcs_.length_and_end[arc];
        if (!(distance + length < reached_[v])) continue;
        if (reached_[v] == kFar) touched_.push_back(v);
        open.emplace(reached_[v] = distance + length, v);
        arrival_[v] = arcs_.edges.items[arc];
      }
    }
  }
};

// Adds to `traffic`. Each thread has a fixed share of the sources, so sums repeat exactly.
inline void route(const Metric& graph, const Trips& trips, double* distance, double* traffic,
                  int threads, cpu::Monitor& monitor) {
  const Arcs arcs(graph);
  const Lists by_source = Lists::grouped(graph.nodes, [&](auto add) {
    for (int trip = 0; trip < trips.count; ++trip)
      add(sparse::checked_node(trips.from[trip], graph.nodes), trip);
  });
  const int parts = cpu::threads_for(1000.0 * trips.count + 100.0 * graph.edges, threads);
  std::vector<Reals> own(parts, Reals(graph.edges));
  cpu::in_parallel(parts, [&](int part) {
    Router router(graph, arcs);
    for (int source = part; source < graph.nodes; source += parts) {
      if (by_source[source].empty()) continue;
      router.route(source, by_source[source], trips, distance, own[part].data());
      monitor.poll();
    }
  });
  for (const Reals& part : own) {
    for (int e = 0; e < graph.edges; ++e) traffic[e] += part[e];
  }
}

}  // namespace rcf::transport
