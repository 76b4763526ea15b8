"""Ollivier and Lin-Lu-Yau curvature."""

import torch
from torch import Tensor

from rcf_torch._runtime.native import Backend, is_chosen_on_cpu
from rcf_torch._runtime.progress import shown
from rcf_torch.graph import checks
from rcf_torch.ricci.costs import transport_costs
from rcf_torch.ricci.graph import RicciGraph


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
    graph = RicciGraph(edge_index, edge_length, edge_weight)
    if edges is None:
        with shown(progress, "Ricci curvature"):
            curvature = curvature_of(graph, graph.length, alpha, graph.edge_ids(), backend)
        return graph.returned(graph.per_entry(curvature))

    positions = _positions(edges, edge_index.shape[1])
    edge_of_entry = graph.per_entry(graph.edge_ids() + 1) - 1  # -1 for entries that are no edge
    chosen = edge_of_entry[positions].unique()
    chosen = chosen[chosen >= 0]
    with shown(progress, "Ricci curvature"):
        of_chosen = curvature_of(graph, graph.length, alpha, chosen, backend)
    curvature = torch.zeros_like(graph.length).index_put((chosen,), of_chosen)
    return graph.returned(graph.per_entry(curvature)[positions])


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
    graph: RicciGraph, length: Tensor, alpha: float, chosen: Tensor, backend: Backend
) -> Tensor:
    """The Ollivier curvature of the chosen edges of a simple graph, under these lengths."""
    distance, cost = transport_costs(graph, length, float(alpha), chosen, is_chosen_on_cpu(backend))
    return 1 - cost / distance


def _positions(edges: Tensor, count: int) -> Tensor:
    if not isinstance(edges, Tensor) or edges.is_floating_point() or edges.dim() != 1:
        raise TypeError("edges must be a vector of positions in edge_index, or a boolean mask")
    try:
        return torch.arange(count, device="cpu")[edges.cpu()]
    except IndexError as error:
        raise ValueError(
            f"edges does not fit the {count} entries of edge_index: {error}"
        ) from error
