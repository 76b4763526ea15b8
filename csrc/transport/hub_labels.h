// Exact distances in graphs with hubs, by pruned landmark labelling (Akiba, Iwata and Yoshida).
//
// Each node keeps its distance to a few others, such that some shortest path between any two nodes
// passes one that both keep. Where most paths cross hubs, few are enough.
#pragma once

#include <optional>
#include <queue>

#include "../cpu/monitor.h"
#include "walks.h"

namespace rcf::transport {

struct [[gnu::packed]] Label {
  double distance;
  int node;
};

using HubLabels = std::vector<std::vector<Label>>;

// Gives up once it has read more than `most_reads` labels, or holds more than `most_labels`.
inline std::optional<HubLabels> label_by_hubs(const Walks& walks, const Ints& hubs_first, int nodes,
                                              double most_reads, double most_labels,
                                              cpu::Monitor& monitor) {
  using Reached = std::pair<double, int>;
  HubLabels labels(nodes);
  Reals from_hub(nodes, kInfinity<double>), found(nodes, kInfinity<double>);
  Ints touched;
  std::priority_queue<Reached, std::vector<Reached>, std::greater<>> queue;
  const auto reach = [&](int v, double distance) {
    if (distance >= found[v]) return;
    if (found[v] == kInfinity<double>) touched.push_back(v);
    queue.emplace(found[v] = distance, v);
  };
  const auto is_covered = [&](int v, double distance) {
    const auto covering = std::ranges::find_if(labels[v], [&](const Label& label) {
      return label.distance + from_hub[label.node] <= distance;
    });
    most_reads -= double(covering - labels[v].begin()) + 50;  // A visit costs as much as 50 reads.
    return covering != labels[v].end();
  };

  for (const int hub : hubs_first) {
    for (const Label& label : labels[hub]) from_hub[label.node] = label.distance;
    for (reach(hub, 0); !queue.empty();) {
      const auto [distance, v] = queue.top();
      queue.pop();
      if (distance > found[v] || is_covered(v, distance)) continue;
      auto& own = labels[v];
      if (own.size() == own.capacity()) own.reserve(own.size() * 5 / 4 + 8);
      own.push_back({distance, hub}), --most_labels;
      for (int arc = walks.support.starts[v] + 1; arc < walks.support.starts[v + 1]; ++arc) {
        reach(walks.support.items[arc], distance + walks.step_length[arc]);
      }
    }
    if (most_reads < 0 || most_labels < 0) return std::nullopt;
    for (const Label& label : labels[hub]) from_hub[label.node] = kInfinity<double>;
    for (const int v : touched) found[v] = kInfinity<double>;
    touched.clear();
    found[hub] = 0;  // Every path through it is covered now.
    monitor.poll();
  }
  return labels;
}

}  // namespace rcf::transport
