"""Resistance flow, by any of the rules in `flow_rules`."""

import math

import torch
from torch import Tensor

from rcf_torch import flow_rules
from rcf_torch._runtime import native
from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.progress import shown
from rcf_torch.engines.base import FlowOptions
from rcf_torch.flow_rules import RULES, Rule
from rcf_torch.graph import Graph, Plan, checks, read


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
        given = read(graph, edge_weight, num_nodes, backend, eliminates=n_iter > 0)
        return given.as_weights(flowed(given, options))


def flow_options(
    n_iter: int, eta: float, rule: Rule = "stable", center: bool = True
) -> FlowOptions:
    checks.count("n_iter", n_iter)
    checks.finite("eta", eta)
    if rule not in RULES:
        raise ValueError(f"rule must be {' or '.join(map(repr, RULES))}, not {rule!r}")
    return FlowOptions(rule, int(n_iter), float(eta), bool(center))


def flowed(given: Graph, options: FlowOptions) -> Tensor:
    """A graph's weights after a flow, as edge values of its engine."""
    rule = RULES[options.rule]
    before = given.weight(rule.float32_span)
    after = flow_rules.flow(given.engine, before, options)
    if not _stays_in_range(given, rule.reach(options)):
        _check_range(given, before, after, options)
    return after


def _stays_in_range(given: Graph, reach: float) -> bool:
    """Whether that is certain without a look at the result."""
    limits, factor = torch.finfo(given.dtype), math.exp(min(reach, 700))
    return limits.tiny * factor < given.smallest <= given.largest < limits.max / factor


def _check_range(given: Graph, before: Tensor, after: Tensor, options: FlowOptions) -> None:
    returned = after.detach().to(given.dtype)
    vanished = (returned == 0) & (before >= torch.finfo(given.dtype).tiny)
    holds = returned.isfinite().all() & ~vanished.any()
    if not native.can_read(after):
        given.require(holds)
    elif not holds:
        raise ValueError(
            f"the weights leave the range of {given.dtype} within {options.steps} steps of eta="
            f"{options.eta:g}. With hubs or leaves a flow never settles: take fewer steps, or use "
            "a wider type"
        )
