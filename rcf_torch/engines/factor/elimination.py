"""The factor itself.

A component without any ground *floats*: its potentials are those of ``L⁺``. An entry of weight 0
that would join it to another component, or ground it, changes the answers by a jump, and gets no
gradient.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import define, empty_like
from rcf_torch.engines.base import Engine
from rcf_torch.engines.choice import restore
from rcf_torch.engines.dense.base import are_apart
from rcf_torch.engines.dense.blocked_engine import TWIN

GROUNDED = -1  # in place of a component


class GroundedFactor(NamedTuple):
    """The weights and the ground carry the gradients. The rest is their elimination."""

    engine: Engine
    weight: Tensor
    ground: Tensor
    shares: Tensor
    inverse_pivots: Tensor
    floating: Tensor | None  # (..., n): each node's component, or GROUNDED; None if all are


def factorise(
    engine: Engine, weight: Tensor, ground: Tensor, may_float: bool = True
) -> GroundedFactor:
    """A caller who knows that every component has some ground spares the search for the others."""
    run = _eliminate if native.in_transform() else _eliminate_op
    shares, inverse_pivots, component = run(
        weight.detach(), ground.detach(), may_float, *engine.key
    )
    floating = floating_components(component, ground) if may_float else None
    return GroundedFactor(engine, weight, ground, shares, inverse_pivots, floating)


def floating_components(component: Tensor, ground: Tensor) -> Tensor:
    total = torch.zeros_like(ground).scatter_add(-1, component, ground.detach())
    return component.masked_fill(total.gather(-1, component) != 0, GROUNDED)


def ground_at_last_nodes(engine: Engine, weight: Tensor, component: Tensor) -> Tensor:
    """Ground for one node of each component. Differences of potentials do not depend on it."""
    degree = engine.sum_at_nodes(weight.detach())
    is_last = component == torch.arange(component.shape[-1], device=component.device)
    return degree.masked_fill(degree == 0, 1) * is_last


def _eliminate(
    weight: Tensor,
    ground: Tensor,
    labels: bool,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    engine = restore(kind, ends, plan, ground.shape[-1])
    shares, inverse_pivots, component = engine.eliminate(weight, ground)
    if not labels:
        return shares, inverse_pivots, ground.new_empty(0, dtype=torch.int64)
    return (
        shares,
        inverse_pivots,
        engine.components(weight) if component is None else component.long(),
    )


def _fake_elimination(
    weight: Tensor,
    ground: Tensor,
    labels: bool,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> tuple[Tensor, ...]:
    shares = restore(kind, ends, plan, ground.shape[-1]).empty_shares(weight)
    component = ground.new_empty(ground.shape if labels else 0, dtype=torch.int64)
    return shares, empty_like(ground), component


_eliminate_op = define("eliminate", _eliminate, _fake_elimination)


def traceable_elimination(
    engine: Engine, weight: Tensor, ground: Tensor, floating: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The twin's shares and inverse pivots, for autograd to differentiate."""
    matrix = engine.as_matrix(weight)
    if floating is not None:
        matrix = matrix.masked_fill(are_apart(floating), 0)
    return TWIN.eliminate(matrix, where_grounded(ground, floating))[:2]


def where_grounded(node_values: Tensor, floating: Tensor | None) -> Tensor:
    return node_values if floating is None else node_values.masked_fill(floating != GROUNDED, 0)


def is_one_piece(floating: Tensor) -> bool:
    """Whether each graph is known to be one floating component, or grounded throughout."""
    return native.can_read(floating) and bool((floating == floating[..., :1]).all())


def between_joined(engine: Engine, by_weight: Tensor, floating: Tensor | None) -> Tensor:
    """A gradient, without the entries at which the answer would jump."""
    if floating is None or is_one_piece(floating):
        return by_weight
    first, second = engine.at_ends(floating)
    return by_weight.masked_fill(first != second, 0)
