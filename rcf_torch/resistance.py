"""Effective resistance, resistance curvature, and its loss."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.progress import shown
from rcf_torch.engines import curvature
from rcf_torch.engines.factor.elimination import factorise, ground_at_last_nodes
from rcf_torch.engines.factor.solve import solve
from rcf_torch.graph import Graph, Plan, checks, pair_groups, read

# Up to this much cancellation, float64 leaves a difference of potentials twelve digits.
_MOST_CANCELLATION = 1e3


class Curvature(NamedTuple):
    node: Tensor
    edge: Tensor


def effective_resistance(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    num_nodes: int | None = None,
    pairs: Tensor | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """The exact effective resistance between nodes, with weights as conductances.

    ``R_ij = (e_i - e_j)ᵀ L⁺ (e_i - e_j)``, and infinite between components.

    Args:
        graph: Weights ``(..., n, n)``, an integer ``edge_index`` ``(2, E)`` or a `Plan` of one, or
            a sparse tensor.
        edge_weight: ``(E,)``, with an ``edge_index``; 1 by default.
        num_nodes: With an ``edge_index``; by default its largest id plus one.
        pairs: ``(2, P)`` node pairs, edges or not, to return instead.
        backend: ``"native"`` insists on the kernels, and ``"torch"`` on their PyTorch twins.
        progress: Show a bar on standard error.

    Returns:
        All pairs ``(..., n, n)`` for a matrix, ``(E,)`` for an ``edge_index``, the same pattern
        for a sparse tensor, and ``(..., P)`` with ``pairs``.

    Differentiable in the weights; infinite results pass no gradient. A dense graph costs n³
    operations, a sparse one about two sparse Cholesky factorisations, and the backward pass up to
    three times as much. The time for ``pairs`` is linear in their number. Weights that are
    negative, non-finite or not symmetric raise ``ValueError``; a graph whose factor cannot fit in
    memory raises ``MemoryError``.

    >>> import torch
    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> effective_resistance(path, torch.tensor([1, 0.1, 1]), pairs=torch.tensor([[0], [2]]))
    tensor([11.])
    """
    zeros_matter = pairs is None or (isinstance(graph, Tensor) and graph.requires_grad)
    with shown(progress, "Resistance"):
        given = read(graph, edge_weight, num_nodes, backend, pairs, zeros_matter)
        engine, weight = given.engine, given.weight()
        if given.pairs is None:
            measure = engine.edge_resistance if given.has_only_edges else engine.resistance
            return given.per_entry(measure(weight))
        if (found := _between_few_sites(given, weight)) is not None:
            return given.returned(found)
        return given.per_pair(lambda engine, weight: engine.resistance(weight), weight)


def _between_few_sites(given: Graph, weight: Tensor) -> Tensor | None:
    """The resistances of pairs by one solve for each of their nodes, where that is best."""
    engine, pairs = given.engine, given.pairs
    if pairs is None or engine.kind != "sparse" or not native.can_read(weight):
        return None
    (n,) = engine.node_shape(weight)
    if not pair_groups.has_few_sites(pairs, n):
        return None
    sites, (first, second) = pairs.cpu().unique(return_inverse=True)
    weight, component = weight.double(), engine.components(weight)
    if not given.has_only_edges:  # Entries between components must get no gradient.
        weight = weight * torch.eq(*engine.at_ends(component))
    ground = ground_at_last_nodes(engine, weight, component)
    factor = factorise(engine, weight, ground, may_float=False)
    sources = weight.new_zeros(n, len(sites)).scatter_(0, sites[None], 1)
    green = solve(factor, sources).index_select(0, sites)
    own = green.diagonal()[first] + green.diagonal()[second]
    resistance = own - green[first, second] - green[second, first]
    if ((first != second) & (own > _MOST_CANCELLATION * resistance)).any():
        return None
    return resistance.masked_fill(component[sites[first]] != component[sites[second]], torch.inf)


def resistance_curvature(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Curvature:
    """Devriendt and Lambiotte's resistance curvature of the nodes and the edges.

    ``p_i = 1 - ½ Σ_j w_ij R_ij`` and ``κ_ij = 2 (p_i + p_j) / R_ij``.

    Returns:
        ``node`` ``(..., n)``, and ``edge`` in the form of the weights, with 0 off the edges.

    Both are differentiable in the weights of the edges that exist. Arguments, cost and failures
    are those of `effective_resistance`.

    >>> import torch
    >>> resistance_curvature(torch.tensor([[0, 0, 0], [1, 2, 3]])).node
    tensor([-0.5000,  0.5000,  0.5000,  0.5000])
    """
    with shown(progress, "Resistance curvature"):
        given = read(graph, edge_weight, num_nodes, backend)
        node, edge, _ = _measure(given)
    return Curvature(given.returned(node), given.per_entry(edge))


def _measure(given: Graph) -> tuple[Tensor, Tensor, Tensor]:
    return curvature.measure(given.engine, given.weight(precision.FLOAT32_SPAN_FOR_CURVATURE))


def curvature_loss(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    target: float | None = None,
    reduction: Literal["mean", "none"] = "mean",
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """How far the edge curvatures are from uniform, or from a target.

    The mean over edges of ``(κ̃ - target)²``, where ``κ̃`` is κ over its component's mean weighted
    degree, so rescaling the weights changes nothing. ``target=None`` is the component's mean κ̃.

    Returns:
        A scalar; with ``reduction="none"``, one loss per matrix of a batch. No edges give 0.

    Differentiable in the weights of the edges that exist. Other arguments, cost and failures are
    those of `effective_resistance`.

    >>> import torch
    >>> curvature_loss(torch.ones(5, 5), target=0.0)
    tensor(0.2500)
    """
    if reduction not in ("mean", "none"):
        raise ValueError(f"reduction must be 'mean' or 'none', not {reduction!r}")
    if target is not None:
        checks.finite("target", target)
        target = float(target)
    with shown(progress, "Curvature loss"):
        given = read(graph, edge_weight, num_nodes, backend)
        losses = given.returned(curvature.loss(given.engine, given.weight(), target))
    return losses if reduction == "none" or losses.dim() == 0 else losses.mean()


def resistance_and_curvature(
    edge_index: Tensor,
    edge_weight: Tensor,
    num_nodes: int,
    *,
    backend: Backend = "auto",
    progress: bool = False,
) -> tuple[Tensor, Curvature]:
    """Both from one elimination. The resistance is 0 where there is no edge."""
    with shown(progress, "Resistance curvature"):
        given = read(edge_index, edge_weight, num_nodes, backend)
        node, edge, resistance = _measure(given)
    return given.per_entry(resistance), Curvature(given.returned(node), given.per_entry(edge))
