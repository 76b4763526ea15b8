"""Ricci flow, and DGSL-OCF."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime import ranks
from rcf_torch._runtime.native import Backend, is_chosen_on_cpu
from rcf_torch._runtime.progress import shown
from rcf_torch.engines.points.search import Method
from rcf_torch.graph import checks
from rcf_torch.knn import Metric, knn_graph
from rcf_torch.ricci import transport
from rcf_torch.ricci.curvature import check_alpha, curvature_of
from rcf_torch.ricci.graph import RicciGraph

_SHORTEST = 1e-12  # of the mean length; below it, curvature is rounding noise
_COLLAPSED = 1e-6  # of the mean length


class RicciHistory(NamedTuple):
    """The curvature before each step and after the last: ``(steps + 1,)`` each."""

    mean: Tensor
    weighted_mean: Tensor  # by length
    deviation: Tensor  # by length, in the component where it is largest


class RicciFlow(NamedTuple):
    length: Tensor  # (E,), with mean 1 in each component
    curvature: Tensor  # (E,), Lin-Lu-Yau, of those lengths
    collapsed: Tensor  # (E,), whether shorter than 1e-6
    history: RicciHistory
    converged: bool


@torch.no_grad()
def ricci_flow(
    edge_index: Tensor,
    edge_length: Tensor | None = None,
    *,
    edge_weight: Tensor | None = None,
    max_iter: int = 100,
    tol: float = 1e-2,
    across_ranks: bool = False,
    backend: Backend = "auto",
    progress: bool = False,
) -> RicciFlow:
    """Change the lengths until the Lin-Lu-Yau curvature is uniform ("Ironing the Graphs", Eq. 11).

    Each step is ``d ← d (1 - κ / 2)``, after which each component is rescaled to mean length 1.
    Edges inside dense groups shrink and edges between groups grow. Some shrink to nothing and keep
    a curvature of their own, so the flow has converged when the *length-weighted* standard
    deviation of κ is below ``tol`` in every component. No edge is ever removed.

    Args:
        edge_length: The starting lengths. Pass an earlier result's to continue it.
        max_iter: The most steps; ``tol=0`` takes them all.
        across_ranks: Share each step's edges among the ranks of ``torch.distributed``, which must
            all make this call with the same graph. Each gets the whole result.

    The other arguments are those of `lly_curvature`, which is also the cost of a step. Results are
    float64 (float32 on MPS), since lengths come to span many decades, and are not differentiable.

    >>> square_with_diagonal = torch.tensor([[0, 1, 2, 3, 0], [1, 2, 3, 0, 2]])
    >>> ricci_flow(square_with_diagonal).converged
    True
    """
    checks.count("max_iter", max_iter)
    checks.finite("tol", tol, least=0)
    graph = RicciGraph(edge_index, edge_length, edge_weight)
    component, all_edges = graph.edge_components(), graph.edge_ids().numpy()
    rank, world_size = ranks.position() if across_ranks else (0, 1)
    is_native = is_chosen_on_cpu(backend)

    def component_sum(values: Tensor) -> Tensor:
        """For each edge, the sum over its component."""
        return component.bincount(values).index_select(0, component).double()

    def distance_and_cost(length: Tensor) -> tuple[Tensor, Tensor]:
        solution = transport.wasserstein(
            graph.for_transport(length),
            graph.weight.numpy(),
            alpha=0.5,
            chosen=all_edges,
            is_native=is_native,
            rank=rank,
            world_size=world_size,
        )
        distance, cost = solution.distance, solution.cost
        if across_ranks:  # Each rank has zeros for the edges of the others.
            distance, cost = np.sum(ranks.gather_objects((distance, cost)), 0)
        return torch.from_numpy(distance), torch.from_numpy(cost)

    edge_count = component_sum(torch.ones_like(graph.length))
    length, history = graph.length, []
    with shown(progress, "Ricci flow", max_iter + 1):
        while True:
            # A lone edge has W = 0, and keeps length 1.
            length = (length * edge_count / component_sum(length)).nan_to_num(1)
            length = length.clamp(min=_SHORTEST)
            distance, cost = distance_and_cost(length)
            curvature = 2 * (1 - cost / distance)
            mean = component_sum(length * curvature) / edge_count
            variance = component_sum(length * (curvature - mean).square()) / edge_count
            deviation = float(variance.max().sqrt()) if len(length) else 0.0
            history.append([float(curvature.mean()), float(mean.mean()), deviation])
            if deviation < tol or len(history) > max_iter:
                break
            length = cost  # W = d (1 - κ / 2), so this is the step.

    return RicciFlow(
        length=graph.returned_in_full(graph.per_entry(length, graph.entry_length)),
        curvature=graph.returned_in_full(graph.per_entry(curvature)),
        collapsed=graph.per_entry(length < _COLLAPSED).to(graph.device),
        history=RicciHistory(*length.new_tensor(history).T),
        converged=deviation < tol,
    )


def dgsl_ocf(
    x: Tensor,
    k: int = 10,
    *,
    n_iter: int = 1,
    eta: float = 0.2,
    alpha: float = 0.5,
    batch: Tensor | None = None,
    metric: Metric = "euclidean",
    bandwidth: float | Literal["local"] = "local",
    method: Method = "auto",
    backend: Backend = "auto",
    progress: bool = False,
) -> tuple[Tensor, Tensor]:
    """`dgsl_rcf` with Ollivier curvature for resistance curvature: the RCF paper's baseline.

    The lengths ``d = 1 / w`` of `knn_graph` take ``n_iter`` steps ``d ← d (1 - η κ_α)``, and each
    component's weights are divided by the largest. ``eta`` is at most 1, so no length turns
    negative. Differentiable once in ``x``; a step costs one `ollivier_curvature`.

    >>> edge_index, edge_weight = dgsl_ocf(torch.randn(100, 3), k=5)
    >>> edge_weight.max()
    tensor(1.)
    """
    check_ollivier_flow(n_iter, eta, alpha)
    edge_index, weight = knn_graph(
        x, k, batch=batch, metric=metric, bandwidth=bandwidth, method=method
    )
    with shown(progress, "Ollivier flow", n_iter):
        return edge_index, ollivier_flow(edge_index, weight, n_iter, eta, alpha, backend)


def check_ollivier_flow(n_iter: int, eta: float, alpha: float) -> None:
    checks.count("n_iter", n_iter)
    checks.finite("eta", eta, least=0)
    if eta > 1:
        raise ValueError(f"eta must be at most 1, or a length could turn negative; it is {eta}")
    check_alpha(alpha)


def ollivier_flow(
    edge_index: Tensor,
    weight: Tensor,
    n_iter: int,
    eta: float,
    alpha: float,
    backend: Backend = "auto",
) -> Tensor:
    """The flow of `dgsl_ocf`, for checked options. Self-loops come back as nearly 0."""
    graph = RicciGraph(edge_index.cpu(), 1 / weight.cpu().double())
    length, all_edges = graph.length, graph.edge_ids()
    for _ in range(n_iter):
        curvature = curvature_of(graph, length, alpha, all_edges, backend)
        length = length * (1 - eta * curvature).clamp(min=_COLLAPSED)
    component = graph.edge_components()
    shortest = length.new_zeros(graph.n).scatter_reduce(
        0, component, length, "amin", include_self=False
    )
    flowed = graph.per_entry(shortest[component] / length).to(weight.dtype)
    return flowed.clamp(min=torch.finfo(weight.dtype).tiny).to(weight.device)
