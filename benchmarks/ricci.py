"""Lin-Lu-Yau curvature of all edges against its peers, and Ricci flow against its paper."""

import json
import multiprocessing
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import inputs
import networkx
import numpy as np
import torch
from inputs import listed
from timing import duration, header, main, once, peak_memory, race, row, timed

import rcf_torch as rcf


def swiss_roll():
    edge_index = rcf.knn_graph(inputs.swiss_roll(10_000), 10)[0]
    return edge_index[:, edge_index[0] < edge_index[1]]


GRAPHS = {
    "Swiss roll, 10,000, k=10": swiss_roll,
    "Watts-Strogatz, 10,000 / 60,000": lambda: listed(
        networkx.watts_strogatz_graph(10**4, 12, 0.1, 0)
    ),
    "Erdős-Rényi, 10,000 / 93,919": lambda: listed(networkx.gnm_random_graph(10**4, 93_919, 0)),
    "ca-GrQc": partial(inputs.real_graph, "ca-GrQc.txt.gz"),
    "as-topology": partial(inputs.real_graph, "as-topology.edges.gz"),
}


def random_lengths(edge_index):
    return 0.5 + torch.rand(edge_index.shape[1], dtype=torch.float64)


def against_orcut(weighted):
    import orcut

    title = "Lengths in [0.5, 1.5]" if weighted else "Unit lengths"
    header(title, "rcf_torch", "orcut", "Speed-up", "Largest difference")
    for name, make in GRAPHS.items():
        peer = orcut.Graph.from_edges(make().T.numpy())
        edge_index = torch.from_numpy(peer.edges).T.long()
        length = random_lengths(edge_index) if weighted else torch.ones(peer.num_edges).double()
        ours, values = timed(partial(rcf.lly_curvature, edge_index, length))
        if weighted and name == "as-topology":  # Far too slow for orcut.
            row(name, duration(ours), "not run", "", "")
            continue
        lengths = length.numpy() if weighted else None
        theirs, expected = timed(partial(orcut.curvature, peer, "lly", lengths=lengths))
        difference = f"{np.abs(values.numpy() - expected).max():.0e}"
        row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x", difference)


def unit(_):
    against_orcut(weighted=False)


def weighted(_):
    against_orcut(weighted=True)


def late(_):
    header("Step 20 of a flow", "Time", "Decades that the lengths span")
    for name, make in GRAPHS.items():
        edge_index = make()
        length = rcf.ricci_flow(edge_index, max_iter=19, tol=0).length
        time, _ = timed(partial(rcf.lly_curvature, edge_index, length))
        row(name, duration(time), f"{(length.max() / length.min()).log10():.1f}")


def hub_graph():
    """Chung and Lu's power-law model: about 80,000 nodes, 290,000 edges and hubs of 4,000."""
    expected_degree = (torch.arange(90_000) + 5.0) ** -0.85
    pairs = torch.multinomial(expected_degree, 2 * 303_000, replacement=True).view(2, -1)
    pairs = pairs[:, pairs[0] != pairs[1]].sort(0).values.unique(dim=1)
    return pairs.unique(return_inverse=True)[1]


def measure_step(edge_index):
    before = peak_memory()
    time = once(partial(rcf.lly_curvature, edge_index, random_lengths(edge_index)))
    return time, peak_memory() - before


def hubs(_):
    header(
        "One weighted step", "Nodes", "Edges", "Largest degree", "Time", "Memory above the import"
    )
    cases = {"generated hubs": hub_graph, **dict(list(GRAPHS.items())[2::2])}
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name, make in cases.items():
            edge_index = make()
            degree = edge_index.flatten().bincount()
            time, memory = pool.submit(measure_step, edge_index).result()
            sizes = (f"{count:,}" for count in (len(degree), edge_index.shape[1], degree.max()))
            row(name, *sizes, duration(time), f"{memory / 1e6:.0f} MB")


POPULAR_PEER = """
import json, sys, time, networkx
from GraphRicciCurvature.OllivierRicci import OllivierRicci
edges = json.load(sys.stdin)
peer = OllivierRicci(networkx.Graph(edges), alpha=0.5, method="OTD", nbr_topk=10**6)
start = time.perf_counter()
peer.compute_ricci_curvature()
seconds = time.perf_counter() - start
json.dump([seconds, [peer.G.edges[e]["ricciCurvature"] for e in edges]], sys.stdout)
"""


def popular(_):
    """GraphRicciCurvature pins an old SciPy, so RCF_PEER_PYTHON names a Python of its own."""
    header("Unit lengths", "rcf_torch", "GraphRicciCurvature", "Speed-up", "Largest difference")
    for name in list(GRAPHS)[2:4]:
        edge_index = GRAPHS[name]()
        ours, values = timed(partial(rcf.ollivier_curvature, edge_index))
        command = os.environ["RCF_PEER_PYTHON"], "-c", POPULAR_PEER
        answer = subprocess.check_output(
            command, input=json.dumps(edge_index.T.tolist()), text=True
        )
        theirs, expected = json.loads(answer)
        difference = f"{(values - torch.tensor(expected)).abs().max():.0e}"
        row(name, duration(ours), duration(theirs), f"{theirs / ours:.0f}x", difference)


def flows(_):
    header(
        "Five steps, Swiss roll, k=10, graph included",
        "dgsl_rcf",
        "dgsl_ocf",
        "Published OCF, 96 threads",
    )
    for n, published in (1000, 6.0), (5000, 10.4), (10_000, 21.6):
        rivals = (partial(f, inputs.swiss_roll(n), n_iter=5) for f in (rcf.dgsl_rcf, rcf.dgsl_ocf))
        row(f"{n:,} points", *map(duration, race(*rivals, rounds=1)), f"{published} s")


if __name__ == "__main__":
    main(__doc__, [unit, weighted, hubs, flows], on_request=[late, popular])
