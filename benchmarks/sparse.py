"""The sparse engine against the RCF authors' package and NetworKit: float32, planning included."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import authors
import inputs
import torch
from timing import duration, header, main, once, peak_memory, race, row, with_backward

import rcf_torch as rcf

FLOW_CASES = {
    "Swiss roll, 1,000, k=10": (partial(inputs.swiss_roll, 1000), 10),
    "Swiss roll, 10,000, k=10": (partial(inputs.swiss_roll, 10_000), 10),
    "Swiss roll, 10,000, k=50": (partial(inputs.swiss_roll, 10_000), 50),
    "MNIST test set, k=45": (inputs.mnist, 45),
    "20News, k=10": (inputs.news, 10),
}


def as_matrix(edge_index, weight):
    n = int(edge_index.max()) + 1
    return weight.new_zeros(n, n).index_put_(tuple(edge_index), weight)


def flows(device, with_peer=False):
    """Five steps. The peer takes minutes, so its calls on large graphs are single and cold."""
    peer_columns = ("ResistanceCurvature", "Speed-up") * with_peer
    header("Five steps", "Forward", "With backward", "From a dense matrix", *peer_columns)
    for name, (points, k) in FLOW_CASES.items():
        edge_index, weight = rcf.knn_graph(points().to(device), k)
        matrix, flow = as_matrix(edge_index, weight), partial(rcf.resistance_flow, n_iter=5)
        rivals = partial(flow, edge_index, weight), with_backward(partial(flow, edge_index), weight)
        forward, both, dense = race(*rivals, partial(flow, matrix), seconds=0.5, rounds=1)
        cells = [duration(forward), f"{duration(both)}, {both / forward:.1f}x", duration(dense)]
        if with_peer:
            peer = partial(authors.flow, matrix, n_iter=5, eta=0.2)
            theirs = race(peer)[0] if len(matrix) < 2000 or device == "cuda" else once(peer)
            cells += [duration(theirs), f"{theirs / forward:.0f}x"]
        row(name, *cells)


def peer(device):
    flows(device, with_peer=True) if authors.IS_INSTALLED else print(authors.MISSING)


def measure_scale(n):
    """Runs in a process of its own, so that the peak is this graph's."""
    points, graph = inputs.swiss_roll(n), []
    rcf.resistance_flow(*rcf.knn_graph(points[:1000], 10))
    search = once(lambda: graph.extend(rcf.knn_graph(points, 10)))
    flow = once(lambda: rcf.resistance_flow(*graph, n_iter=5))
    return search, flow, peak_memory()


def scale(_):
    header("Swiss roll, k=10", "knn_graph", "Five steps", "Peak memory of the process")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for n in (10**4, 10**5, 10**6):
            search, flow, peak = pool.submit(measure_scale, n).result()
            row(f"{n:,}", duration(search), duration(flow), f"{peak / 1e9:.2f} GB")


def batches(device):
    header("10,000 graphs of 20-40 nodes", "effective_resistance", "One step", "Five steps")
    for k in (3, 10):
        graph = [part.to(device) for part in inputs.small_graphs(10_000, k)]
        flow = partial(rcf.resistance_flow, *graph)
        times = race(partial(rcf.effective_resistance, *graph), flow, partial(flow, n_iter=5))
        row(f"k={k}, {len(graph[1]):,} entries", *map(duration, times))


def networks(_):
    import networkit

    header("All edge resistances", "rcf_torch, exact", "NetworKit, ε = 0.1", "Its largest error")
    for name in ("as-topology.edges.gz", "out.opsahl-powergrid"):
        edge_index = inputs.real_graph(name)
        graph = networkit.Graph(int(edge_index.max()) + 1)
        for u, v in edge_index.T.tolist():
            graph.addEdge(u, v)
        graph.indexEdges()
        rival = networkit.centrality.SpanningEdgeCentrality(graph, 0.1)
        (ours,) = race(partial(rcf.effective_resistance, edge_index))
        theirs = once(rival.runParallelApproximation)
        ids = [graph.edgeId(u, v) for u, v in edge_index.T.tolist()]
        error = torch.tensor(rival.scores())[ids] / rcf.effective_resistance(edge_index) - 1
        row(name, duration(ours), duration(theirs), f"{error.abs().max():.0%}")


def agreement(device):
    """The real graphs that are too large for the tests to run through the dense engine."""
    header("Sparse against dense", "Largest relative difference")
    for name in ("as-22july06.gml.gz", "as-topology.edges.gz"):
        edge_index = inputs.real_graph(name).to(device)
        both = torch.cat([edge_index, edge_index.flip(0)], 1)
        matrix = as_matrix(both, torch.ones(both.shape[1], device=device))
        dense = rcf.effective_resistance(matrix)[tuple(edge_index)]
        row(name, f"{(rcf.effective_resistance(edge_index) / dense - 1).abs().max():.1e}")


if __name__ == "__main__":
    main(__doc__, [flows, scale, batches, networks], on_request=[peer, agreement])
