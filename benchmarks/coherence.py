"""The speed of coherence, exact and sketched, and of iterative solves."""

import subprocess
import sys
from functools import partial

import inputs
import plain
import torch
from surface import kinds
from timing import duration, header, main, once, peak_memory, race, row, with_backward

import rcf_torch as rcf

flow = partial(rcf.resistance_flow, rule="coherence")


def neighbour_matrix(n, device):
    return plain.knn(torch.randn(n, 64, device=device), 20)


def random_graph(n, edges):
    """Repeats and self-loops are left in, as a user would leave them."""
    return torch.randint(n, (2, edges)).sort(0).values


def exact(device):
    header("Forward and backward", "coherence", "effective_resistance", "Ratio")
    batch = torch.rand(256, 64, 64, device=device)
    cases = {f"Matrix, n={n}": (None, neighbour_matrix(n, device)) for n in (40, 256, 1024)}
    cases["(256, 64, 64)"] = None, batch + batch.mT
    cases |= {
        f"{kind}, 5,000": kinds.graph(5000, kind) for kind in ("2-D grid", "power law", "4-D kNN")
    }
    cases["Swiss roll, 100,000"] = rcf.knn_graph(inputs.swiss_roll(100_000), 10)
    for name, (edge_index, weight) in cases.items():
        functions = rcf.coherence, rcf.effective_resistance
        calls = [f if edge_index is None else partial(f, edge_index) for f in functions]
        ours, resistance = race(*(with_backward(call, weight) for call in calls), seconds=0.5)
        row(name, duration(ours), duration(resistance), f"{ours / resistance:.2f}")


def steps(device):
    header("Three steps, forward and backward", "rcf_torch", "Plain PyTorch", "Speed-up")
    for n in 40, 120, 256, 1024:
        weight = neighbour_matrix(n, device)
        ours, theirs = race(*(with_backward(f, weight) for f in (flow, plain.coherence_flow)))
        row(f"n={n}, k=20", duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


def error(_):
    header("Graph", "Exact", "Sketch", "Median error", "90th percentile")
    graphs = {
        "Random, 10,000 / 75,000": (random_graph(10_000, 75_000),),
        "MNIST test set, k=15": rcf.knn_graph(inputs.mnist(), 15),
        "20News, k=15": rcf.knn_graph(inputs.news(), 15),
        "Swiss roll, 10,000, k=10": rcf.knn_graph(inputs.swiss_roll(10_000), 10),
        "PubMed": (inputs.real_graph("pubmed.edges.gz"),),
    }
    for name, graph in graphs.items():
        calls = [partial(rcf.coherence, *graph, method=method) for method in ("exact", "sketch")]
        errors = (calls[1]() / calls[0]() - 1).abs().quantile(torch.tensor([0.5, 0.9]))
        row(name, *(duration(once(call)) for call in calls), *(f"{e:.1%}" for e in errors))


LARGE = {
    "Sketch, 200,000 / 1.5 million": (200_000, 1_500_000, partial(rcf.coherence, method="sketch")),
    "Three sketched steps, a million / 10 million": (10**6, 10**7, partial(flow, method="sketch")),
    "Iterative solve of 32 columns, ground 0.5, 200,000 / 1.5 million": (
        200_000,
        1_500_000,
        lambda edge_index: rcf.laplacian_solve(
            edge_index, rhs=torch.randn(200_000, 32), ground=0.5, method="iterative"
        ),
    ),
}


def large(_):
    header("Random graph, nodes / edges", "Time", "Peak memory of the process")
    for name in LARGE:
        subprocess.run([sys.executable, __file__, "alone", name], check=True)


def alone(name):
    n, edges, function = LARGE[name]
    torch.manual_seed(0)
    seconds = once(partial(function, random_graph(n, edges)))
    row(name, duration(seconds), f"{peak_memory() / 1e9:.2f} GB")


if __name__ == "__main__":
    alone(sys.argv[2]) if sys.argv[1:2] == ["alone"] else main(
        __doc__, [exact, steps, error, large]
    )
