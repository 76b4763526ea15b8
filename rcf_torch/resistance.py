"""Effective resistance, resistance curvature, its flow and its loss."""

from typing import Literal, NamedTuple

from torch import Tensor

from rcf_torch.engines import geometry
from rcf_torch.engines.native import Backend
from rcf_torch.engines.progress import shown
from rcf_torch.graph import Plan, checks, read

Rule = Literal["stable", "paper"]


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
    three times as much. Weights that are negative, non-finite or not symmetric raise
    ``ValueError``; a graph whose factor cannot fit in memory raises ``MemoryError``.

    >>> import torch
    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> effective_resistance(path, torch.tensor([1, 0.1, 1]), pairs=torch.tensor([[0], [2]]))
    tensor([11.])
    """
    zeros_matter = pairs is None or (isinstance(graph, Tensor) and graph.requires_grad)
    with shown(progress, "Resistance"):
        return read(graph, edge_weight, num_nodes, backend, pairs, zeros_matter).resistance()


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
        node, edge, _ = given.measure()
    return Curvature(given.returned(node), given.per_edge(edge))


def resistance_flow(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    n_iter: int = 1,
    eta: float = 0.2,
    rule: Rule = "stable",
    center: bool = True,
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """Strengthen the edges of high resistance curvature, and weaken those of low curvature.

    With ``x = κ - mean κ``, and all statistics taken in the edge's component, a step is

    - ``rule="stable"``: ``w ← w · exp(η x / max(2 / min R, max |κ|))``;
    - ``rule="paper"``: ``w ← w / (1 - η x)``, which is Eq. 5 of the RCF paper.

    ``center=False`` leaves out the mean (Eq. 4). The flow is meant for a few steps: a graph with
    hubs or leaves has no uniform curvature to converge to. Under the stable rule, one very heavy
    edge shrinks the step of every other edge in its component.

    Returns:
        The new weights, in the form of the old. Self-loops come back unchanged.

    Differentiable in the weights of the edges that exist. Each step costs one
    `effective_resistance`, whose other arguments and failures apply. Under the paper's rule, a
    step that would make a length non-positive raises ``ValueError`` with the largest safe η. So
    does a flow so long that its weights leave the range of their type.

    >>> import torch
    >>> triangle_with_tail = torch.tensor([[0, 1, 2, 2], [1, 2, 0, 3]])
    >>> resistance_flow(triangle_with_tail)
    tensor([1.0749, 0.9726, 0.9726, 0.9835])
    """
    options = flow_options(n_iter, eta, rule, center)
    with shown(progress, "Resistance flow", n_iter):
        return read(graph, edge_weight, num_nodes, backend, eliminates=n_iter > 0).flow(options)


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
    with shown(progress, "Curvature loss"):
        losses = read(graph, edge_weight, num_nodes, backend).loss(target)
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
        node, edge, resistance = given.measure()
    return given.per_edge(resistance), Curvature(given.returned(node), given.per_edge(edge))


def flow_options(
    n_iter: int, eta: float, rule: Rule = "stable", center: bool = True
) -> geometry.FlowOptions:
    checks.count("n_iter", n_iter)
    checks.finite("eta", eta)
    if rule not in ("stable", "paper"):
        raise ValueError(f"rule must be 'stable' or 'paper', not {rule!r}")
    return geometry.FlowOptions(int(n_iter), float(eta), rule == "paper", bool(center))
