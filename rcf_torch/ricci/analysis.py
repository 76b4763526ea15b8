"""Reading a graph's structure off its flowed lengths."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime.native import Backend, is_chosen_on_cpu
from rcf_torch.graph import checks
from rcf_torch.ricci import transport
from rcf_torch.ricci.graph import RicciGraph


class GroupLengths(NamedTuple):
    """One entry per group. A mean over no edges is NaN."""

    group: Tensor
    inside: Tensor  # the mean length of the edges with both ends in the group
    leaving: Tensor  # and of those with one
    edges_inside: Tensor
    edges_leaving: Tensor


def distances(
    edge_index: Tensor,
    edge_length: Tensor,
    pairs: Tensor,
    *,
    num_nodes: int | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """The shortest-path distances ``(P,)`` of ``pairs`` ``(2, P)``; infinite between components.

    Not differentiable. Each different first node costs one search, which stops at its last target.

    >>> path = torch.tensor([[0, 1], [1, 2]])
    >>> distances(path, torch.tensor([1.0, 2.0]), torch.tensor([[0], [2]]))
    tensor([3.])
    """
    graph = RicciGraph(edge_index, edge_length, num_nodes=num_nodes)
    checks.node_pairs("pairs", pairs, graph.n)
    source, target = pairs.cpu().long().numpy()
    routes = transport.route(
        graph.for_transport(),
        source,
        target,
        load=np.zeros(len(source)),
        is_native=is_chosen_on_cpu(backend),
    )
    return graph.returned(torch.from_numpy(routes.distance))


def backbone(edge_index: Tensor, edge_length: Tensor, threshold: float = 1.2) -> Tensor:
    """Which entries ``(E,)`` are longer than ``threshold`` times their component's mean length.

    After `ricci_flow` these are the edges that hold the graph's parts together.

    >>> backbone(torch.tensor([[0, 1, 2], [1, 2, 3]]), torch.tensor([0.5, 2.0, 0.5]))
    tensor([False,  True, False])
    """
    graph = RicciGraph(edge_index, edge_length)
    component, length = graph.edge_components().numpy(), graph.length.detach().numpy()
    mean = np.bincount(component, length) / np.maximum(np.bincount(component), 1)
    is_long = length > (float(threshold) * mean)[component]
    return graph.per_entry(torch.from_numpy(is_long)).to(graph.device)


def communities(
    edge_index: Tensor,
    edge_length: Tensor,
    *,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
) -> Tensor:
    """Each node's community ``(n,)``, numbered from 0, after cutting the long edges.

    Every threshold is tried, and the one whose components have the highest modularity wins.
    Modularity counts the edges by ``edge_weight``, not by length.

    >>> barbell = torch.tensor([[0, 1, 2, 2, 3, 4, 5], [1, 2, 0, 3, 4, 5, 3]])
    >>> communities(barbell, torch.tensor([1.0, 1, 1, 5, 1, 1, 1]))
    tensor([0, 0, 0, 1, 1, 1])
    """
    graph = RicciGraph(edge_index, edge_length, edge_weight, num_nodes)
    label = graph.node_components(graph.length <= _best_threshold(graph))
    return _numbered(label).to(graph.device)


def _numbered(label: Tensor) -> Tensor:
    """The labels from 0, in the order of each one's first node."""
    nodes = torch.arange(len(label), device="cpu")
    first = nodes.scatter_reduce(0, label, nodes, "amin").index_select(0, label)
    return (first == nodes).cumsum(0).index_select(0, first) - 1


def _best_threshold(graph: RicciGraph) -> float:
    """Join the groups at the ends of ever longer edges, keeping count of the modularity gained."""
    from scipy.cluster.hierarchy import DisjointSet

    ends, share = graph.ends.T.tolist(), (graph.weight / graph.weight.sum()).tolist()
    # For each group, the share of all weight that joins it to each other group.
    links: list[dict[int, float]] = [{} for _ in range(graph.n)]
    for (a, b), weight in zip(ends, share, strict=True):
        links[a][b] = links[b][a] = weight
    volume, groups = [sum(own.values()) for own in links], DisjointSet(range(graph.n))
    gain = best_gain = best_threshold = 0.0
    by_length = sorted(zip(graph.length.tolist(), ends, strict=True))
    for length, tied in itertools.groupby(by_length, lambda edge: edge[0]):
        for _, (a, b) in tied:
            a, b = groups[a], groups[b]
            if not groups.merge(a, b):
                continue
            kept, gone = (a, b) if groups[a] == a else (b, a)
            gain += links[kept].pop(gone) - volume[kept] * volume[gone] / 2
            volume[kept] += volume[gone]
            del links[gone][kept]
            for other, weight in links[gone].items():
                del links[other][gone]
                links[other][kept] = links[kept][other] = links[kept].get(other, 0) + weight
            links[gone].clear()
        if gain > best_gain:
            best_gain, best_threshold = gain, length
    return best_threshold


def group_lengths(edge_index: Tensor, edge_length: Tensor, group: Tensor) -> GroupLengths:
    """The mean length inside each group of nodes, against that of the edges leaving it.

    ``group`` ``(n,)`` holds integers. Nodes with a negative one are in no known group, and their
    edges are left out.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> group_lengths(path, torch.tensor([1.0, 5.0, 2.0]), torch.tensor([7, 7, 9, 9]))[:3]
    (tensor([7, 9]), tensor([1., 2.]), tensor([5., 5.]))
    """
    if not isinstance(group, Tensor) or not checks.is_integer(group) or group.dim() != 1:
        raise TypeError("group must be a vector with one integer for each node")
    graph = RicciGraph(edge_index, edge_length, num_nodes=len(group))
    names, index = group.cpu().unique(return_inverse=True)
    unknown_count = int((names < 0).sum())  # The names are sorted, so these come first.
    first, second = index.take(graph.ends).unbind()
    is_known = torch.minimum(first, second) >= unknown_count
    is_inside, length = first == second, graph.length.detach()

    def mean_and_count(counts: Tensor, owners: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Over the edges that count, each of which belongs to one group from each of `owners`."""
        total, count = length.new_zeros(len(names)), index.new_zeros(len(names))
        lengths, ones = length * counts, counts.long()
        for owner in owners:
            total.scatter_add_(0, owner, lengths)
            count.scatter_add_(0, owner, ones)
        total, count = total[unknown_count:], count[unknown_count:]
        return graph.returned(total / count), count.to(graph.device)

    inside, edges_inside = mean_and_count(is_known & is_inside, [first])
    leaving, edges_leaving = mean_and_count(is_known & ~is_inside, [first, second])
    return GroupLengths(
        names[unknown_count:].to(graph.device), inside, leaving, edges_inside, edges_leaving
    )
