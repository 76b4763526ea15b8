"""The dense engine against plain PyTorch and the RCF authors' package, in float32."""

from functools import partial

import authors
import plain
import torch
from timing import duration, header, main, race, row, with_backward

import rcf_torch as rcf

SIZES = (8, 13, 24, 57, 100, 200, 333, 512, 1024, 2048, 4096)


def knn_matrix(n, device):
    weight = plain.knn(torch.randn(n, 32, device=device), min(20, n // 2))
    return (weight + weight.T) / 2


def full_matrices(graphs, n, device):
    weight = torch.rand(graphs, n, n, device=device)
    return (weight + weight.mT) * (1 - torch.eye(n, device=device))


def flows(n_iter):
    return [partial(flow, n_iter=n_iter, eta=0.8) for flow in (rcf.resistance_flow, plain.flow)]


def headline_cases(device):
    for n in (40, 120):
        yield f"resistance_flow, n={n}, k=20, 3 steps", *flows(3), knn_matrix(n, device)
    for n in (40, 120):
        x = torch.randn(n, 512, device=device)
        yield f"GeometricFlowLayer on ({n}, 512)", rcf.GeometricFlowLayer(), plain.layer, x
    for graphs in (256, 1024):
        name = f"effective_resistance on ({graphs}, 64, 64)"
        yield name, rcf.effective_resistance, plain.resistance, full_matrices(graphs, 64, device)


def compare(ours, theirs, x, seconds):
    return race(with_backward(ours, x), with_backward(theirs, x), seconds=seconds)


def headlines(device):
    header("Forward and backward", "rcf_torch", "Plain PyTorch", "Speed-up")
    for name, *rivals, x in headline_cases(device):
        ours, theirs = compare(*rivals, x, seconds=1.5)
        row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


def sizes(device):
    header("Nodes", "effective_resistance", "resistance_flow, 1 step", "GeometricFlowLayer, d=512")
    for n in SIZES:
        cases = [
            (rcf.effective_resistance, plain.resistance, full_matrices(1, n, device)[0]),
            (*flows(1), full_matrices(1, n, device)[0]),
            (
                rcf.GeometricFlowLayer(),
                partial(plain.layer, k=min(20, n - 1)),
                torch.randn(n, 512, device=device),
            ),
        ]
        times = [compare(*case, seconds=0.3) for case in cases]
        row(n, *(f"{duration(ours)}, {theirs / ours:.1f}x" for ours, theirs in times))


def peer(device):
    if not authors.IS_INSTALLED:
        return print(authors.MISSING)
    header("Forward, 3 steps, k=20", "rcf_torch", "ResistanceCurvature", "Speed-up")
    for n in (40, 120, 500):
        weight = knn_matrix(n, device)
        ours, theirs = race(
            partial(rcf.resistance_flow, weight, n_iter=3, eta=0.8),
            partial(authors.flow, weight, n_iter=3, eta=0.8),
        )
        row(f"n={n}", duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main(__doc__, [headlines, sizes, peer])
