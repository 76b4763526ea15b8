"""The transport engine and its SciPy twin: exact Wasserstein distances across edges, and routes.

Both work on NumPy arrays, for a simple undirected graph with positive lengths and weights.
"""

from typing import NamedTuple

import numpy as np
import torch

from rcf_torch._runtime import memory, native, progress

Array = np.ndarray


class Metric(NamedTuple):
    n: int
    ends: Array  # (2, U)
    length: Array  # (U,)


class Certificate(NamedTuple):
    """For each chosen edge, an entry per node of its measures: an optimal plan and its duals."""

    problem: Array  # the chosen edge
    centre: Array  # the end whose measure holds the node
    via: Array  # the edge from there to the node; -1 for the end itself
    source: Array  # These three are a move of the plan, and say nothing of the node.
    target: Array
    moved: Array
    potential: Array


class Solution(NamedTuple):
    distance: Array  # between the ends of each chosen edge
    cost: Array  # the Wasserstein distance between their measures
    certificate: Certificate


def wasserstein(
    graph: Metric,
    weight: Array,
    alpha: float,
    chosen: Array,
    is_native: bool,
    certify: bool = False,
    share: tuple[int, int] = (0, 1),
) -> Solution:
    """`share` is (part, parts): the edges of the other parts are left at 0."""
    degree = np.bincount(graph.ends.ravel(), minlength=graph.n)
    counts = degree[graph.ends[:, chosen]].sum(0) + 2 if certify else np.zeros(0, np.int64)
    memory.check(100.0 * counts.sum(), "the transport plans for a gradient")
    starts = counts.cumsum() - counts
    ids, values = np.zeros((4, counts.sum()), np.int64), np.zeros((2, counts.sum()))
    distance, cost = np.zeros(len(chosen)), np.zeros(len(chosen))
    outputs = distance, cost, starts, ids, values
    if is_native:
        _check_largest_problem(graph, degree, chosen)
        threads = torch.get_num_threads()
        native.cpu.wasserstein(
            *graph, weight, alpha, chosen, *share, *outputs, threads, progress.report
        )
    else:
        from rcf_torch.ricci import transport_twin

        transport_twin.wasserstein(*graph, weight, alpha, chosen, *share, *outputs)
    progress.finish_call()
    problem = np.arange(len(counts)).repeat(counts)
    return Solution(distance, cost, Certificate(problem, *ids, *values))


def _check_largest_problem(graph: Metric, degree: Array, chosen: Array) -> None:
    if degree.max(initial=0) > 2000:
        inner = graph.ends[:, degree[graph.ends].min(0) > 1]  # Leaves are folded into their hubs.
        size = np.bincount(inner.ravel(), minlength=graph.n) + 1.0
        largest = size[graph.ends[:, chosen]].prod(0).max(initial=0)
        memory.check(24 * largest, "the transport problem between the two largest adjacent hubs")


def route(
    graph: Metric, source: Array, target: Array, load: Array, is_native: bool
) -> tuple[Array, Array]:
    """Each pair's distance, and each edge's total load if all pairs take a shortest path."""
    distance, traffic = np.zeros(len(load)), np.zeros(len(graph.length))
    trips = np.ascontiguousarray(source), np.ascontiguousarray(target), np.ascontiguousarray(load)
    if is_native:
        native.cpu.route(
            *graph, *trips, distance, traffic, torch.get_num_threads(), progress.report
        )
    else:
        from rcf_torch.ricci import transport_twin

        transport_twin.route(*graph, *trips, distance, traffic)
    return distance, traffic
