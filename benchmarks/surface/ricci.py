"""Ricci curvature against orcut, and its analysis against SciPy, networkx and plain PyTorch."""

from functools import partial

import networkx
import numpy as np
import orcut
import scipy.sparse.csgraph
import torch

import rcf_torch as rcf
from surface import kinds
from surface.case import Case, both_ways


def by_orcut(edge_index, length=None, steps=0):
    """From an edge list, like ours. Only the time matters, so lengths need not follow its order."""
    graph = orcut.Graph.from_edges(edge_index.T.numpy())
    length = None if length is None else length.double().numpy()
    for _ in range(steps):
        length = (1 if length is None else length) * (
            1 - orcut.curvature(graph, "lly", lengths=length) / 2
        )
        length = (length / length.mean()).clip(min=1e-12)
    return orcut.curvature(graph, "lly", lengths=length)


def curvature(function, kind, has_lengths, n, backward=False):
    edge_index, length = kinds.graph(n, kind)
    length = length if has_lengths else None
    ours = both_ways(partial(function, edge_index), length, backward)
    return Case(ours, partial(by_orcut, edge_index, length))


def flow(n):
    edge_index, _ = kinds.graph(n)
    ours = partial(rcf.ricci_flow, edge_index, max_iter=2, tol=0)
    return Case(ours, partial(by_orcut, edge_index, steps=2))


def distances(n):
    (edge_index, length), pairs = kinds.graph(n), torch.randint(n, (2, 50))

    def rival():
        matrix = scipy.sparse.csr_array((length.numpy(), edge_index.numpy()), (n, n))
        return scipy.sparse.csgraph.dijkstra(matrix, False, pairs[0])[range(50), pairs[1]]

    return Case(partial(rcf.ricci.distances, edge_index, length, pairs), rival)


def communities(n):
    """The rival tries ten thresholds, where ours tries all."""
    edge_index, length = kinds.graph(n)

    def rival():
        whole = networkx.Graph(edge_index.T.tolist())
        for threshold in np.linspace(0.5, 1.5, 10):
            cut = networkx.Graph(edge_index.T[length <= threshold].tolist())
            cut.add_nodes_from(whole)
            networkx.community.modularity(whole, networkx.connected_components(cut))

    return Case(partial(rcf.ricci.communities, edge_index, length), rival)


def backbone(n):
    edge_index, length = kinds.graph(n)

    def rival():
        matrix = scipy.sparse.coo_array((length.numpy(), edge_index.numpy()), (n, n))
        label = torch.from_numpy(scipy.sparse.csgraph.connected_components(matrix)[1])[
            edge_index[0]
        ]
        return length > 1.2 * (label.bincount(length) / label.bincount())[label]

    return Case(partial(rcf.ricci.backbone, edge_index, length), rival)


def group_lengths(n):
    (edge_index, length), group = kinds.graph(n), torch.randint(20, (n,))

    def rival():
        a, b = group[edge_index]
        masks = [((a == g) & (b == g), (a == g) ^ (b == g)) for g in group.unique()]
        return [(length[inside].mean(), length[leaving].mean()) for inside, leaving in masks]

    return Case(partial(rcf.ricci.group_lengths, edge_index, length, group), rival)


def rows():
    for kind in kinds.KINDS:
        yield (
            "lly_curvature",
            f"{kind}, lengths",
            "orcut",
            partial(curvature, rcf.lly_curvature, kind, True),
        )
    for kind in "3-D grid", "power law", "64-D kNN":
        yield (
            "ollivier_curvature",
            kind,
            "orcut",
            partial(curvature, rcf.ollivier_curvature, kind, False),
        )
    with_gradient = partial(curvature, rcf.lly_curvature, "4-D kNN", True, backward=True)
    yield "lly_curvature*", "4-D kNN, lengths", "orcut, forward", with_gradient
    yield "ricci_flow, 2 steps", "4-D kNN", "orcut", flow
    yield "ricci.distances", "50 pairs", "SciPy", distances
    yield "ricci.communities", "4-D kNN", "networkx", communities
    yield "ricci.backbone", "4-D kNN", "SciPy", backbone
    yield "ricci.group_lengths", "20 groups", "PyTorch", group_lengths
