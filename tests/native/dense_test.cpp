// Every dense job on the CPU team and on the emulated CUDA team, for the sanitizers to watch.
#include "cuda_emulation.h"

#include <cstdio>
#include <cstdlib>
#include <random>

#include "../../csrc/cpu/launch.h"
#include "../../csrc/cuda/team.cuh"
#include "../../csrc/dense/coherence_flow.h"
#include "../../csrc/dense/coherence_jobs.h"
#include "../../csrc/dense/curvature_jobs.h"
#include "../../csrc/dense/factor_jobs.h"
#include "../../csrc/dense/flow_jobs.h"
#include "../../csrc/dense/inspect_job.h"
#include "../../csrc/dense/layer_jobs.h"
#include "../../csrc/dense/loss_jobs.h"
#include "../../csrc/dense/resistance_jobs.h"
#include "../../csrc/dense/stable_flow.h"
#include "../../csrc/dense/sweep_jobs.h"

using namespace rcf;
using T = float;
using Values = std::vector<T>;

struct OnCpu {
  template <class Job>
  void operator()(const Job& job, std::size_t graphs) const {
    cpu::Monitor monitor;
    cpu::launch<T>(job, {graphs, 1}, monitor);
  }
};

// One block of two warps takes all the graphs, so it reuses its memory.
struct OnEmulatedGpu {
  template <class Job>
  void operator()(const Job& job, std::size_t graphs) const {
    Arena<T> measure{nullptr};
    job.template take<cuda::Team<T>>(measure);
    Values shared(measure.used, kNaN<T>);
    emulation::launch(1, 64, [&] { cuda::run_block(job, graphs, shared.data()); });
  }
};

// Runs each job once, with tapes as large as Python makes them, and strings the results together.
template <class Run>
Values everything(Run run, int n, T poison = 0) {
  constexpr int kGraphs = 2, kSteps = 2;
  const std::size_t record = record_size<CurvatureRecord>(n);
  const int square = n * n;
  std::mt19937 random(n);
  std::uniform_real_distribution<T> uniform(0.5, 1.5);
  Values weight(kGraphs * square), incoming(weight.size()), gram(square), all;
  for (T& g : incoming) g = uniform(random) - 1;
  for (int graph = 0; graph < kGraphs; ++graph) {
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < i; ++j) {
        const bool joined = graph == 0 || (i - j) % 2 == 0;  // The second has two components.
        T* w = &weight[graph * square];
        w[i * n + j] = w[j * n + i] = joined ? uniform(random) : 0;
        gram[i * n + j] = gram[j * n + i] = uniform(random);
      }
      gram[i * n + i] = 2;
    }
  }
  gram[1] = gram[n] = 1.99;  // The first two rows are close.
  weight[square / 2] += poison, gram[square / 2] += poison;
  const T *w = weight.data(), *g = incoming.data();
  const auto keep = [&](const Values& values) {
    all.insert(all.end(), values.begin(), values.end());
  };

  Values report(3 * kGraphs), component(kGraphs * n), out(weight.size()), gradient(weight.size());
  run(Inspect<T>{w, report.data(), n, 1e-3}, kGraphs);
  run(Resistance<T>{w, out.data(), component.data(), n}, kGraphs);
  run(ResistanceBackward<T>{w, component.data(), g, gradient.data(), n}, kGraphs);
  keep(report), keep(out), keep(gradient);

  const auto flow = [&]<template <class, bool> class Rule>() {
    const FlowOptions options{kSteps, 0.8, true, 0.03, 1e-24};
    Values tape(kGraphs * kSteps * record);
    run(FlowForward<Rule, T>{w, out.data(), tape.data(), n, kSteps, options}, kGraphs);
    run(FlowBackward<Rule, T>{w, out.data(), g, tape.data(), gradient.data(), n, options}, kGraphs);
    keep(out), keep(gradient);

    for (const int steps : {0, 1}) {
      Values tape(record_size<LayerRecord>(n) + record), graph(square), mixing(square);
      Values springs(square), by_mixing(g + square, g + 2 * square), by_rows(square);
      const FlowOptions options{steps, 0.8, true, 0.03, 1e-24};
      run(LayerForward<Rule, T>{g, gram.data(), graph.data(), mixing.data(), tape.data(), n, n, 1,
                                smaller(3, n - 1), 0.1, options},
          1);
      run(LayerBackward<Rule, T>{g, graph.data(), mixing.data(), g, w, by_mixing.data(),
                                 tape.data(), springs.data(), by_rows.data(), n, n, 1, 0.1,
                                 options},
          1);
      keep(mixing), keep(springs), keep(by_rows);
    }
  };
  flow.template operator()<StableFlow>();
  flow.template operator()<CoherenceFlow>();
  run(CoherenceForward<T>{w, out.data(), component.data(), n, 0.1}, kGraphs);
  run(CoherenceBackward<T>{out.data(), component.data(), g, gradient.data(), n, 0.1}, kGraphs);
  keep(out), keep(gradient);

  const int size = round_up(n, kPanel), columns = smaller(n, 6);
  Values shares(kGraphs * size * size), ground(kGraphs * n, 0.5), potentials(kGraphs * n * columns);
  run(Factorise<T>{w, ground.data(), shares.data(), component.data(), n}, kGraphs);
  run(Substitute<T>{shares.data(), g, potentials.data(), n, columns}, kGraphs);
  run(Green<T>{w, ground.data(), out.data(), n}, kGraphs);
  keep(shares), keep(component), keep(potentials), keep(out);
  run(DifferenceProducts<T>{potentials.data(), g, out.data(), n, columns, -0.5}, kGraphs);
  keep(out);

  Values loss(kGraphs), entries(kGraphs), loss_tape(kGraphs * record);
  run(LossForward<T>{w, loss.data(), entries.data(), loss_tape.data(), n, 0.3}, kGraphs);
  run(LossBackward<T>{g, entries.data(), loss_tape.data(), gradient.data(), n, 0.3}, kGraphs);
  keep(loss), keep(gradient);

  Values resistance(weight.size());
  run(CurvatureForward<T>{w, component.data(), out.data(), resistance.data(), loss_tape.data(), n},
      kGraphs);
  run(CurvatureBackward<T>{loss_tape.data(), gradient.data(), g, g, w, n}, kGraphs);
  keep(component), keep(out), keep(resistance), keep(gradient);

  if (n % kPanel == 0) {
    run(Sweep<Dual<T>, true>{weight.data(), nullptr, square, n, kPanel}, 1);
    for (int i = 0; i < kPanel; ++i) keep({&weight[i * n + i], &weight[i * n + n]});
    for (int i = kPanel * n; i < square; ++i) weight[i] = weight[square + i] = i % (n + 1) != 0;
    run(Sweep<Dual<T>, false>{weight.data(), gram.data(), square, n, kPanel}, 1);
    keep(weight);
  }
  return all;
}

int main() {
  for (const int n : {2, 12, 41}) {
    const Values expected = everything(OnCpu{}, n), emulated = everything(OnEmulatedGpu{}, n);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const T a = expected[i], b = emulated[i];
      if (a == b || std::abs(a - b) <= 1e-4 * (1 + std::abs(a))) continue;
      std::printf("n = %d, result %zu: the CPU has %g, the emulated GPU %g\n", n, i, a, b);
      return EXIT_FAILURE;
    }
  }
  // These must only end, and stay in bounds: input that no check has seen, and the blocked sweeps.
  for (const T poison : {kNaN<T>, kInfinity<T>, T(-100)}) {
    everything(OnCpu{}, 10, poison), everything(OnEmulatedGpu{}, 10, poison);
  }
#ifndef __SANITIZE_THREAD__
  for (const int n : {131, 517}) everything(OnCpu{}, n);
#endif
  std::puts("dense jobs agree");
}
