"""The transport engine in plain SciPy: Dijkstra's search, and one linear programme an edge."""

from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from rcf_torch._runtime import progress

Array = np.ndarray

_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def _adjacency(n: int, ends: Array, length: Array) -> tuple[Any, Any]:
    """The lengths as a matrix, and with the same pattern each edge's number plus one."""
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
    n: int,
    ends: Array,
    length: Array,
    weight: Array,
    alpha: float,
    chosen: Array,
    part: int,
    parts: int,
    distance: Array,
    cost: Array,
    starts: Array,
    ids: Array,
    values: Array,
) -> None:
    lengths, numbers = _adjacency(n, ends, length)

    def measure(x: int) -> tuple[Array, Array, Array]:
        own = slice(*numbers.indptr[x : x + 2])
        via = numbers.data[own] - 1
        spread = (1 - alpha) * weight[via] / weight[via].sum()
        return np.r_[x, numbers.indices[own]], np.r_[-1, via], np.r_[alpha, spread]

    for index in range(part, len(chosen), parts):
        x, y = ends[:, chosen[index]]
        (sources, via_x, supply), (targets, via_y, demand) = measure(x), measure(y)
        farthest = 3.001 * length[np.r_[via_x[1:], via_y[1:]]].max()
        costs = dijkstra(lengths, indices=sources, limit=farthest)[:, targets]
        plan, potential = _least_cost(costs, supply, demand)
        distance[index], cost[index] = costs[0, 0], (plan * costs).sum()
        if len(starts):
            (i, j), first = plan.nonzero(), starts[index]
            nodes, moves = slice(first, first + len(potential)), slice(first, first + len(i))
            ids[:2, nodes] = np.repeat([x, y], costs.shape), np.r_[via_x, via_y]
            ids[2:, moves] = sources[i], targets[j]
            values[0, moves], values[1, nodes] = plan[i, j], potential
        progress.report(index / len(chosen))


def route(
    n: int,
    ends: Array,
    length: Array,
    source: Array,
    target: Array,
    load: Array,
    distance: Array,
    traffic: Array,
) -> None:
    lengths, numbers = _adjacency(n, ends, length)
    order = source.argsort(kind="stable")
    origins, firsts = np.unique(source[order], return_index=True)
    for origin, trips in zip(origins, np.split(order, firsts[1:]), strict=False):
        reached, previous = dijkstra(lengths, indices=origin, return_predecessors=True)
        at, carried = target[trips], load[trips]
        distance[trips] = reached[at]
        while (on_the_way := previous[at] >= 0).any():
            at, carried = at[on_the_way], carried[on_the_way]
            np.add.at(traffic, numbers[previous[at], at] - 1, carried)
            at = previous[at]
