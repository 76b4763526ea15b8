"""Resistance flow, by any of the rules in `flow_rules`."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch import flow_rules
from rcf_torch._runtime import native, precision
from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.operator import needs_tape
from rcf_torch._runtime.progress import shown
from rcf_torch.edge_coherence import (
    LEAK,
    NEEDS,
    SKETCH_SIZE,
    CoherenceMethod,
    check_options,
    sketch_for,
)
from rcf_torch.engines.base import FlowOptions, Need, Sketch
from rcf_torch.flow_rules import RULES, Rule
from rcf_torch.graph import Graph, Plan, checks, read

# The least share of its component's largest weight that the coherence rule leaves an edge.
_FLOOR, _FLOAT64_FLOOR = 1e-24, 1e-120
_FLOAT32_SPAN_FOR_GRADIENT = 1e3


def resistance_flow(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    n_iter: int | None = None,
    eta: float | None = None,
    rule: Rule = "stable",
    center: bool = True,
    leak: float = LEAK,
    method: CoherenceMethod = "exact",
    sketch_size: int = SKETCH_SIZE,
    seed: int = 0,
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """Strengthen the edges that score high, and weaken those that score low.

    With ``x = κ - mean κ``, and all statistics taken in the edge's component, a step is

    - ``rule="coherence"``: ``w ← w · exp(η (log c - mean log c))``, with the `coherence` c. This is
      the rule that finds the edges between groups. By default it takes three steps of η = 1.
    - ``rule="stable"``: ``w ← w · exp(η x / max(2 / min R, max |κ|))``; one step of η = 0.2.
    - ``rule="paper"``: ``w ← w / (1 - η x)``, which is Eq. 5 of the RCF paper; likewise.

    ``center=False`` leaves out the mean (Eq. 4). ``leak``, ``method``, ``sketch_size`` and ``seed``
    are those of `coherence`. A flow is meant for a few steps. More of the coherence rule break
    groups into small cliques; no edge falls below 1e-24 of its component's largest, or 1e-120 in
    float64. Under the other rules, a graph with hubs or leaves has no uniform curvature to converge
    to, and under the stable one a very heavy edge shrinks the step of its whole component.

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
    settings = FlowSettings.checked(rule, n_iter, eta, center, leak, method, sketch_size, seed)
    with shown(progress, "Resistance flow", settings.n_iter):
        given = read(graph, edge_weight, num_nodes, backend, need=settings.need)
        return given.as_weights(flowed(given, settings))


class FlowSettings(NamedTuple):
    """A flow as the caller asked for it."""

    rule: Rule
    n_iter: int
    eta: float
    center: bool = True
    leak: float = LEAK
    method: CoherenceMethod = "exact"
    sketch_size: int = SKETCH_SIZE
    seed: int = 0

    @classmethod
    def checked(
        cls,
        rule: Rule,
        n_iter: int | None,
        eta: float | None,
        center: bool = True,
        leak: float = LEAK,
        method: CoherenceMethod = "exact",
        sketch_size: int = SKETCH_SIZE,
        seed: int = 0,
    ) -> "FlowSettings":
        """With the rule's own `n_iter` and `eta` in place of None."""
        if rule not in RULES:
            raise ValueError(f"rule must be {' or '.join(map(repr, RULES))}, not {rule!r}")
        if n_iter is not None:
            checks.count("n_iter", n_iter)
        if eta is not None:
            checks.finite("eta", eta)
        if rule == "coherence":
            check_options(leak, method, sketch_size, seed)
        elif leak != LEAK or method not in ("exact", "auto"):
            setting = f"leak={leak}" if leak != LEAK else f"method={method!r}"
            raise ValueError(f"{setting} goes with rule='coherence', not with rule={rule!r}")
        n_iter = RULES[rule].n_iter if n_iter is None else int(n_iter)
        eta = RULES[rule].eta if eta is None else float(eta)
        return cls(rule, n_iter, eta, bool(center), float(leak), method, sketch_size, seed)

    @property
    def need(self) -> Need:
        if not self.n_iter:
            return "nothing"
        return NEEDS[self.method] if self.rule == "coherence" else "factor"

    def for_engines(self, dtype: torch.dtype, sketch: Sketch | None = None) -> FlowOptions:
        """For a result of this type."""
        floor = _FLOAT64_FLOOR if dtype == torch.float64 else _FLOOR
        return FlowOptions(self.rule, self.n_iter, self.eta, self.center, self.leak, floor, sketch)


def flowed(given: Graph, settings: FlowSettings) -> Tensor:
    """A graph's weights after a flow, as edge values of its engine."""
    rule, sketch = RULES[settings.rule], None
    if settings.rule == "coherence":
        sketch = sketch_for(given, settings.method, settings.sketch_size, settings.seed)
    options, before = settings.for_engines(given.dtype, sketch), given.weight(rule.float32_span)
    if settings.rule == "coherence" and _gradient_needs_float64(given, before):
        before = before.double()
    after = flow_rules.flow(given.engine, before, options)
    if _stays_in_range(given, rule.reach(options)):
        return after
    if settings.rule == "coherence" and settings.center:  # Its weakest edges only need to exist.
        after = torch.where(before > 0, after.clamp(min=torch.finfo(given.dtype).tiny), after)
    _check_range(given, before, after, options)
    return after


def _gradient_needs_float64(given: Graph, weight: Tensor) -> bool:
    """Keeping the geometric mean puts two terms in 1 / w into each gradient, and they cancel."""
    is_narrow = precision.fits_float32(given.smallest, given.largest, _FLOAT32_SPAN_FOR_GRADIENT)
    return not is_narrow and needs_tape(weight) and not weight.is_mps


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
            f"{options.eta:g}. A flow never settles: take fewer steps, or use "
            "a wider type"
        )
