"""The rules of a flow. Each is one function of an engine and its weights, listed in `RULES`."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.operator import needs_tape
from rcf_torch.engines.base import Engine, FlowOptions
from rcf_torch.engines.coherence import measure as measure_coherence
from rcf_torch.engines.components import Components
from rcf_torch.engines.curvature import Curvatures

Rule = Literal["stable", "paper", "coherence"]


def stable(engine: Engine, weight: Tensor, options: FlowOptions) -> Tensor:
    """``w ← w · exp(η (κ - mean κ) / max(2 / min R, max |κ|))``."""
    components = None
    for _ in range(options.steps):
        now = Curvatures(engine, weight)
        components = components or Components(engine, weight, now.edge_resistance)
        excess = _excess(now, components, options.center)
        weight = now.weight * torch.exp(excess / components.max(now.stiffness()) * options.eta)
    return weight


def paper(engine: Engine, weight: Tensor, options: FlowOptions) -> Tensor:
    """``w ← w / (1 - η (κ - mean κ))``, which is Eq. 5 of the RCF paper."""
    components, eta = None, options.eta
    for step in range(options.steps):
        now = Curvatures(engine, weight)
        components = components or Components(engine, weight, now.edge_resistance)
        shrinkage = eta * _excess(now, components, options.center)
        if native.can_read(shrinkage) and (shrinkage >= 1).any():
            raise ValueError(
                f"rule='paper' with eta={eta:g} makes a length non-positive in step {step + 1}; "
                f"that step needs eta closer to 0 than {eta / float(shrinkage.detach().max()):.6g}."
                " rule='stable' is safe for any eta"
            )
        weight = now.weight / (1 - shrinkage).masked_fill(shrinkage >= 1, torch.nan)
    return weight


def coherence(engine: Engine, weight: Tensor, options: FlowOptions) -> Tensor:
    """``w ← w · exp(η (log c - mean log c))``, which keeps each component's geometric mean.

    Coherence ignores a component's scale. So the steps work on weights whose largest is 1 and whose
    smallest is at least the floor, which keeps them in range, and the scale is restored once.
    """
    components, dtype, no_edge = Components(engine, weight), weight.dtype, weight == 0
    # A gradient in the weights can be the square of their span.
    if (needs_tape(weight) or not is_gentle(options)) and not weight.is_mps:
        weight = weight.double()
    weight = weight.masked_fill(no_edge, 0)  # An absent edge gets no gradient.

    def normalised(weight: Tensor) -> tuple[Tensor, Tensor]:
        largest = components.max(weight)
        return (weight / largest).clamp(min=options.floor).masked_fill(no_edge, 0), largest

    now, scale = normalised(weight)
    for _ in range(options.steps):
        factor = measure_coherence(engine, now, options.leak, options.sketch).masked_fill(
            no_edge, 1
        )
        now, largest = normalised(now * (factor if options.eta == 1 else factor**options.eta))
        scale = scale * largest
    if options.center:
        shift = weight.masked_fill(no_edge, 1).log() - now.masked_fill(no_edge, 1).log()
        scale = components.mean(shift, components.count((~no_edge).to(shift.dtype))).exp()
    return (now * scale).to(dtype)


def is_gentle(options: FlowOptions) -> bool:
    """Whether a step of the coherence rule stays within the range of float32."""
    return 0 <= options.eta <= 4


def _excess(now: Curvatures, components: Components, center: bool) -> Tensor:
    if not center:
        return now.edge
    return (now.edge - components.mean(now.edge, components.count(now.is_edge))) * now.is_edge


class Definition(NamedTuple):
    run: Callable[[Engine, Tensor, FlowOptions], Tensor]
    n_iter: int  # This and `eta` are the defaults.
    eta: float
    float32_span: float  # Weights farther apart than this factor need float64.
    # A bound on how far a flow takes log w beyond the range that it started in.
    reach: Callable[[FlowOptions], float] = lambda _: math.inf


RULES = {
    # It divides κ by its largest possible size, and the rounding of κ with it.
    "stable": Definition(
        stable, 1, 0.2, precision.FLOAT32_SPAN, lambda options: 2 * options.steps * abs(options.eta)
    ),
    "paper": Definition(paper, 1, 0.2, precision.FLOAT32_SPAN_FOR_CURVATURE),
    "coherence": Definition(
        coherence,
        3,
        1.0,
        precision.FLOAT32_SPAN,
        lambda options: -math.log(options.floor) if options.center else math.inf,
    ),
}


def flow(engine: Engine, weight: Tensor, options: FlowOptions) -> Tensor:
    """The weights after all steps, with their self-loops as they were."""
    fused = engine.fused_flow(weight, options) if options.steps else None
    return unfused_flow(engine, weight, options) if fused is None else fused


def unfused_flow(engine: Engine, weight: Tensor, options: FlowOptions) -> Tensor:
    edges = engine.without_loops(weight)
    if options.steps:
        edges = RULES[options.rule].run(engine, edges, options)
    return engine.with_loops(edges, weight)
