"""Solves with ``L + diag(ground)`` to a tolerance, by conjugate gradients."""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import memory, progress
from rcf_torch._runtime.operator import empty_like, operator
from rcf_torch.engines.base import Engine
from rcf_torch.engines.choice import restore
from rcf_torch.engines.factor import solve as exact
from rcf_torch.engines.factor.elimination import floating_components


class Stopping(NamedTuple):
    tol: float  # of each column's residual, relative to its sources
    max_iter: int


def solve(
    engine: Engine, weight: Tensor, ground: Tensor, may_float: bool, sources: Tensor, stop: Stopping
) -> Tensor:
    """As `factor.solve.solve`. The backward pass is one more solve to the same tolerance."""
    memory.check_like(sources, 8 * sources.numel(), "an iterative solve of these sources")
    floating = floating_components(engine.components(weight), ground) if may_float else None
    return _solve(weight, ground, sources, floating, *stop, *engine.key)


class _System:
    """The system with its diagonal scaled to 1: ``(I - S) y = b``."""

    def __init__(self, engine: Engine, weight: Tensor, ground: Tensor) -> None:
        weight = engine.without_loops(weight)
        diagonal = engine.sum_at_nodes(weight) + ground
        root = diagonal.masked_fill(diagonal == 0, 1).sqrt()
        first, second = engine.at_ends(root)
        self.matrix, self.root = engine.as_multiplier(weight / first / second), root[..., None]

    def times(self, y: Tensor) -> Tensor:
        return self.matrix.step(-1, y, None, 1, y)

    def error(self, residual: Tensor, b: Tensor) -> float:
        """The largest relative residual, here and in the caller's units."""
        shares = [_norm(residual) / _norm(b), _norm(residual * self.root) / _norm(b * self.root)]
        return (
            float(torch.stack(shares).nan_to_num(nan=0).max())
            if residual.isfinite().all()
            else torch.inf
        )

    def iterate(self, y: Tensor, residual: Tensor, goal: Tensor, steps: range) -> int:
        """Improve y in place until each squared residual meets its goal. Returns the steps left."""
        direction, size = residual.clone(), _dot(residual, residual)
        for step in steps:
            if not (is_open := size > goal).any():
                return steps.stop - step
            product = self.times(direction)
            length = torch.where(is_open, size / _dot(direction, product), 0)
            y.addcmul_(direction, length)
            residual.addcmul_(product, length, value=-1)
            size, last_size = _dot(residual, residual), size
            torch.addcmul(
                residual, direction, torch.where(is_open, size / last_size, 0), out=direction
            )
            progress.report(step / steps.stop)
        return 0


def _dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-2, keepdim=True)


def _norm(x: Tensor) -> Tensor:
    return _dot(x, x).sqrt()


def _potentials(
    engine: Engine,
    weight: Tensor,
    ground: Tensor,
    floating: Tensor | None,
    sources: Tensor,
    stop: Stopping,
) -> Tensor:
    if not sources.numel():
        return empty_like(sources)
    dtype, system, left = sources.dtype, _System(engine, weight, ground), stop.max_iter
    # Each column is solved at a size of 1, so that its squares stay in range.
    size = sources.abs().amax(-2, keepdim=True).clamp(min=torch.finfo(dtype).tiny)
    b = exact.without_floating_means(sources / size, floating) / system.root
    y, residual, tol = torch.zeros_like(b), b.clone(), stop.tol / 2
    # The recurrence's own residual drifts from the true one, so each round ends with a look at
    # that.
    while True:
        before = left
        left = system.iterate(y, residual, tol**2 * _dot(b, b), range(left))
        residual = b - system.times(y)
        if (error := system.error(residual, b)) <= stop.tol:
            return (exact.without_floating_means(y / system.root, floating) * size).to(dtype)
        if left == 0 or error == torch.inf or (left == before and tol < 1e-30):
            raise RuntimeError(
                f"the iterative solve did not converge: after {stop.max_iter - left:,} steps its "
                f"relative residual is {error:.1e}, and tol is {stop.tol:g}. Raise max_iter or "
                "tol, add more ground, or use method='exact'"
            )
        tol /= 10
        if b.dtype != torch.float64:  # Rounding may be what holds it back.
            system = _System(engine, weight.double(), ground.double())
            b = exact.without_floating_means(sources.double() / size, floating) / system.root
            y = y.double()
            residual = b - system.times(y)


def _forward(
    weight: Tensor,
    ground: Tensor,
    sources: Tensor,
    floating: Tensor | None,
    tol: float,
    max_iter: int,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> Tensor:
    engine = restore(kind, ends, plan, ground.shape[-1])
    return _potentials(
        engine, weight, ground, floating, sources, Stopping(tol, max_iter)
    ).contiguous()


def _backward(
    weight: Tensor,
    ground: Tensor,
    sources: Tensor,
    potentials: Tensor,
    incoming: Tensor,
    floating: Tensor | None,
    tol: float,
    max_iter: int,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
    needed: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    by_sources = _forward(weight, ground, incoming, floating, tol, max_iter, kind, ends, plan)
    engine = restore(kind, ends, plan, ground.shape[-1])
    return exact.gradients(engine, potentials, by_sources, floating, needed)


def _twin(
    weight: Tensor,
    ground: Tensor,
    sources: Tensor,
    floating: Tensor | None,
    tol: float,
    max_iter: int,
    kind: str,
    ends: Tensor | None,
    plan: Tensor | None,
) -> Tensor:
    return exact.traceable(
        restore(kind, ends, plan, ground.shape[-1]), weight, ground, sources, floating
    )


_solve = operator(
    "iterative_solve",
    forward=_forward,
    fake=lambda weight, ground, sources, *_: empty_like(sources),
    backward=_backward,
    twin=_twin,
    inputs=3,
    saved_from=0,
)
