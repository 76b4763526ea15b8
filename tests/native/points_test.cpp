// The neighbour search and the distance kernels on points with many ties, for the sanitizers to
// watch. A sort of all distances is the check.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "../../csrc/points/distances.h"
#include "../../csrc/points/local_weights.h"
#include "../../csrc/points/nearest.h"
#include "../../csrc/points/neighbour_edges.h"
#include "../../csrc/points/row_order.h"
#include "../../csrc/points/tree.h"

using namespace rcf;
using Ids = std::vector<std::int64_t>;

void plain_gemm(const char*, const char*, const int* m, const int* n, const int* depth,
                const float* factor, const float* a, const int* a_stride, const float* b,
                const int* b_stride, const float*, float* c, const int* c_stride) {
  for (int j = 0; j < *n; ++j) {
    for (int i = 0; i < *m; ++i) {
      const float* row = a + i * *a_stride;
      c[j * *c_stride + i] =
          *factor * std::inner_product(row, row + *depth, b + j * *b_stride, 0.f);
    }
  }
}

bool finds_the_nearest(const Ids& group_ends, int dimensions, int k) {
  const int n = int(group_ends.back());
  std::mt19937 random(n);
  std::vector<float> x(n * dimensions), distance(n * k), gradient(x.size());
  for (float& value : x) value = random() % 4;
  Ids found(n * k);
  cpu::Monitor monitor;
  points::Nearest(x.data(), dimensions, k, distance.data(), found.data())
      .within_groups(group_ends, 2, monitor);
  Ids sizes(group_ends.size()), by_tree(n * k);
  std::adjacent_difference(group_ends.begin(), group_ends.end(), sizes.begin());
  std::vector<float> variance(n), poisoned(x);
  for (std::size_t i = 0; i < x.size(); i += 3)
    poisoned[i] = i % 2 ? kNaN<float> : kInfinity<float>;
  for (const auto* points : {&poisoned, &x}) {  // The first must only stay in bounds.
    points::Tree(points->data(), dimensions, k)
        .run(sizes, by_tree.data(), variance.data(), 2, monitor);
  }

  Ids order(n), earlier_copies(n);
  std::vector<float> sorted(x.size());
  for (const auto* points : {&poisoned, &x}) {
    points::RowOrder(points->data(), dimensions)
        .run(sizes, sorted.data(), order.data(), earlier_copies.data());
  }
  const auto row_of = [&](int i) { return std::span(&sorted[i * dimensions], dimensions); };
  for (int i = 1; i < n; ++i) {
    if (std::ranges::count(group_ends, i)) continue;
    if (std::ranges::lexicographical_compare(row_of(i), row_of(i - 1))) return false;
    if (std::ranges::equal(row_of(i), row_of(i - 1)) != (earlier_copies[i] > 0)) return false;
  }

  const points::NeighbourEdges edges(found.data(), order.data(), n, k, k);
  const std::size_t entries = 2 * edges.edges();
  Ids sides(entries), both(2 * entries), edge_of(entries);
  const auto votes = std::make_unique<bool[]>(entries);
  edges.write(sides.data(), votes.get(), both.data(), edge_of.data());
  for (std::size_t i = 0; i < entries; ++i) {
    const auto [low, high] = std::minmax(both[i], both[entries + i]);
    if (sides[edge_of[i]] != low || sides[entries / 2 + edge_of[i]] != high) return false;
  }

  const std::vector<float> ones(entries, 1);
  std::vector<float> weight(edges.edges()), by_distance(weight);
  points::LocalWeights weights(ones.data(), sides.data(), ones.data(), variance.data(),
                               int(edges.edges()), n);
  weights.forward(weight.data());
  weights.backward(weight.data(), ones.data(), by_distance.data());
  if (!std::ranges::all_of(weight, [](float w) { return std::abs(std::log(w) + 1) < 1e-6; }))
    return false;

  for (int row = 0, first = 0, group = 0; row < n; ++row) {
    if (row == group_ends[group]) first = row, ++group;
    const std::size_t count = group_ends[group] - first;
    Ids ends(2 * count, row);
    std::iota(ends.begin(), ends.begin() + count, first);
    std::vector<float> all(count);
    const points::Pairs<float> pairs{x.data(), n, dimensions, ends.data(), count};
    pairs.measure(x.data(), all.data(), 2);
    if (row == first) pairs.pull_back(all.data(), gradient.data(), 2);
    ends.resize(count), std::erase(ends, row);
    std::ranges::stable_sort(ends, {}, [&](auto other) { return all[other - first]; });
    ends.resize(k, row);
    if (!std::equal(ends.begin(), ends.end(), found.begin() + row * k)) return false;
    for (int rank = 0; rank < k; ++rank) {  // The tree breaks ties in its own way.
      if (all[by_tree[row * k + rank] - first] != all[ends[rank] - first]) return false;
    }
  }
  return std::accumulate(gradient.begin(), gradient.end(), 0.0) == 0;
}

bool finds_the_nearest_keys(int query_count, int key_count, int dimensions, int k) {
  std::mt19937 random(key_count);
  std::vector<float> queries(query_count * dimensions), keys(key_count * dimensions);
  for (float& value : queries) value = random() % 4;
  for (float& value : keys) value = random() % 4;
  std::vector<float> norm(key_count), distance(query_count * k);
  for (std::size_t i = 0; i < keys.size(); ++i) norm[i / dimensions] += keys[i] * keys[i];
  Ids found(query_count * k);
  cpu::Monitor monitor;
  points::Nearest(queries.data(), dimensions, k, distance.data(), found.data())
      .among_keys(query_count, keys.data(), norm.data(), key_count, 2, monitor);

  for (int query = 0; query < query_count; ++query) {
    Ids ranked(key_count);
    std::iota(ranked.begin(), ranked.end(), 0);
    std::vector<double> all(key_count);
    points::distances_to_keys(&queries[query * dimensions], keys.data(), ranked.data(), all.data(),
                              1, key_count, dimensions, key_count, 2);
    std::ranges::stable_sort(ranked, {}, [&](auto key) { return all[key]; });
    for (int rank = 0; rank < k; ++rank) {
      if (found[query * k + rank] != ranked[rank]) return false;
      if (distance[query * k + rank] != all[ranked[rank]]) return false;
    }
  }
  return true;
}

int main() {
  cpu::gemm<float> = plain_gemm;
  for (const Ids& group_ends : {Ids{1}, Ids{2, 3, 40}, Ids{256, 513}, Ids{5, 600}}) {
    if (finds_the_nearest(group_ends, 1, 1) && finds_the_nearest(group_ends, 9, 20)) continue;
    std::printf("wrong neighbours among %d points\n", int(group_ends.back()));
    return EXIT_FAILURE;
  }
  if (!finds_the_nearest_keys(1, 3, 1, 3) || !finds_the_nearest_keys(600, 300, 19, 7)) {
    std::puts("wrong nearest keys");
    return EXIT_FAILURE;
  }
  std::puts("neighbours agree");
}
