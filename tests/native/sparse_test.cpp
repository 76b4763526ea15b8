// The sparse engine on random graphs, for the sanitizers to watch. Foster's identity is the check:
// Σ w R is the number of nodes less that of components, and its derivative is zero. The loss
// does not change with the scale of the weights either.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "../../csrc/sparse/curvature.h"
#include "../../csrc/sparse/front_tree.h"
#include "../../csrc/sparse/minimum_degree.h"
#include "../../csrc/sparse/multifrontal.h"
#include "../../csrc/sparse/small_components.h"

using namespace rcf;
using namespace rcf::sparse;
using Ids = std::vector<std::int64_t>;

bool foster_holds(int n, int count, bool hubs, bool shuffled, int threads) {
  std::mt19937 random(n + count);
  Ids source(count), target(count);
  for (auto& id : source) id = random() % (hubs && random() % 2 ? std::min(n, 3) : n);
  for (auto& id : target) id = random() % n;
  const Pattern pattern(source.data(), target.data(), count, n);
  Ints order = MinimumDegree::order(pattern);
  if (shuffled) std::ranges::shuffle(order, random);
  const FrontTree tree(pattern, order);

  const SmallComponents small(source.data(), target.data(), count, n);
  const bool is_small = small.are_all && !shuffled;

  const int places = pattern.edges() + 1;
  Ints plan(is_small ? plan_size(small) : plan_size(tree));
  Ids ends(2 * places), edge_of(count), label(n);
  const PlanOutput output{plan.data(), ends.data(), edge_of.data()};
  is_small ? small.write_plan(output) : tree.write_plan(output);
  for (int pair = 0; pair < count; ++pair) {
    const auto [low, high] = std::minmax(source[pair], target[pair]);
    if (low < high && (ends[edge_of[pair]] != low || ends[places + edge_of[pair]] != high))
      return false;
  }
  std::vector<double> weight(places), tangent(places), resistance(places), slope(places);
  for (int e = 0; e + 1 < places; ++e) {
    weight[e] = random() % 5;  // Some edges are absent.
    tangent[e] = weight[e] * (int(random() % 3) - 1);
  }
  label_components(ends.data(), weight.data(), places, n, label.data());

  cpu::Monitor monitor;
  Multifrontal<double>(plan.data(), weight.data(), nullptr, resistance.data())
      .run(threads, monitor);
  Multifrontal<Dual<double>>(plan.data(), weight.data(), tangent.data(), slope.data())
      .run(threads, monitor);
  double excess = -n, change = 0;
  for (int v = 0; v < n; ++v) excess += label[v] == v;
  for (int e = 0; e < places; ++e) {
    excess += weight[e] * resistance[e];
    change += tangent[e] * resistance[e] + weight[e] * slope[e];
  }
  std::vector<double> by_weight(places), by_resistance(places);
  Curvature(ends.data(), label.data(), weight.data(), resistance.data(), places, n)
      .loss_backward(0.5, 1, by_weight.data(), by_resistance.data());
  double by_scale = 0;
  for (int e = 0; e < places; ++e)
    by_scale += by_weight[e] * weight[e] - by_resistance[e] * resistance[e];
  return std::abs(excess) < 1e-9 && std::abs(change) < 1e-9 && std::abs(by_scale) < 1e-9;
}

int main() {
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
