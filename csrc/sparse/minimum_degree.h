// An elimination order by approximate minimum degree (Amestoy, Davis and Duff, 1996).
//
// It takes a tenth of the time of nested dissection, which on most graphs is longer than all the
// arithmetic that follows. An eliminated node becomes a *clique* that stands for the fill among its
// neighbours; nodes with the same neighbours and cliques are merged and eliminated together.
#pragma once

#include <cmath>

#include "simple_graph.h"

namespace rcf::sparse {

class MinimumDegree {
 public:
  static Ints order(const SimpleGraph& graph) {
    DisjointSets components(graph.nodes);
    for (int e = 0; e < graph.edges(); ++e) components.join(graph.low[e], graph.high[e]);
    Ints component_size(graph.nodes);
    for (int v = 0; v < graph.nodes; ++v) ++component_size[components.find(v)];
    const auto is_settled = [&](int v) {
      return component_size[components.find(v)] <= kSmallComponent;
    };
    return MinimumDegree(graph.neighbours, 0, is_settled).run();
  }

  // The order of all but the last `kept` nodes, which count as neighbours and are eliminated later.
  static Ints order_before(Lists neighbours, int kept) {
    return MinimumDegree(std::move(neighbours), kept, [](int) { return false; }).run();
  }

 private:
  // A component this small becomes one dense front in any order.
  static constexpr int kSmallComponent = 48;
  // Steps per edge and node, after which a graph is clearly too dense for this method.
  static constexpr int kPatience = 400;

  struct Node {
    int size = 1;                  // the nodes that it stands for; 0 once it is out of the graph
    int start, plain, length;      // in links_: `plain` neighbours, then its cliques
    int degree;                    // an upper bound, in nodes
    int score;                     // the lowest is eliminated next
    int mark = 0;                  // the last pivot_ whose clique held it
    int previous = -1, next = -1;  // among those of its score, or of its hash
  };
  struct Clique {
    int size = 0;               // 0 once it is absorbed
    int mark = 0, outside = 0;  // its nodes outside the clique of pivot `mark`
    int count = 0;
    std::size_t start = 0;  // in members_
  };

  const int n_, kept_;
  std::vector<Node> nodes_;
  std::vector<Clique> cliques_;
  Ints links_, members_, by_score_, by_hash_, hashes_, next_merged_, last_merged_, order_, last_;
  std::vector<std::int64_t> listed_;
  std::int64_t comparison_ = 0, patience_;
  int remaining_ = 0, least_score_ = 0, pivot_ = 0;

  template <class IsSettled>
  MinimumDegree(Lists neighbours, int kept, IsSettled is_settled)
      : n_(int(neighbours.starts.size()) - 1),
        kept_(kept),
        nodes_(n_),
        cliques_(n_),
        links_(std::move(neighbours.items)),
        by_score_(n_ + 1, -1),
        by_hash_(n_, -1),
        next_merged_(n_, -1),
        last_merged_(n_),
        listed_(n_),
        patience_(kPatience * (std::int64_t(links_.size()) / 2 + n_)) {
    std::iota(last_merged_.begin(), last_merged_.end(), 0);
    // A hub would be scanned once for each of its neighbours, only to come last anyway.
    const double hub = std::max(2 * std::sqrt(n_), 10.0 * links_.size() / std::max(n_, 1));
    for (int v = 0; v < n_; ++v) {
      Node& node = nodes_[v];
      node.start = neighbours.starts[v];
      node.plain = node.length = node.degree = node.score = neighbours.starts[v + 1] - node.start;
      if (is_kept(v)) ++remaining_;
      else if (is_settled(v)) node.size = 0, order_.push_back(v);
      else if (node.degree > hub) node.size = 0, last_.push_back(v);
      else ++remaining_, enqueue(v);
    }
    std::ranges::stable_sort(last_, {}, [&](int v) { return nodes_[v].degree; });
  }

  bool is_kept(int v) const { return v >= n_ - kept_; }

  Ints run() {
    while (remaining_ > kept_) {
      while (by_score_[least_score_] < 0) ++least_score_;
      const int v = by_score_[least_score_];
      dequeue(v);
      if (patience_ > 0) eliminate(v);
      else emit(v);
    }
    order_.insert(order_.end(), last_.begin(), last_.end());
    return std::move(order_);
  }

  std::span<int> neighbours(const Node& node) {
    return {links_.data() + node.start, std::size_t(node.plain)};
  }
  std::span<int> cliques(const Node& node) {
    return {links_.data() + node.start + node.plain, std::size_t(node.length - node.plain)};
  }
  std::span<int> links(const Node& node) {
    return {links_.data() + node.start, std::size_t(node.length)};
  }

  // Neighbours that share a clique need no fill among them (Rothberg and Eisenstat, 1998). With the
  // full discount one front would creep along a thick surface, for up to four times the work.
  static int score(double degree, double in_clique) {
    return int(std::sqrt(degree * degree - 0.75 * in_clique * in_clique));
  }

  void enqueue(int v) {
    Node& node = nodes_[v];
    node.previous = -1, node.next = by_score_[node.score];
    if (node.next >= 0) nodes_[node.next].previous = v;
    by_score_[node.score] = v;
    least_score_ = std::min(least_score_, node.score);
  }

  void dequeue(int v) {
    const Node& node = nodes_[v];
    (node.previous >= 0 ? nodes_[node.previous].next : by_score_[node.score]) = node.next;
    if (node.next >= 0) nodes_[node.next].previous = node.previous;
  }

  void emit(int v) {
    remaining_ -= nodes_[v].size;
    nodes_[v].size = 0;
    for (; v >= 0; v = next_merged_[v]) order_.push_back(v);
  }

  void eliminate(int pivot) {
    ++pivot_;
    emit(pivot);
    const std::size_t start = members_.size();
    collect_members(pivot);
    const std::span<const int> members(members_.data() + start, members_.size() - start);
    for (const int v : members) count_outside(nodes_[v]);
    hashes_.clear();
    for (const int v : members) update_links(v, pivot);
    for (const int hash : hashes_) merge_twins(hash);

    std::size_t end = start;
    int size = 0;
    for (const int v : members) {
      if (nodes_[v].size > 0) members_[end++] = v, size += nodes_[v].size;
    }
    members_.resize(end);
    cliques_[pivot] = {.size = size, .count = int(end - start), .start = start};
    for (std::size_t i = start; i < end; ++i) {
      Node& node = nodes_[members_[i]];
      node.degree = std::min(node.degree + size, remaining_) - node.size;
      node.score = score(node.degree, size - node.size);
      if (!is_kept(members_[i])) enqueue(members_[i]);
    }
  }

  // The pivot's clique: its neighbours, and the members of its cliques, which it absorbs.
  void collect_members(int pivot) {
    const auto take = [&](int v) {
      if (nodes_[v].size == 0 || nodes_[v].mark == pivot_) return;
      nodes_[v].mark = pivot_;
      members_.push_back(v);
      if (!is_kept(v)) dequeue(v);
    };
    for (const int v : neighbours(nodes_[pivot])) take(v);
    for (const int c : cliques(nodes_[pivot])) {
      Clique& clique = cliques_[c];
      if (clique.size == 0) continue;
      for (int i = 0; i < clique.count; ++i) take(members_[clique.start + i]);
      clique.size = 0;
    }
  }

  void count_outside(const Node& member) {
    const int mark = pivot_, size = member.size;
    for (const int c : cliques(member)) {
      Clique& clique = cliques_[c];
      clique.outside += (clique.mark != mark) * (clique.size - clique.outside) - size;
      clique.mark = mark;
    }
  }

  // Replaces the links that the new clique covers by one to it, and bounds the degree outside it.
  void update_links(int v, int pivot) {
    Node& node = nodes_[v];
    patience_ -= node.length;
    int *const first = links_.data() + node.start, *kept = first;
    std::int64_t outside = 0;
    unsigned hash = 0;
    // Which links stay cannot be predicted, so neither loop branches.
    const auto keep = [&](int link, int size) {
      outside += size, hash += link * (size > 0), *kept = link, kept += size > 0;
    };
    const int mark = pivot_;
    for (const int u : neighbours(node)) keep(u, nodes_[u].size * (nodes_[u].mark != mark));
    const int plain = int(kept - first);
    for (const int c : cliques(node)) {
      Clique& clique = cliques_[c];
      clique.size *= clique.outside > 0;
      keep(c, std::max(clique.outside, 0));
    }
    if (outside == 0 && !is_kept(v)) return emit(v);

    *kept++ = pivot;  // The link that led here from the pivot has made room.
    node.plain = plain, node.length = int(kept - first);
    node.degree = int(std::min<std::int64_t>(node.degree, outside));
    if (is_kept(v)) return;
    hash %= n_;
    node.next = by_hash_[hash];
    if (node.next < 0) hashes_.push_back(hash);
    by_hash_[hash] = v;
  }

  void merge_twins(int hash) {
    for (int v = std::exchange(by_hash_[hash], -1); nodes_[v].next >= 0; v = nodes_[v].next) {
      Node& node = nodes_[v];
      if (node.size == 0) continue;
      ++comparison_;
      for (const int link : links(node)) listed_[link] = comparison_;
      for (int u = node.next; u >= 0; u = nodes_[u].next) {
        Node& twin = nodes_[u];
        --patience_;
        if (twin.size == 0 || twin.length != node.length) continue;
        if (!std::ranges::all_of(links(twin), [&](int l) { return listed_[l] == comparison_; }))
          continue;
        node.size += std::exchange(twin.size, 0);
        next_merged_[last_merged_[v]] = u;
        last_merged_[v] = last_merged_[u];
      }
    }
  }
};

}  // namespace rcf::sparse
