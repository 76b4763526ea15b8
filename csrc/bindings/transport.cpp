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
  const auto metric = [](int nodes, const IdArray& ends, const ValueArray& length) {
    return Metric{nodes, int(length.size()), ends.data(), length.data()};
  };

  // `ids` is (4, entries) and `values` (2, entries); without `starts` there are no certificates.
  modules.root.def(
      "wasserstein",
      [=](int nodes, const IdArray& ends, const ValueArray& length, const ValueArray& weight, double alpha,
          const IdArray& chosen, int part, int parts, const ValueArray& distance, const ValueArray& cost,
          const IdArray& starts, const IdArray& ids, const ValueArray& values, int threads, nb::handle report) {
        const std::size_t n = ids.size() / 4;
        const Certificates certificates{starts.data(),      ids.data(),         ids.data() + n,
                                        ids.data() + 2 * n, ids.data() + 3 * n, values.data(),
                                        values.data() + n};
        const Results results{distance.data(), cost.data(),
                              starts.size() ? &certificates : nullptr};
        auto monitor = monitor_for(report);
        Wasserstein(metric(nodes, ends, length), weight.data(), alpha, results, threads, monitor)
            .run({chosen.data(), chosen.size()}, part, parts);
      },
      WithoutGil());
  modules.root.def(
      "route",
      [=](int nodes, const IdArray& ends, const ValueArray& length, const IdArray& from, const IdArray& to,
          const ValueArray& load, const ValueArray& distance, const ValueArray& traffic, int threads,
          nb::handle report) {
        auto monitor = monitor_for(report);
        route(metric(nodes, ends, length), {int(load.size()), from.data(), to.data(), load.data()},
              distance.data(), traffic.data(), threads, monitor);
      },
      WithoutGil());
}

}  // namespace rcf::bindings
