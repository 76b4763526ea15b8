"""Solves and queried pairs, planning included, against CHOLMOD, SciPy and torch.linalg.

RCF_CHOLMOD names a Python interpreter that has scikit-sparse, such as conda-forge's.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import inputs
import scipy.sparse
import torch
from scipy.sparse.linalg import splu
from timing import duration, header, main, once, race, row

import rcf_torch as rcf

COLUMNS, GROUND = 32, 0.01


def mesh(*sides):
    nodes = torch.arange(torch.Size(sides).numel()).view(sides)
    along = (nodes.movedim(axis, 0) for axis in range(len(sides)))
    edge_index = torch.cat([torch.stack([n[:-1], n[1:]]).flatten(1) for n in along], 1)
    return edge_index, 0.5 + torch.rand(edge_index.shape[1], dtype=torch.float64)


def neighbours(points, k):
    edge_index, weight = rcf.knn_graph(points, k)
    once_each = edge_index[0] < edge_index[1]
    return edge_index[:, once_each].contiguous(), weight[once_each].double()


def grounded_laplacian(edge_index, weight):
    n = int(edge_index.max()) + 1
    upper = scipy.sparse.coo_array((weight.numpy(), edge_index.int().numpy()), (n, n))
    adjacency = upper + upper.T
    return (scipy.sparse.diags_array(adjacency.sum(1) + GROUND) - adjacency).tocsc()


def cholmod_seconds(matrix):
    """With its default ordering, and with minimum degree alone."""
    with tempfile.TemporaryDirectory() as folder:
        scipy.sparse.save_npz(path := Path(folder, "matrix.npz"), matrix, compressed=False)
        script = Path(__file__).with_name("cholmod.py")
        command = [os.environ["RCF_CHOLMOD"], script, path, str(COLUMNS)]
        runs = [json.loads(subprocess.check_output(command)).values() for _ in range(2)]
    return [min(times) for times in zip(*runs, strict=True)]


def sparse(_):
    header("32 right-hand sides", "laplacian_solve", "CHOLMOD", "CHOLMOD, AMD only", "SciPy's splu")
    graphs = {
        "1024 × 1024 grid": lambda: mesh(1024, 1024),
        "Swiss roll, 300,000, k=10": lambda: neighbours(inputs.swiss_roll(300_000), 10),
        "48³ mesh": lambda: mesh(48, 48, 48),
        "MNIST test set, k=15": lambda: neighbours(inputs.mnist(), 15),
    }
    for name, make in graphs.items():
        row(name, *sparse_cells(*make(), with_splu="grid" in name))


def sparse_cells(edge_index, weight, with_splu):
    matrix = grounded_laplacian(edge_index, weight)
    rhs = torch.randn(matrix.shape[0], COLUMNS, dtype=torch.float64)

    def solve():
        return rcf.laplacian_solve(edge_index, weight, rhs=rhs, ground=GROUND)

    def by_splu():
        return splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(rhs.numpy())

    assert abs(matrix @ solve().numpy() - rhs.numpy()).max() < 1e-9
    ours = min(once(solve) for _ in range(2))
    theirs = [*cholmod_seconds(matrix), *[once(by_splu) for _ in range(with_splu)]]
    cells = [f"{duration(seconds)}, {seconds / ours:.1f}x" for seconds in theirs]
    return duration(ours), *cells, *["not run"] * (not with_splu)


def pairs(_):
    header("Resistances", "Forward", "With the gradient")
    sites = torch.combinations(torch.randperm(1024**2)[:32]).T
    row("Among 32 sites, 1024 × 1024 grid", *pair_cells(*mesh(1024, 1024), sites))
    for count in 1000, 10_000, 100_000:
        chosen = torch.randint(200**2, (2, count))
        row(f"{count:,} random pairs, 200 × 200 grid", *pair_cells(*mesh(200, 200), chosen))


def pair_cells(edge_index, weight, chosen):
    def forward():
        return rcf.effective_resistance(edge_index, weight, pairs=chosen)

    without = min(once(forward) for _ in range(2))
    weight.requires_grad_()
    return duration(without), duration(
        min(once(lambda: forward().sum().backward()) for _ in range(2))
    )


def dense(device):
    header("Forward and backward", "laplacian_solve", "linalg.solve", "cholesky_solve")
    for graphs, n, columns in (256, 64, 16), (1, 30, 1), (32, 200, 4), (1, 2000, 100):
        row(
            f"({graphs}, {n}, {n}), {columns} column{'s' * (columns > 1)}",
            *dense_cells(graphs, n, columns, device),
        )


def dense_cells(graphs, n, columns, device):
    weight = torch.rand(graphs, n, n, device=device)
    weight = (weight + weight.mT).requires_grad_()
    rhs = torch.randn(graphs, n, columns, device=device, requires_grad=True)
    incoming = torch.randn_like(rhs)

    def system():
        return torch.diag_embed(weight.sum(-1) + GROUND) - weight

    def both_ways(solve):
        return lambda: torch.autograd.grad(solve(), (weight, rhs), incoming)

    ours, *theirs = race(
        both_ways(lambda: rcf.laplacian_solve(weight, rhs=rhs, ground=GROUND)),
        both_ways(lambda: torch.linalg.solve(system(), rhs)),
        both_ways(lambda: torch.cholesky_solve(rhs, torch.linalg.cholesky(system()))),
    )
    return duration(ours), *(f"{duration(seconds)}, {seconds / ours:.1f}x" for seconds in theirs)


def quantities(_):
    header("1024 × 1024 grid", "Forward", "With the gradient")
    edge_index, weight = mesh(1024, 1024)
    for function in rcf.log_spanning_trees, rcf.total_resistance, rcf.effective_resistance:
        row(function.__name__, *quantity_cells(function, edge_index, weight.clone()))


def quantity_cells(function, edge_index, weight):
    forward = once(lambda: function(edge_index, weight))
    both = once(lambda: function(edge_index, weight.requires_grad_()).sum().backward())
    return duration(forward), duration(both)


if __name__ == "__main__":
    main(__doc__, [sparse, pairs, dense, quantities])
