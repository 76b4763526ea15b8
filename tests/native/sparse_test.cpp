// The sparse engine on random graphs, for the sanitizers to watch. Foster's identity is the check:
// Σ w R is the number of nodes less that of components, and its derivative is zero. The loss
// does not change with the scale of the weights either.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "../../csrc/iterative/recurrence.h"
#include "../../csrc/sparse/coherence.h"
#include "../../csrc/sparse/curvature.h"
#include "../../csrc/sparse/footprint.h"
#include "../../csrc/sparse/front_tree.h"
#include "../../csrc/sparse/multifrontal.h"
#include "../../csrc/sparse/ordering.h"
#include "../../csrc/sparse/small_components.h"
#include "../../csrc/sparse/solve.h"

using namespace rcf;
using namespace rcf::sparse;
using Ids = std::vector<std::int64_t>;

using Values = std::vector<double>;

// With A = L + diag g: tr(A Z) is n, Z changes by -Z when A doubles, and A⁻¹ g is 1.
bool grounded_sweeps_hold(const Ints& plan, const Ids& ends, const Values& weight, int n,
                          int threads) {
  constexpr int kColumns = 3;
  const int edges = int(weight.size());
  Values ground(n), diagonal(n), potentials(n * kColumns), inverse_pivots(n);
  for (int v = 0; v < n; ++v) {
    diagonal[v] = ground[v] = 1 + v % 3;
    std::fill_n(&potentials[v * kColumns], kColumns, ground[v]);
  }
  for (int e = 0; e < edges; ++e)
    diagonal[ends[e]] += weight[e], diagonal[ends[edges + e]] += weight[e];

  cpu::Monitor monitor;
  const GraphValues<const double> given{weight.data(), ground.data()};
  Values on_edges(edges), own(n), edge_slope(edges), own_slope(n);
  sweep<GroundedFront, double>(plan.data(), given, {}, {on_edges.data(), own.data()}, threads,
                               monitor);
  sweep<GroundedFront, double>(plan.data(), given, {weight.data(), diagonal.data()},
                               {edge_slope.data(), own_slope.data()}, threads, monitor);
  Traversal<double> tree(plan.data(), 3, threads, monitor);
  Values shares(tree.plan.starts(&FrontShape::share_count).back());
  Multifrontal<GroundedFront<double>>(tree, given).factorise(shares.data(), inverse_pivots.data());
  Solve(tree, shares.data(), kColumns).run(potentials.data(), potentials.data());

  double trace = 0, error = 0;
  for (int v = 0; v < n; ++v)
    trace += diagonal[v] * own[v], error += std::abs(own[v] + own_slope[v]);
  for (int e = 0; e < edges; ++e) {
    trace -= 2 * weight[e] * on_edges[e], error += std::abs(on_edges[e] + edge_slope[e]);
  }
  for (const double potential : potentials) error += std::abs(potential - 1);

  // Coherence ignores the scale of the weights, and the rows of the weights sum to the degrees.
  Values coherence(edges), gradient(edges);
  const Coherence kernel(plan.data(), ends.data(), weight.data(), 0.1);
  kernel.forward(coherence.data(), own.data(), threads, monitor);
  kernel.backward(coherence.data(), own.data(), weight.data(), gradient.data(), threads, monitor);
  error += std::abs(std::inner_product(weight.begin(), weight.end(), gradient.begin(), 0.0));
  const Lists rows = Lists::grouped(n, [&](auto add) {
    for (int e = 0; e < edges; ++e) add(ends[e], e), add(ends[edges + e], e);
  });
  Values values, product(potentials);
  Ints neighbours;
  for (const int e : rows.items) values.push_back(weight[e]), neighbours.push_back(ends[e]);
  const Ids starts(rows.starts.begin(), rows.starts.end());
  iterative::Recurrence<double>{starts.data(),
                                neighbours.data(),
                                values.data(),
                                potentials.data(),
                                product.data(),
                                potentials.data(),
                                product.data(),
                                n,
                                kColumns,
                                1,
                                1}
      .run(threads);
  for (int v = 0; v < n; ++v)
    error += std::abs(product[v * kColumns] + ground[v] - diagonal[v]) / n;
  return std::abs(trace - n) + error < 1e-9 && Footprint::numbers(tree.plan, threads, true) > 0;
}

bool foster_holds(int n, int count, bool hubs, bool shuffled, int threads) {
  std::mt19937 random(n + count);
  Ids source(count), target(count);
  for (auto& id : source) id = random() % (hubs && random() % 2 ? std::min(n, 3) : n);
  for (auto& id : target) id = random() % n;
  const SimpleGraph graph(source.data(), target.data(), count, n);
  Ints order = MinimumDegree::order(graph);
  if (shuffled) std::ranges::shuffle(order, random);
  const FrontTree tree(graph, {graph.neighbours, order});

  const SmallComponents small(source.data(), target.data(), count, n);
  const bool is_small = small.are_all && !shuffled;

  const int edge_count = graph.edges() + 1;
  Ints plan(is_small ? plan_size(small) : plan_size(tree));
  Ids ends(2 * edge_count), edge_of(count), label(n);
  const PlanOutput output{plan.data(), ends.data(), edge_of.data()};
  is_small ? small.write_plan(output) : tree.write_plan(output);
  for (int pair = 0; pair < count; ++pair) {
    const auto [low, high] = std::minmax(source[pair], target[pair]);
    if (low < high && (ends[edge_of[pair]] != low || ends[edge_count + edge_of[pair]] != high))
      return false;
  }
  std::vector<double> weight(edge_count), tangent(edge_count), resistance(edge_count),
      slope(edge_count);
  for (int e = 0; e + 1 < edge_count; ++e) {
    weight[e] = random() % 5;  // Some edges are absent.
    tangent[e] = weight[e] * (int(random() % 3) - 1);
  }
  label_components(ends.data(), weight.data(), edge_count, n, label.data());

  cpu::Monitor monitor;
  sweep<Front, double>(plan.data(), {weight.data(), nullptr}, {}, {resistance.data(), nullptr},
                       threads, monitor);
  sweep<Front, double>(plan.data(), {weight.data(), nullptr}, {tangent.data(), nullptr},
                       {slope.data(), nullptr}, threads, monitor);
  if (!grounded_sweeps_hold(plan, ends, weight, n, threads)) return false;
  double excess = -n, change = 0;
  for (int v = 0; v < n; ++v) excess += label[v] == v;
  for (int e = 0; e < edge_count; ++e) {
    excess += weight[e] * resistance[e];
    change += tangent[e] * resistance[e] + weight[e] * slope[e];
  }
  std::vector<double> by_weight(edge_count), by_resistance(edge_count);
  Curvature(ends.data(), label.data(), weight.data(), resistance.data(), edge_count, n)
      .loss_backward(0.5, 1, by_weight.data(), by_resistance.data());
  double by_scale = 0;
  for (int e = 0; e < edge_count; ++e)
    by_scale += by_weight[e] * weight[e] - by_resistance[e] * resistance[e];
  return std::abs(excess) < 1e-9 && std::abs(change) < 1e-9 && std::abs(by_scale) < 1e-9;
}

// A strip is long enough to be cut in two. The tree refuses an order that is no permutation.
bool strip_is_ordered_well() {
  constexpr int kWidth = 10, kNodes = 31'000;
  Ids source, target;
  for (int v = 0; v + kWidth + 7 < kNodes; ++v) {
    for (const int step : {1, kWidth}) source.push_back(v), target.push_back(v + step);
  }
  const SimpleGraph graph(source.data(), target.data(), int(source.size()), kNodes);
  return FrontTree(graph, Ordering::of(graph, 2)).largest_front() < 8 * kWidth;
}

int main() {
  if (!strip_is_ordered_well()) return std::puts("the strip has large fronts"), EXIT_FAILURE;
  for (const int n : {1, 2, 7, 49, 64, 65, 150, 400, 900}) {
    for (const int count : {0, n / 3, n / 2, n, 3 * n, n < 500 ? 20 * n : 8 * n}) {
      for (int kind = 0; kind < (n < 500 ? 4 : 1); ++kind) {
        if (foster_holds(n, count, kind & 1, kind & 2, 1 + kind)) continue;
        std::printf("Foster's identity fails for %d nodes, %d pairs, kind %d\n", n, count, kind);
        return EXIT_FAILURE;
      }
    }
  }
  std::puts("sparse engine holds");
}
