// The transport engine on random graphs, for the sanitizers to watch. Folding leaves and cancelling
// mass must not change a cost, and neither may the size of a batch, which also rules out hub
// labels; the plan's routes must add up to the same cost.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "../../csrc/transport/routes.h"
#include "../../csrc/transport/wasserstein.h"

using namespace rcf;
using namespace rcf::transport;
using Ids = std::vector<std::int64_t>;

bool costs_agree(int n, int count, int decades, double alpha) {
  std::mt19937 random(n + count);
  std::uniform_real_distribution<double> uniform;
  Ids source(count), target(count);
  for (auto& id : source) id = random() % (random() % 2 ? 2 : n);
  for (auto& id : target) id = random() % n;
  const sparse::SimpleGraph simple(source.data(), target.data(), count, n);
  const int edges = simple.edges();
  Ids ends(simple.low.begin(), simple.low.end()), chosen(edges), starts(edges + 1);
  ends.insert(ends.end(), simple.high.begin(), simple.high.end());
  Reals length(edges), weight(edges);
  for (int e = 0; e < edges; ++e) {
    length[e] = std::pow(10, -decades * uniform(random)), weight[e] = 1 + random() % 2,
    chosen[e] = e;
    starts[e + 1] = starts[e] + 2 + simple.neighbours[ends[e]].size() +
                    simple.neighbours[ends[edges + e]].size();
  }
  const LengthGraph graph{n, edges, ends.data(), length.data()};

  const int entries = int(starts.back());
  Ids centre(entries), via(entries), from(entries), to(entries);
  Reals distance(edges), in_small_batches(edges), certified(edges), moved(entries),
      potential(entries), route_length(entries), traffic(edges);
  const Certificates certificates{starts.data(), centre.data(), via.data(),      from.data(),
                                  to.data(),     moved.data(),  potential.data()};
  cpu::Monitor monitor;
  for (int part = 0; part < 2; ++part) {
    Wasserstein(graph, weight.data(), alpha, {distance.data(), in_small_batches.data(), nullptr}, 2,
                monitor)
        .run(chosen, part, 2, 500);
  }
  Wasserstein(graph, weight.data(), alpha, {distance.data(), certified.data(), &certificates}, 2,
              monitor)
      .run(chosen, 0, 1);
  Reals labelled(edges);
  Wasserstein(graph, weight.data(), alpha, {distance.data(), labelled.data(), nullptr}, 2, monitor)
      .run(chosen, 0, 1);
  route(graph, {entries, from.data(), to.data(), moved.data()}, route_length.data(), traffic.data(),
        2, monitor);

  for (int e = 0; e < edges; ++e) {
    double routed = 0;
    for (auto i = starts[e]; i < starts[e + 1]; ++i) routed += moved[i] * route_length[i];
    for (const double other : {in_small_batches[e], labelled[e], routed}) {
      if (!(std::abs(other - certified[e]) < 1e-12)) return false;
    }
  }
  return true;
}

int main() {
  for (const int n : {2, 5, 40, 200}) {
    for (const int count : {0, n, 4 * n}) {
      for (const int decades : {0, 1, 12}) {
        if (costs_agree(n, count, decades, 0.5) && costs_agree(n, count, decades, 0)) continue;
        std::printf("costs differ for %d nodes, %d pairs, %d decades\n", n, count, decades);
        return EXIT_FAILURE;
      }
    }
  }
  if (!costs_agree(600, 2400, 2, 0.5)) {  // Only this one has hubs large enough to be labelled.
    std::puts("costs differ with hub labels");
    return EXIT_FAILURE;
  }
  std::puts("transport costs agree");
}
