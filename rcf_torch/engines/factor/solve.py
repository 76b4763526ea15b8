"""Potentials from sources."""

import torch
from torch import Tensor

from rcf_torch._runtime import memory, native
from rcf_torch._runtime.operator import empty_like, no_gradient, operator
from rcf_torch.engines.base import Engine
from rcf_torch.engines.choice import restore
from rcf_torch.engines.dense.blocked_engine import TWIN
from rcf_torch.engines.factor.elimination import (
    GROUNDED,
    GroundedFactor,
    between_joined,
    is_one_piece,
    traceable_elimination,
    where_grounded,
)


def solve(factor: GroundedFactor, sources: Tensor) -> Tensor:
    """The potentials of sources (..., n, d), differentiable in them, the weights and the ground."""
    memory.check_like(sources, 2 * sources.numel(), "the potentials of these sources")
    inputs = factor.weight, factor.ground, sources
    return _solve(*inputs, factor.shares, factor.floating, *factor.engine.key)


def _floating_means(values: Tensor, floating: Tensor) -> Tensor:
    """For values (..., n, d), the mean over each node's component if that floats, and else 0."""
    floats = (floating != GROUNDED)[..., None]
    if not native.in_transform() and is_one_piece(floating):
        return values.mean(-2, keepdim=True) * floats[..., :1, :]

    def total(terms: Tensor) -> Tensor:
        component = floating.clamp(min=0)[..., None].expand(terms.shape)
        return torch.zeros_like(terms).scatter_add(-2, component, terms).gather(-2, component)

    counted = floats.double()  # Float32 would lose a million terms.
    return (total(values * counted) * (counted / total(counted).clamp(min=1))).to(values.dtype)


def without_floating_means(values: Tensor, floating: Tensor | None) -> Tensor:
    return values if floating is None else values - _floating_means(values, floating)


def _potentials(engine: Engine, shares: Tensor, floating: Tensor | None, sources: Tensor) -> Tensor:
    if floating is None or (native.can_read(floating) and (floating == GROUNDED).all()):
        return engine.substitute(shares, sources)
    balanced = sources - _floating_means(sources, floating)
    potentials = engine.substitute(shares, balanced, overwrite=True)
    return potentials.sub_(_floating_means(potentials, floating))


def _forward(
    weight: Tensor,
    ground: Tensor,
    sources: Tensor,
    shares: Tensor,
    floating: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> Tensor:
    return _potentials(restore(kind, ends, plan, ground.shape[-1]), shares, floating, sources)


def _backward(
    weight: Tensor,
    ground: Tensor,
    sources: Tensor,
    potentials: Tensor,
    incoming: Tensor,
    shares: Tensor,
    floating: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
    needed: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    engine = restore(kind, ends, plan, ground.shape[-1])
    by_sources = _potentials(engine, shares, floating, incoming)
    return gradients(engine, potentials, by_sources, floating, needed)


def gradients(
    engine: Engine,
    potentials: Tensor,
    by_sources: Tensor,
    floating: Tensor | None,
    needed: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    """The matrix is symmetric, so the gradient of the sources is one more solve. These are all."""
    of_weight, of_ground, of_sources = needed
    by_weight, by_ground = no_gradient(potentials), no_gradient(potentials)
    if of_weight:
        products = engine.difference_products(potentials, by_sources, -1 / engine.entries_per_edge)
        by_weight = between_joined(engine, products, floating)
    if of_ground:
        by_ground = where_grounded(-(potentials * by_sources).sum(-1), floating)
    return by_weight, by_ground, by_sources if of_sources else no_gradient(potentials)


def _twin(
    weight: Tensor,
    ground: Tensor,
    sources: Tensor,
    _: Tensor,
    floating: Tensor | None,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> Tensor:
    return traceable(restore(kind, ends, plan, ground.shape[-1]), weight, ground, sources, floating)


def traceable(
    engine: Engine, weight: Tensor, ground: Tensor, sources: Tensor, floating: Tensor | None
) -> Tensor:
    """The potentials by the twin, for autograd to differentiate."""
    shares, _ = traceable_elimination(engine, weight, ground, floating)
    potentials = TWIN.substitute(shares, without_floating_means(sources, floating))
    return without_floating_means(potentials, floating)


_solve = operator(
    "laplacian_solve",
    forward=_forward,
    fake=lambda weight, ground, sources, *_: empty_like(sources),
    backward=_backward,
    twin=_twin,
    inputs=3,
    saved_from=0,
)
