// The transport engine, which works on NumPy arrays.
#include <nanobind/ndarray.h>

#include "../transport/routes.h"
#include "../transport/wasserstein.h"
#include "arguments.h"

namespace rcf::bindings {

void bind_transport(Modules& modules) {
  using namespace rcf::transport;
  using IdArray = nb::ndarray<std::int64_t, nb::c_contig>;
  using ValueArray = nb::ndarray<double, nb::c_contig>;
  const auto length_graph = [](int nodes, const IdArray& ends, const ValueArray& length) {
    return LengthGraph{nodes, int(length.size()), ends.data(), length.data()};
  };

  // The last five arrays are outputs. `ids` is (4, entries), with the rows centre, via, from and
  // to; `values` is (2, entries), with moved and potential. If `starts` is empty they are unused.
  modules.root.def(
      "wasserstein",
      [=](int nodes, const IdArray& ends, const ValueArray& length, const ValueArray& weight,
          double alpha, const IdArray& chosen, int rank, int world_size, const ValueArray& distance,
          const ValueArray& cost, const IdArray& starts, const IdArray& ids,
          const ValueArray& values, int threads, nb::handle report) {
        const std::size_t entries = ids.size() / 4;
        const Certificates certificates{.starts = starts.data(),
                                        .centre = ids.data(),
                                        .via = ids.data() + entries,
                                        .from = ids.data() + 2 * entries,
                                        .to = ids.data() + 3 * entries,
                                        .moved = values.data(),
                                        .potential = values.data() + entries};
        const Results results{.distance = distance.data(),
                              .cost = cost.data(),
                              .certificates = starts.size() ? &certificates : nullptr};
        auto monitor = monitor_for(report);
        Wasserstein(length_graph(nodes, ends, length), weight.data(), alpha, results, threads,
                    monitor)
            .run({chosen.data(), chosen.size()}, rank, world_size);
      },
      WithoutGil());
  modules.root.def(
      "route",
      [=](int nodes, const IdArray& ends, const ValueArray& length, const IdArray& from,
          const IdArray& to, const ValueArray& load, const ValueArray& distance,
          const ValueArray& traffic, int threads, nb::handle report) {
        auto monitor = monitor_for(report);
        route(
            length_graph(nodes, ends, length),
            {.count = int(load.size()), .from = from.data(), .to = to.data(), .load = load.data()},
            distance.data(), traffic.data(), threads, monitor);
      },
      WithoutGil());
}

}  // namespace rcf::bindings
