"""The curvature loss of a batch of weight matrices, as one kernel call each way."""

import math

from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import empty_like, operator
from rcf_torch.engines import curvature
from rcf_torch.engines.dense import tapes
from rcf_torch.engines.dense.base import extent
from rcf_torch.engines.dense.blocked_engine import TWIN


def _outputs(matrix: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    graphs, n = extent(matrix)
    tape = matrix.new_zeros(graphs * tapes.record_size("curvature", n))
    return matrix.new_empty(matrix.shape[:-2]), matrix.new_empty(graphs), tape


def _forward(matrix: Tensor, target: float | None) -> tuple[Tensor, Tensor, Tensor]:
    (graphs, n), outputs = extent(matrix), _outputs(matrix)
    goal = math.nan if target is None else target
    native.launch("loss", graphs, n, matrix.contiguous(), *outputs, n, goal)
    return outputs


def _backward(
    matrix: Tensor, entries: Tensor, tape: Tensor, incoming: Tensor, target: float | None
) -> Tensor:
    (graphs, n), gradient = extent(matrix), empty_like(matrix)
    tensors = incoming.contiguous(), entries, tape, gradient
    native.launch("loss_backward", graphs, n, *tensors, n, math.nan if target is None else target)
    return gradient


# (matrix, target) -> the losses, and what their backward pass needs.
loss = operator(
    "dense_loss",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda matrix, target: (curvature.loss(TWIN, matrix, target),),
)
