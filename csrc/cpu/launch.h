// Runs a dense job on the CPU: threads over the graphs, or inside each where graphs are few.
#pragma once

#include "buffer.h"
#include "team.h"

namespace rcf::cpu {

inline constexpr int kReportEvery = 16;

struct Launch {
  std::size_t graphs;
  int threads;
};

template <class T, class Job>
void launch(const Job& job, Launch where, Monitor& monitor) {
  const int useful = threads_for(job.work() * where.graphs, where.threads);
  const int parts = where.graphs < std::size_t(useful) ? 1 : useful;
  Arena<T> measure{nullptr};
  job.template take<Team<T>>(measure);
  const std::size_t each = measure.used + 64;  // Threads share no cache line.
  const Buffer<T> memory(each * parts);

  [[maybe_unused]] const FlushSubnormals flush;
  in_parallel(parts, [&](int part) {
    Team<T> team{parts == 1 ? useful : 1, &monitor};
    Arena<T> arena{memory.data() + each * part};
    const auto room = job.template take<Team<T>>(arena);
    const std::size_t end = where.graphs * (part + 1) / parts;
    for (std::size_t graph = where.graphs * part / parts; graph < end; ++graph) {
      job.run(team, graph, room);
      if ((graph + 1) % kReportEvery == 0) monitor.advance(double(kReportEvery) / where.graphs);
    }
  });
}

}  // namespace rcf::cpu
