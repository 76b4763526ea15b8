// The simple undirected graph behind a list of node pairs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace rcf::sparse {

using Ints = std::vector<int>;

// Lists of ints, stored one after another.
struct Lists {
  Ints starts, items;

  // Calls produce(add) twice; it must call add(list, item) for the same items each time.
  template <class Produce>
  static Lists grouped(int lists, Produce produce) {
    Lists result{Ints(lists + 2), {}};
    Ints& starts = result.starts;
    produce([&](int list, int) { ++starts[list + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    result.items.resize(starts.back());
    produce([&](int list, int item) { result.items[starts[list + 1]++] = item; });
    starts.pop_back();
    return result;
  }

  std::span<const int> operator[](int list) const {
    return {items.data() + starts[list], items.data() + starts[list + 1]};
  }

  // For a loop that is at `position` in a sequence of lists from all over memory.
  void prefetch(std::span<const int> sequence, std::size_t position) const {
    if (position + 16 >= sequence.size()) return;
    __builtin_prefetch(starts.data() + sequence[position + 16]);
    const int* soon = items.data() + starts[sequence[position + 8]];
    __builtin_prefetch(soon);
    __builtin_prefetch(items.data() + starts[sequence[position + 8] + 1]);
  }
};

class DisjointSets {
  Ints parent_;

 public:
  explicit DisjointSets(int count) : parent_(count) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  int find(int x) {
    int root = parent_[x];
    while (parent_[root] != root) root = parent_[root] = parent_[parent_[root]];
    return parent_[x] = root;
  }

  // The larger of the two roots names the union.
  void join(int a, int b) {
    a = find(a), b = find(b);
    parent_[std::min(a, b)] = std::max(a, b);
  }
};

inline int checked_node(std::int64_t id, int nodes) {
  if (id < 0 || id >= nodes) throw std::out_of_range("a node id is out of range");
  return int(id);
}

struct SimpleGraph {
  int nodes;
  Ints low, high;  // the ends of each edge
  Ints edge_of;    // for each pair; a self-loop has edges()
  Lists neighbours;

  int edges() const { return int(low.size()); }

  SimpleGraph(const std::int64_t* source, const std::int64_t* target, int pairs, int nodes)
      : nodes(nodes), edge_of(pairs, -1) {
    const Lists by_low = Lists::grouped(nodes, [&](auto add) {
      for (int pair = 0; pair < pairs; ++pair) {
        const int a = checked_node(source[pair], nodes), b = checked_node(target[pair], nodes);
        if (a != b) add(std::min(a, b), pair);
      }
    });
    low.reserve(pairs), high.reserve(pairs);
    Ints latest(nodes, -1);  // the last edge found with this high end
    for (int a = 0; a < nodes; ++a) {
      const int first = edges();
      for (const int pair : by_low[a]) {
        const int b = int(source[pair] + target[pair] - a);
        if (latest[b] < first) latest[b] = edges(), low.push_back(a), high.push_back(b);
        edge_of[pair] = latest[b];
      }
    }
    std::replace(edge_of.begin(), edge_of.end(), -1, edges());
    neighbours = Lists::grouped(nodes, [&](auto add) {
      for (int e = 0; e < edges(); ++e) add(low[e], high[e]), add(high[e], low[e]);
    });
  }
};

// Names each node's component, over the edges whose weight is not zero, by its last node.
template <class T>
void label_components(const std::int64_t* ends, const T* weight, int edges, int nodes,
                      std::int64_t* label) {
  DisjointSets sets(nodes);
  for (int e = 0; e < edges; ++e) {
    if (weight[e] == 0) continue;
    sets.join(checked_node(ends[e], nodes), checked_node(ends[std::size_t(edges) + e], nodes));
  }
  for (int v = 0; v < nodes; ++v) label[v] = sets.find(v);
}

}  // namespace rcf::sparse
