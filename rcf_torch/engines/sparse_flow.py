"""A flow step or the loss on a planned list of edges, as one sweep and one kernel each way."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rcf_torch.engines import geometry, native, progress, sparse
from rcf_torch.engines.geometry import FlowOptions
from rcf_torch.engines.operator import empty_like, operator
from rcf_torch.engines.sparse import SparseLayout


def flow(layout: SparseLayout, weight: Tensor, options: FlowOptions) -> Tensor:
    if options.paper:  # Only the unfused flow can explain a step that is too long.
        return geometry.flow(layout, weight, options)
    for _ in range(options.steps):
        weight = _step(weight, *_graph(layout, weight), options.eta, options.center)[0]
    return weight


def loss(layout: SparseLayout, weight: Tensor, target: float | None) -> Tensor:
    return _loss(weight, *_graph(layout, weight), None if target is None else float(target))[0]


def _graph(layout: SparseLayout, weight: Tensor) -> tuple[Any, ...]:
    return layout.components(weight), layout.ends, layout.fronts, layout.costs, layout.gpu


def _curvature(weight: Tensor, resistance: Tensor, label: Tensor, ends: Tensor) -> Any:
    """The kernel borrows these tensors: they must be contiguous, and outlive it."""
    addresses = (t.data_ptr() for t in (ends, label, weight, resistance))
    return native.typed("SparseCurvature", weight)(*addresses, len(weight), len(label))


def _step_forward(
    weight: Tensor,
    label: Tensor,
    ends: Tensor,
    fronts: Tensor,
    costs: Tensor,
    gpu: torch.device | None,
    eta: float,
    center: bool,
) -> tuple[Tensor, Tensor]:
    weight, flowed = weight.contiguous(), weight.new_zeros(weight.shape)
    resistance = sparse.sweep(weight, None, ends, fronts, costs, len(label), gpu)
    _curvature(weight, resistance, label, ends).step(eta, center, flowed.data_ptr())
    progress.finish_call()
    return flowed, resistance


def _step_backward(
    weight: Tensor,
    flowed: Tensor,
    resistance: Tensor,
    incoming: Tensor,
    label: Tensor,
    ends: Tensor,
    fronts: Tensor,
    costs: Tensor,
    gpu: torch.device | None,
    eta: float,
    center: bool,
) -> Tensor:
    weight, incoming = weight.contiguous(), incoming.contiguous()
    kernel = _curvature(weight, resistance, label, ends).step_backward
    own = partial(kernel, eta, center, flowed.data_ptr(), incoming.data_ptr())
    return _pulled_back(own, weight, ends, fronts, costs, len(label), gpu)


def _loss_forward(
    weight: Tensor,
    label: Tensor,
    ends: Tensor,
    fronts: Tensor,
    costs: Tensor,
    gpu: torch.device | None,
    target: float | None,
) -> tuple[Tensor, Tensor]:
    weight = weight.contiguous()
    resistance = sparse.sweep(weight, None, ends, fronts, costs, len(label), gpu)
    value = _curvature(weight, resistance, label, ends).loss(math.nan if target is None else target)
    return weight.new_tensor(value), resistance


def _loss_backward(
    weight: Tensor,
    resistance: Tensor,
    incoming: Tensor,
    label: Tensor,
    ends: Tensor,
    fronts: Tensor,
    costs: Tensor,
    gpu: torch.device | None,
    target: float | None,
) -> Tensor:
    weight = weight.contiguous()
    kernel = _curvature(weight, resistance, label, ends).loss_backward
    own = partial(kernel, math.nan if target is None else target, float(incoming))
    return _pulled_back(own, weight, ends, fronts, costs, len(label), gpu)


def _pulled_back(own: Callable[[int, int], None], weight: Tensor, *plan: Any) -> Tensor:
    """`own` writes the gradients of the weights and of the resistances; a sweep joins them."""
    direct, by_resistance = weight.new_zeros(2, len(weight))
    own(direct.data_ptr(), by_resistance.data_ptr())
    return sparse.sweep(weight, by_resistance, *plan).add_(direct).masked_fill_(weight == 0, 0)


def _layout(label: Tensor, ends: Tensor, fronts: Tensor, costs: Tensor, gpu: Any) -> SparseLayout:
    return SparseLayout(ends, fronts, costs, len(label), gpu, label)


_step = operator(
    "sparse_flow_step",
    forward=_step_forward,
    fake=lambda weight, *_: (empty_like(weight), empty_like(weight)),
    backward=_step_backward,
    twin=lambda weight, *rest: (
        geometry.flow(_layout(*rest[:5]), weight, FlowOptions(1, rest[5], center=rest[6])),
    ),
    saved_from=0,
)
_loss = operator(
    "sparse_loss",
    forward=_loss_forward,
    fake=lambda weight, *_: (weight.new_empty(()), empty_like(weight)),
    backward=_loss_backward,
    twin=lambda weight, *rest: (geometry.loss(_layout(*rest[:5]), weight, rest[5]),),
)
