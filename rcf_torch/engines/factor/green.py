"""Green's function ``Z = (L + diag(ground))⁻¹``, on the edges and on the diagonal."""

import torch
from torch import Tensor

from rcf_torch._runtime.operator import empty_like, no_gradient, operator
from rcf_torch.engines.base import Engine
from rcf_torch.engines.choice import restore
from rcf_torch.engines.dense.blocked_engine import TWIN


def green(engine: Engine, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
    """Z as edge values, and its diagonal. Every component but a lone node needs some ground."""
    return _green(weight, ground, *engine.key)


def _forward(
    weight: Tensor, ground: Tensor, kind: str, ends: Tensor | None, plan: Tensor | None
) -> tuple[Tensor, Tensor]:
    return restore(kind, ends, plan, ground.shape[-1]).green(weight, ground)


def _backward(
    weight: Tensor,
    ground: Tensor,
    on_edges: Tensor,
    diagonal: Tensor,
    by_edges: Tensor | None,
    by_diagonal: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
    needed: list[bool],
) -> tuple[Tensor, Tensor]:
    """For a gradient M of Z, that of its inverse is -Z M Z."""
    engine, (of_weight, of_ground) = restore(kind, ends, plan, ground.shape[-1]), needed
    per_edge = engine.entries_per_edge
    by_edges = torch.zeros_like(weight) if by_edges is None else by_edges * (per_edge / 2)
    by_diagonal = torch.zeros_like(ground) if by_diagonal is None else by_diagonal
    across, own = engine.green_sandwich(weight, ground, on_edges, by_edges, by_diagonal)
    by_weight = (2 * across - engine.sum_of_ends(own)) / per_edge
    return (
        by_weight.contiguous() if of_weight else no_gradient(weight),
        own.neg().contiguous() if of_ground else no_gradient(ground),
    )


def _twin(
    weight: Tensor, ground: Tensor, kind: str, ends: Tensor | None, plan: Tensor | None
) -> tuple[Tensor, Tensor]:
    engine = restore(kind, ends, plan, ground.shape[-1])
    matrix, diagonal = TWIN.green(engine.as_matrix(weight), ground)
    return engine.from_matrix(matrix), diagonal


_green = operator(
    "green",
    forward=_forward,
    fake=lambda weight, ground, *_: (empty_like(weight), empty_like(ground)),
    backward=_backward,
    twin=_twin,
    inputs=2,
    results=2,
    saved_from=0,
)
