"""Graphs built from points: k nearest neighbours, and DGSL-RCF."""

import typing
from typing import Literal

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.progress import shown
from rcf_torch.edge_coherence import LEAK, CoherenceMethod
from rcf_torch.engines.components import divided_by_largest
from rcf_torch.engines.points import affinity, knn_edges
from rcf_torch.engines.points.distances import on_sphere, squared_distances
from rcf_torch.engines.points.local_bandwidth import gaussian
from rcf_torch.engines.points.search import Method
from rcf_torch.flow import FlowSettings, flowed
from rcf_torch.flow_rules import Rule
from rcf_torch.graph import checks, read

Metric = Literal["euclidean", "cosine"]
_METHODS = typing.get_args(Method)
_LARGEST_FLOAT32, _LARGEST_FLOAT64 = torch.finfo(torch.float32).max, torch.finfo(torch.float64).max


def knn_graph(
    x: Tensor,
    k: int,
    *,
    batch: Tensor | None = None,
    metric: Metric = "euclidean",
    bandwidth: float | Literal["local"] = "local",
    method: Method = "auto",
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """The k-nearest-neighbour graph of some points, with Gaussian weights.

    ``w_ij = exp(-‖x_i - x_j‖² / t_ij)``, at least ``exp(-30)``, if either end chose the other.

    Args:
        x: ``(n, d)`` points.
        k: Neighbours per point; fewer where there are no more. Copies of a point fill at most half
            of its k places, so that they stay attached to the rest. Ties are broken by the
            coordinates: the order of the rows decides only which of several copies gets an edge.
        batch: ``(n,)`` integers; only points with the same one become neighbours.
        metric: ``"cosine"`` first scales each point to length 1; zeros are orthogonal to the rest.
        bandwidth: ``"local"`` is ``t_ij = σ_i σ_j``, with ``σ_i`` the root mean square distance
            from i to its neighbours. A number is one ``t`` for all.
        method: ``"auto"`` picks the faster of ``"tree"`` and ``"brute"``, which are both exact.
            ``"faiss"`` is exact up to float32 rounding, and ``"faiss-approximate"`` is not.
        backend: As in `effective_resistance`.

    Returns:
        ``edge_index`` ``(2, E)``, sorted and with both directions, and ``edge_weight`` ``(E,)``.

    The weights are differentiable in ``x``; the choice of neighbours is not. Memory grows as
    ``n (k + d)``. Non-finite points raise ``ValueError``, or give NaN weights when compiled. ``E``
    depends on the values, so this cannot be mapped with vmap.

    >>> knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), k=1)[0]
    tensor([[0, 1, 1, 2],
            [1, 0, 2, 1]])
    """
    edges, weight = _knn_graph(x, k, batch, metric, bandwidth, method, backend)
    return _both_ways(edges, weight if weight.dtype == x.dtype else _positive_as(weight, x.dtype))


def dgsl_rcf(
    x: Tensor,
    k: int = 10,
    *,
    n_iter: int | None = None,
    eta: float | None = None,
    rule: Rule = "stable",
    leak: float = LEAK,
    flow_method: CoherenceMethod = "exact",
    batch: Tensor | None = None,
    metric: Metric = "euclidean",
    bandwidth: float | Literal["local"] = "local",
    method: Method = "auto",
    backend: Backend = "auto",
    progress: bool = False,
) -> tuple[Tensor, Tensor]:
    """Algorithm 1 of the RCF paper: a kNN graph refined by resistance curvature flow.

    `knn_graph`, then `resistance_flow`, then each component is divided by its largest weight. The
    arguments, results, gradients and failures are those of the two functions; ``flow_method`` is
    the flow's ``method``.

    >>> edge_index, edge_weight = dgsl_rcf(torch.randn(100, 8), k=10)
    >>> edge_weight.max()
    tensor(1.)
    """
    settings = FlowSettings.checked(rule, n_iter, eta, leak=leak, method=flow_method)
    edges, weight = _knn_graph(x, k, batch, metric, bandwidth, method, backend)
    with shown(progress, "Resistance flow", settings.n_iter):
        graph = read(edges.ends, weight, x.shape[0], backend, need=settings.need)
        weight = graph.per_entry(divided_by_largest(graph.engine, flowed(graph, settings)))
    return _both_ways(edges, _positive_as(weight, x.dtype))


def _knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None,
    metric: Metric,
    bandwidth: float | str,
    method: Method,
    backend: Backend,
) -> tuple[knn_edges.NeighbourGraph, Tensor]:
    """With one weight for each undirected edge."""
    _check(x, k, batch, metric, bandwidth, method)
    x = precision.at_least_float32(x)
    is_native = native.is_chosen(backend, x) if x.is_cpu else native.is_chosen_on_cpu(backend)
    points = on_sphere(x) if metric == "cosine" else x
    edges = knn_edges.find(points, int(k), batch, method, is_native)
    distance = squared_distances(points, edges.ends, is_native)
    if isinstance(bandwidth, str):
        weight = affinity.local_weights(
            distance, edges.ends, edges.votes, edges.variance, is_native
        )
    else:
        weight = gaussian(distance / bandwidth)
    if native.can_read(x):
        return edges, weight
    return edges, checks.nan_unless((x.abs() <= _largest_coordinate(x)).all(), weight)


def _largest_coordinate(x: Tensor) -> float:
    """Up to this, sums of squared distances stay finite."""
    largest = _LARGEST_FLOAT64 if x.dtype == torch.float64 else _LARGEST_FLOAT32
    return (largest / max(1, x.numel())) ** 0.5 / 4


def _positive_as(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """No chosen edge may vanish, as one could in a narrower type or after the flow."""
    return weight.to(dtype).clamp(min=torch.finfo(dtype).tiny)


def _both_ways(edges: knn_edges.NeighbourGraph, weight: Tensor) -> tuple[Tensor, Tensor]:
    return edges.edge_index, weight.index_select(0, edges.edge_of)


def _check(
    x: Tensor, k: int, batch: Tensor | None, metric: Metric, bandwidth: float | str, method: Method
) -> None:
    checks.points("x", x)
    checks.count("k", k, least=1)
    if metric not in ("euclidean", "cosine"):
        raise ValueError(f"metric must be 'euclidean' or 'cosine', not {metric!r}")
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}, not {method!r}")
    if bandwidth != "local" and (isinstance(bandwidth, str) or not bandwidth > 0):
        raise ValueError(f"bandwidth must be 'local' or a positive number, not {bandwidth!r}")
    if batch is not None and (batch.shape != x.shape[:1] or not checks.is_integer(batch)):
        raise ValueError(
            f"batch must be {x.shape[0]} integers, not {batch.dtype} of shape {tuple(batch.shape)}"
        )
    if native.can_read(x) and x.numel():
        limit, (lowest, highest) = _largest_coordinate(x), x.detach().aminmax()
        if not (-limit <= float(lowest) and float(highest) <= limit):
            place = checks.first_where(~(precision.at_least_float32(x).abs() <= limit))
            value = float(x.detach()[tuple(place)])
            raise ValueError(f"x{place} is {value:g}, but must be finite and within ±{limit:.0e}")
