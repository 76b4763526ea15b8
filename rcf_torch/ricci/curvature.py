"""Ollivier and Lin-Lu-Yau curvature."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime.native import Backend, is_chosen_on_cpu
from rcf_torch._runtime.progress import shown
from rcf_torch.graph import checks
from rcf_torch.ricci import transport
from rcf_torch.ricci.edges import Edges


def ollivier_curvature(
    edge_index: Tensor,
    edge_length: Tensor | None = None,
    *,
    edge_weight: Tensor | None = None,
    alpha: float = 0.5,
    edges: Tensor | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """The exact Ollivier-Ricci curvature of edges.

    ``κ(x, y) = 1 - W(μ_x, μ_y) / d(x, y)``. The measure ``μ_x`` keeps ``alpha`` at x and spreads
    the rest over its neighbours by weight, ``d`` is the shortest-path distance in the whole graph,
    and ``W`` the 1-Wasserstein distance.

    Args:
        edge_index: ``(2, E)``, with each edge once or in both directions.
        edge_length: ``(E,)`` positive lengths, which set the distances; 1 by default.
        edge_weight: ``(E,)`` weights, which set the walk; 1 by default, and 0 is no edge.
        alpha: The walk's laziness, from 0 to 1.
        edges: Positions in ``edge_index``, or a mask of them, to compute instead of all.
        backend: ``"native"`` insists on the kernels, and ``"torch"`` on their SciPy twin.
        progress: Show a bar on standard error.

    Returns:
        One value per entry, or per chosen one; 0 for self-loops. It is computed in float64 on the
        CPU, and returned on the input's device and in its type.

    Differentiable once in the lengths and the weights; where optimal plans or shortest paths tie,
    the gradient follows one of them. An edge costs about the product of its ends' degrees.

    >>> triangle = torch.tensor([[0, 1, 2], [1, 2, 0]])
    >>> ollivier_curvature(triangle)
    tensor([0.7500, 0.7500, 0.7500])
    """
    check_alpha(alpha)
    graph = Edges(edge_index, edge_length, edge_weight)
    positions = _positions(edges, edge_index.shape[1])
    chosen = graph.edge_ids()
    if edges is not None:
        chosen = graph.per_entry(chosen + 1)[positions].unique() - 1
        chosen = chosen[chosen >= 0]
    with shown(progress, "Ricci curvature"):
        found = curvature_of(graph, graph.length, alpha, chosen, backend)
    if edges is not None:
        found = torch.zeros_like(graph.length).index_put((chosen,), found)
    return graph.returned(graph.per_entry(found)[positions])


def lly_curvature(
    edge_index: Tensor,
    edge_length: Tensor | None = None,
    *,
    edge_weight: Tensor | None = None,
    edges: Tensor | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """The exact Lin-Lu-Yau curvature of edges.

    The limit of ``κ_α / (1 - α)`` as α → 1, which is twice `ollivier_curvature` at α = ½. All else
    is as there.

    >>> lly_curvature(torch.tensor([[0, 1, 2], [1, 2, 3]]))
    tensor([1., 0., 1.])
    """
    return 2 * ollivier_curvature(
        edge_index,
        edge_length,
        edge_weight=edge_weight,
        edges=edges,
        backend=backend,
        progress=progress,
    )


def check_alpha(alpha: float) -> None:
    checks.finite("alpha", alpha, least=0)
    if alpha > 1:
        raise ValueError(f"alpha must be at most 1, not {alpha}")


def curvature_of(
    graph: Edges, length: Tensor, alpha: float, chosen: Tensor, backend: Backend
) -> Tensor:
    """The Ollivier curvature of the chosen edges of a simple graph, under these lengths."""
    certify = torch.is_grad_enabled() and (length.requires_grad or graph.weight.requires_grad)
    options = graph, float(alpha), chosen.numpy(), is_chosen_on_cpu(backend), certify
    distance, cost = _Wasserstein.apply(length, graph.weight, *options)
    return 1 - cost / distance


def _positions(edges: Tensor | None, count: int) -> Tensor | slice:
    if edges is None:
        return slice(None)
    if not isinstance(edges, Tensor) or edges.is_floating_point() or edges.dim() != 1:
        raise TypeError("edges must be a vector of positions in edge_index, or a boolean mask")
    try:
        return torch.arange(count, device="cpu")[edges.cpu()]
    except IndexError as error:
        raise ValueError(
            f"edges does not fit the {count} entries of edge_index: {error}"
        ) from error


class _Wasserstein(torch.autograd.Function):
    """At the optimum, W is linear in the lengths along the plan's routes, and in the masses."""

    @staticmethod
    def forward(ctx: Any, length: Tensor, weight: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
        graph, ctx.alpha, ctx.chosen, ctx.is_native, certify = options
        ctx.metric, ctx.weight = graph.metric(length), weight.detach().numpy()
        distance, cost, ctx.certificate = transport.wasserstein(
            ctx.metric, ctx.weight, ctx.alpha, ctx.chosen, ctx.is_native, certify
        )
        return torch.from_numpy(distance), torch.from_numpy(cost)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_distance: Tensor, by_cost: Tensor) -> tuple[Tensor | None, ...]:
        metric, plan = ctx.metric, ctx.certificate
        incoming = by_cost.numpy()[plan.problem]
        by_length = by_weight = None
        if ctx.needs_input_grad[0]:
            source, target = np.c_[metric.ends[:, ctx.chosen], [plan.source, plan.target]]
            load = np.r_[by_distance.numpy(), incoming * plan.moved]
            by_length = torch.from_numpy(
                transport.route(metric, source, target, load, ctx.is_native)[1]
            )
        if ctx.needs_input_grad[1]:
            spread = plan.via >= 0
            centre, via = plan.centre[spread], plan.via[spread]
            degree = np.bincount(metric.ends.ravel(), np.tile(ctx.weight, 2), metric.n)
            direct = (1 - ctx.alpha) * (incoming * plan.potential)[spread] / degree[centre]
            by_degree = np.bincount(centre, direct * ctx.weight[via] / degree[centre], metric.n)
            gradient = np.bincount(via, direct, len(ctx.weight)) - by_degree[metric.ends].sum(0)
            by_weight = torch.from_numpy(gradient)
        return by_length, by_weight, None, None, None, None, None
