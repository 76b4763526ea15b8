"""The transport engine in plain SciPy: Dijkstra's search, and one linear programme an edge."""

from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from rcf_torch._runtime import progress
from rcf_torch.ricci.transport_types import Array, LengthGraph, Routes, Solution

_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def _adjacency(graph: LengthGraph) -> tuple[Any, Any]:
    """The lengths as a matrix, and with the same pattern each edge's number plus one."""
    n, ends, length = graph
    both = tuple(np.concatenate([ends, ends[::-1]], 1))
    numbers = scipy.sparse.csr_array((np.tile(np.arange(1, len(length) + 1), 2), both), (n, n))
    pattern = numbers.indices, numbers.indptr
    return scipy.sparse.csr_array((length[numbers.data - 1], *pattern), (n, n)), numbers


def _least_cost(costs: Array, supply: Array, demand: Array) -> tuple[Array, Array]:
    """An optimal plan, and the potentials of its rows and columns."""
    rows, columns = costs.shape
    sums = scipy.sparse.vstack(
        [
            scipy.sparse.kron(scipy.sparse.eye(rows), np.ones((1, columns))),
            scipy.sparse.kron(np.ones((1, rows)), scipy.sparse.eye(columns)),
        ]
    )
    masses, scale = np.concatenate([supply, demand]), costs.max()
    found = scipy.optimize.linprog(
        costs.ravel() / scale, A_eq=sums, b_eq=masses, method="highs-ds", options=_TIGHT
    )
    if not found.success:
        raise RuntimeError(f"SciPy could not solve a transport problem: {found.message}")
    return found.x.reshape(rows, columns), found.eqlin.marginals * scale


def wasserstein(
    graph: LengthGraph,
    weight: Array,
    alpha: float,
    chosen: Array,
    rank: int,
    world_size: int,
    out: Solution,
) -> None:
    lengths, numbers = _adjacency(graph)
    certificate = out.certificate

    def measure(centre: int) -> tuple[Array, Array, Array]:
        """Its nodes, the edge to each of them, and their masses. The centre comes first."""
        row = slice(numbers.indptr[centre], numbers.indptr[centre + 1])
        via = numbers.data[row] - 1
        spread = (1 - alpha) * weight[via] / weight[via].sum()
        return np.r_[centre, numbers.indices[row]], np.r_[-1, via], np.r_[alpha, spread]

    for problem in range(rank, len(chosen), world_size):
        x, y = graph.ends[:, chosen[problem]]
        (sources, via_x, supply), (targets, via_y, demand) = measure(x), measure(y)
        # Three of these edges join any source to any target; the excess allows for rounding.
        farthest = 3.001 * graph.length[np.r_[via_x[1:], via_y[1:]]].max()
        costs = dijkstra(lengths, indices=sources, limit=farthest)[:, targets]
        plan, potential = _least_cost(costs, supply, demand)
        out.distance[problem], out.cost[problem] = costs[0, 0], (plan * costs).sum()
        if len(certificate.starts):
            first = certificate.starts[problem]
            nodes = slice(first, first + len(potential))
            certificate.centre[nodes] = np.repeat([x, y], costs.shape)
            certificate.via[nodes] = np.r_[via_x, via_y]
            certificate.potential[nodes] = potential
            rows, columns = plan.nonzero()
            moves = slice(first, first + len(rows))
            certificate.source[moves], certificate.target[moves] = sources[rows], targets[columns]
            certificate.moved[moves] = plan[rows, columns]
        progress.report(problem / len(chosen))


def route(graph: LengthGraph, source: Array, target: Array, load: Array, out: Routes) -> None:
    lengths, numbers = _adjacency(graph)
    order = source.argsort(kind="stable")
    origins, firsts = np.unique(source[order], return_index=True)
    for origin, pairs in zip(origins, np.split(order, firsts[1:]), strict=False):
        distance, previous = dijkstra(lengths, indices=origin, return_predecessors=True)
        out.distance[pairs] = distance[target[pairs]]
        # All the loads go back from their targets together, one edge at a time.
        node, carried = target[pairs], load[pairs]
        while (has_further := previous[node] >= 0).any():
            node, carried = node[has_further], carried[has_further]
            np.add.at(out.traffic, numbers[previous[node], node] - 1, carried)
            node = previous[node]
