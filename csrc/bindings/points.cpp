// Neighbour search, and the weights of a neighbour graph.
#include "../points/distances.h"
#include "../points/local_weights.h"
#include "../points/nearest.h"
#include "../points/neighbour_edges.h"
#include "../points/row_order.h"
#include "../points/tree.h"
#include "arguments.h"

namespace rcf::bindings {
namespace {

using namespace points;

template <class T>
void bind_search(nb::module_& module) {
  module.def("sort_rows",
      [](In<T> x, Ids group_sizes, Out<T> sorted, OutIds order, OutIds earlier_copies,
         int dimensions, std::size_t groups) {
        return RowOrder<T>(x, dimensions).run({group_sizes.data, groups}, sorted, order, earlier_copies);
      }, WithoutGil());
  module.def("nearest",
      [](In<T> x, Ids group_ends, Out<T> distance, OutIds found, int dimensions, std::size_t groups,
         int k, int threads, nb::handle report) {
        auto monitor = monitor_for(report);
        Nearest<T>(x, dimensions, k, distance, found).within_groups({group_ends.data, groups}, threads, monitor);
      }, WithoutGil());
  module.def("shortlist",
      [](In<T> queries, In<T> keys, In<T> key_norm, Out<T> distance, OutIds found,
         std::int64_t query_count, std::int64_t key_count, int dimensions, int length, int threads,
         nb::handle report) {
        auto monitor = monitor_for(report);
        Nearest<T>(queries, dimensions, length, distance, found)
            .among_keys(query_count, keys, key_norm, key_count, threads, monitor);
      }, WithoutGil());
  module.def("distances_to_keys",
      [](In<T> queries, In<T> keys, Ids listed, Out<double> distance, std::size_t query_count,
         int key_count, int dimensions, std::size_t length, int threads) {
        distances_to_keys<T>(queries, keys, listed, distance, query_count, key_count, dimensions, length, threads);
      }, WithoutGil());
  module.def("tree",
      [](In<T> x, Ids group_sizes, OutIds found, Out<T> variance, int dimensions,
         std::size_t groups, int k, int threads, nb::handle report) {
        auto monitor = monitor_for(report);
        Tree<T>(x, dimensions, k).run({group_sizes.data, groups}, found, variance, threads, monitor);
      }, WithoutGil());
}

template <class T>
void bind_weights(nb::module_& module) {
  module.def("difference_products",
      [](In<T> x, In<T> y, Ids ends, Out<T> products, int rows, int dimensions, std::size_t count,
         int threads) { Pairs<T>{x, rows, dimensions, ends, count}.measure(y, products, threads); },
      WithoutGil());
  module.def("distances_backward",
      [](In<T> x, Ids ends, In<T> incoming, Out<T> gradient, int rows, int dimensions,
         std::size_t count, int threads) {
        Pairs<T>{x, rows, dimensions, ends, count}.pull_back(incoming, gradient, threads);
      }, WithoutGil());
  module.def("write_neighbour_edges",
      [](const NeighbourEdges& merged, OutIds ends, Out<T> votes, OutIds both, OutIds edge_of) {
        merged.write<T>(ends, votes, both, edge_of);
      }, WithoutGil());
  module.def("local_weights",
      [](In<T> distance, Ids ends, In<T> votes, In<T> variance, Out<T> weight, int edges, int points) {
        LocalWeights<T>(distance, ends, votes, variance, edges, points).forward(weight);
      }, WithoutGil());
  module.def("local_weights_backward",
      [](In<T> distance, Ids ends, In<T> votes, In<T> variance, In<T> weight, In<T> incoming,
         Out<T> by_distance, int edges, int points) {
        LocalWeights<T>(distance, ends, votes, variance, edges, points).backward(weight, incoming, by_distance);
      }, WithoutGil());
}

void bind_neighbour_edges(nb::module_& module) {
  nb::class_<NeighbourEdges>(module, "NeighbourEdges")
      .def(nb::init<Ids, Ids, int, int, std::size_t>(), nb::arg("found"), nb::arg("order"),
           nb::arg("points"), nb::arg("k"), nb::arg("stride"), WithoutGil())
      .def_prop_ro("edges", &NeighbourEdges::edges);
}

}  // namespace

void bind_points(Modules& modules) {
  bind_search<float>(modules.float32), bind_search<double>(modules.float64);
  bind_weights<float>(modules.float32), bind_weights<double>(modules.float64);
  bind_neighbour_edges(modules.root);
}

}  // namespace rcf::bindings
