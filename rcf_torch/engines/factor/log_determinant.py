"""The logarithm of the determinant."""

from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import no_gradient, operator
from rcf_torch.engines.choice import restore
from rcf_torch.engines.factor.elimination import (
    GroundedFactor,
    between_joined,
    traceable_elimination,
    where_grounded,
)


def log_determinant(factor: GroundedFactor) -> Tensor:
    """The sum of the logarithms of the pivots that are not zero."""
    inputs = factor.weight, factor.ground
    return _log_determinant(*inputs, factor.inverse_pivots, factor.floating, *factor.engine.key)


def _sum_of_log_pivots(inverse_pivots: Tensor) -> Tensor:
    logarithms = inverse_pivots.masked_fill(inverse_pivots == 0, 1).double().log()
    return (0 - logarithms.sum(-1)).to(inverse_pivots.dtype)


def _forward(
    weight: Tensor,
    ground: Tensor,
    inverse_pivots: Tensor,
    floating: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> Tensor:
    return _sum_of_log_pivots(inverse_pivots)


def _backward(
    weight: Tensor,
    ground: Tensor,
    incoming: Tensor,
    inverse_pivots: Tensor,
    floating: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
    needed: list[bool],
) -> tuple[Tensor, Tensor]:
    """The gradient in a conductance, to the ground too, is the resistance across it."""
    engine, (of_weight, of_ground) = restore(kind, ends, plan, ground.shape[-1]), needed
    if native.can_read(ground) and not ground.any():
        across, to_ground = engine.edge_resistance(weight), ground
    else:
        across, to_ground = engine.grounded_resistance(weight, ground)
    by_weight = across * engine.at_one_end(incoming[..., None].expand(ground.shape))
    by_weight = between_joined(engine, by_weight / engine.entries_per_edge, floating)
    by_ground = where_grounded(incoming[..., None] * to_ground, floating)
    return (
        by_weight.contiguous() if of_weight else no_gradient(weight),
        by_ground.contiguous() if of_ground else no_gradient(ground),
    )


def _twin(
    weight: Tensor,
    ground: Tensor,
    _: Tensor,
    floating: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> Tensor:
    engine = restore(kind, ends, plan, ground.shape[-1])
    return _sum_of_log_pivots(traceable_elimination(engine, weight, ground, floating)[1])


_log_determinant = operator(
    "log_determinant",
    forward=_forward,
    fake=lambda weight, ground, *_: ground.new_empty(ground.shape[:-1]),
    backward=_backward,
    twin=_twin,
    inputs=2,
)
