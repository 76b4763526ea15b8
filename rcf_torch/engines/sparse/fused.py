"""Coherence, a stable step or the loss on a planned list, as a sweep and a kernel each way."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from rcf_torch._runtime import native, progress
from rcf_torch._runtime.operator import empty_like
from rcf_torch.engines.sparse import sweeps


def _curvature(weight: Tensor, resistance: Tensor, label: Tensor, ends: Tensor) -> Any:
    """The kernel borrows these tensors: they must be contiguous, and outlive it."""
    kernel = native.typed("SparseCurvature", weight)
    return kernel(ends, label, weight, resistance, weight.shape[0], label.shape[0])


def coherence(
    weight: Tensor, ends: Tensor, plan: Tensor, n: int, leak: float
) -> tuple[Tensor, Tensor]:
    """The coherences, and √Z_ii."""
    outputs, planes = (empty_like(weight), weight.new_empty(n)), sweeps.planes_for(weight)
    sweeps.launch(
        "sparse_coherence", plan, weight.contiguous(), ends, leak, *outputs, planes=planes
    )
    progress.finish_call()
    return outputs


def coherence_backward(
    weight: Tensor,
    measured: Tensor,
    root: Tensor,
    incoming: Tensor,
    ends: Tensor,
    plan: Tensor,
    n: int,
    leak: float,
) -> Tensor:
    gradient, saved = empty_like(weight), (measured, root, incoming.contiguous())
    sweeps.launch(
        "sparse_coherence_backward",
        plan,
        weight.contiguous(),
        ends,
        leak,
        *saved,
        gradient,
        planes=2,
    )
    return gradient


def stable_step(
    weight: Tensor, label: Tensor, ends: Tensor, plan: Tensor, eta: float, center: bool
) -> tuple[Tensor, Tensor]:
    """The new weights, and the resistances of the old."""
    resistance = sweeps.resistance(weight, None, plan)
    weight, flowed = weight.contiguous(), weight.new_zeros(weight.shape)
    _curvature(weight, resistance, label, ends).step(eta, center, flowed)
    progress.finish_call()
    return flowed, resistance


def stable_step_backward(
    weight: Tensor,
    flowed: Tensor,
    resistance: Tensor,
    incoming: Tensor,
    label: Tensor,
    ends: Tensor,
    plan: Tensor,
    eta: float,
    center: bool,
) -> Tensor:
    weight = weight.contiguous()
    kernel = _curvature(weight, resistance, label, ends).step_backward
    return _pulled_back(partial(kernel, eta, center, flowed, incoming.contiguous()), weight, plan)


def loss(
    weight: Tensor, label: Tensor, ends: Tensor, plan: Tensor, target: float | None
) -> tuple[Tensor, Tensor]:
    """The loss, and the resistances."""
    resistance, weight = sweeps.resistance(weight, None, plan), weight.contiguous()
    value = _curvature(weight, resistance, label, ends).loss(math.nan if target is None else target)
    return weight.new_tensor(value), resistance


def loss_backward(
    weight: Tensor,
    resistance: Tensor,
    incoming: Tensor,
    label: Tensor,
    ends: Tensor,
    plan: Tensor,
    target: float | None,
) -> Tensor:
    weight, goal = weight.contiguous(), math.nan if target is None else target
    kernel = _curvature(weight, resistance, label, ends).loss_backward
    return _pulled_back(partial(kernel, goal, float(incoming)), weight, plan)


def _pulled_back(kernel: Callable[[Tensor, Tensor], None], weight: Tensor, plan: Tensor) -> Tensor:
    """`kernel` writes the gradients of the weights and of the resistances; a sweep joins them."""
    direct, by_resistance = weight.new_zeros(2, len(weight))
    kernel(direct, by_resistance)
    return sweeps.resistance(weight, by_resistance, plan).add_(direct).masked_fill_(weight == 0, 0)
