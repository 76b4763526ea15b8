"""The transport engine and its SciPy twin: exact Wasserstein distances across edges, and routes.

Both work on NumPy arrays, for a simple undirected graph with positive lengths and weights.
"""

import numpy as np
import torch

from rcf_torch._runtime import memory, native, progress
from rcf_torch.ricci.transport_types import Array, Certificate, LengthGraph, Routes, Solution

_BYTES_PER_PLAN_ENTRY = 100.0
_BYTES_PER_COST = 24  # one entry of a transport problem's cost matrix
_HUB_DEGREE = 2000  # Up to this degree, any one transport problem fits in memory.


def wasserstein(
    graph: LengthGraph,
    weight: Array,
    alpha: float,
    chosen: Array,
    is_native: bool,
    *,
    certify: bool = False,
    rank: int = 0,
    world_size: int = 1,
) -> Solution:
    """Solve the transport problem across each of the `chosen` (C,) edges.

    A node's measure keeps `alpha`, and spreads the rest over its edges by `weight` (U,). If several
    processes share the work, each leaves the results of the others at 0.
    """
    degree = np.bincount(graph.ends.ravel(), minlength=graph.n)
    sizes = degree[graph.ends[:, chosen]].sum(0) + 2 if certify else np.zeros(0, np.int64)
    entry_count = int(sizes.sum())
    memory.check(_BYTES_PER_PLAN_ENTRY * entry_count, "the transport plans for a gradient")
    # The kernel takes the certificate as two blocks, with their rows in this order.
    ids, values = np.zeros((4, entry_count), np.int64), np.zeros((2, entry_count))
    certificate = Certificate(
        starts=sizes.cumsum() - sizes,
        problem=np.arange(len(sizes)).repeat(sizes),
        centre=ids[0],
        via=ids[1],
        source=ids[2],
        target=ids[3],
        moved=values[0],
        potential=values[1],
    )
    solution = Solution(np.zeros(len(chosen)), np.zeros(len(chosen)), certificate)
    if is_native:
        _check_largest_problem(graph, degree, chosen)
        native.cpu.wasserstein(
            graph.n,
            graph.ends,
            graph.length,
            weight,
            alpha,
            chosen,
            rank,
            world_size,
            solution.distance,
            solution.cost,
            certificate.starts,
            ids,
            values,
            torch.get_num_threads(),
            progress.report,
        )
    else:
        from rcf_torch.ricci import transport_twin  # SciPy is slow to import.

        transport_twin.wasserstein(graph, weight, alpha, chosen, rank, world_size, out=solution)
    progress.finish_call()
    return solution


def _check_largest_problem(graph: LengthGraph, degree: Array, chosen: Array) -> None:
    if degree.max(initial=0) > _HUB_DEGREE:
        inner = graph.ends[:, degree[graph.ends].min(0) > 1]  # Leaves are folded into their hubs.
        support_size = np.bincount(inner.ravel(), minlength=graph.n) + 1.0
        largest = support_size[graph.ends[:, chosen]].prod(0).max(initial=0)
        memory.check(
            _BYTES_PER_COST * largest, "the transport problem between the two largest adjacent hubs"
        )


def route(graph: LengthGraph, source: Array, target: Array, load: Array, is_native: bool) -> Routes:
    """Send each `load` (P,) from its source to its target along a shortest path."""
    routes = Routes(distance=np.zeros(len(load)), traffic=np.zeros(len(graph.length)))
    source, target, load = map(np.ascontiguousarray, (source, target, load))
    if is_native:
        native.cpu.route(
            graph.n,
            graph.ends,
            graph.length,
            source,
            target,
            load,
            routes.distance,
            routes.traffic,
            torch.get_num_threads(),
            progress.report,
        )
    else:
        from rcf_torch.ricci import transport_twin

        transport_twin.route(graph, source, target, load, out=routes)
    return routes
