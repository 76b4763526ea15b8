"""Transforms, networks, files and commands."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import networkx
import numpy as np
import plain
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import rcf_torch as rcf
from surface import kinds
from surface.case import Case
from surface.ricci import by_orcut

FOLDER = tempfile.TemporaryDirectory()
SCRIPT = """
import sys, networkx
from networkx.algorithms.community import louvain_communities
graph = networkx.read_weighted_edgelist(sys.argv[1])
if sys.argv[2] == "communities":
    print(louvain_communities(graph, seed=0))
else:
    import numpy as np
    weight = networkx.to_numpy_array(graph)
    for _ in range(1 if sys.argv[2] == "curvature" else 5):
        z = np.linalg.inv(np.diag(weight.sum(1) + 1e-3) - weight)
    np.savetxt(sys.stdout, z[weight > 0])
"""


def transform(ours, theirs, n):
    edge_index, weight = kinds.graph(n)
    both, doubled = to_undirected(edge_index, weight)
    ours = partial(ours, Data(edge_index=both, edge_weight=doubled, num_nodes=n))
    if isinstance(theirs, int):
        return Case(ours, partial(by_orcut, edge_index, steps=theirs))
    return Case(ours, lambda: theirs(kinds.as_matrix(edge_index, weight))[tuple(both)])


def through_networkx(n):
    """networkx's own resistance_distance needs a minute at the largest size, so it gets help."""
    graph = networkx.from_scipy_sparse_array(as_scipy(n))

    def rival():
        matrix = torch.from_numpy(networkx.to_numpy_array(graph, dtype=np.float32))
        values = plain.curvature(matrix)[tuple(zip(*graph.edges, strict=True))].tolist()
        networkx.set_edge_attributes(graph.copy(), dict(zip(graph.edges, values, strict=True)), "k")

    def ours():
        rcf.from_networkx(graph, weight="weight").with_resistance_curvature().to_networkx()

    return Case(ours, rival)


def as_scipy(n):
    import scipy.sparse

    return scipy.sparse.csr_array(kinds.as_matrix(*kinds.graph(n)).numpy())


def through_scipy(n):
    matrix = as_scipy(n)
    return Case(
        lambda: rcf.from_scipy(matrix, values="weight").with_resistance_flow().to_scipy("weight"),
        lambda: type(matrix)(plain.flow(torch.from_numpy(matrix.toarray()), 1, 0.2).numpy()),
    )


def saved(n):
    (edge_index, weight), path = kinds.graph(n), Path(FOLDER.name, f"{n}.txt")
    np.savetxt(path, np.c_[edge_index.T, weight], "%d %d %.6f")
    return path


def reading(n):
    return Case(
        partial(rcf.read_graph, saved(n)), partial(networkx.read_weighted_edgelist, saved(n))
    )


def command(name, n):
    run = partial(subprocess.run, check=True, capture_output=True)
    ours = [Path(sys.executable).with_name("rcf"), name, saved(n), "--kind=resistance"]
    return Case(partial(run, ours), partial(run, [sys.executable, "-c", SCRIPT, saved(n), name]))


def rows():
    made = rcf.transforms
    for ours, theirs in (
        (made.AddResistanceCurvature(), plain.curvature),
        (made.ReweightByResistanceFlow(), partial(plain.flow, n_iter=1, eta=0.2)),
        (made.SparsifyByResistance(), plain.resistance),
        (made.AddRicciCurvature(), 0),
        (made.ReweightByRicciFlow(n_iter=2), 2),
    ):
        rival = "orcut" if isinstance(theirs, int) else "dense"
        yield type(ours).__name__, "Data", rival, partial(transform, ours, theirs)
    yield "from_networkx, and back", "curvature", "dense", through_networkx
    yield "from_scipy, and back", "flow", "dense", through_scipy
    yield "read_graph", "edge list", "networkx", reading
    for name in "curvature", "flow":
        yield f"rcf {name}", "edge list", "NumPy script", partial(command, name)
    yield "rcf communities", "edge list", "Louvain script", partial(command, "communities")
