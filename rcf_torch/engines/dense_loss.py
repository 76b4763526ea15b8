"""The curvature loss of a batch of weight matrices, as one kernel call each way."""

import math

from torch import Tensor

from rcf_torch.engines import dense, dense_flow, geometry, native, tapes
from rcf_torch.engines.layout import DenseLayout
from rcf_torch.engines.operator import empty_like, operator


def loss(matrix: Tensor, target: float | None, is_native: bool) -> Tensor:
    graphs, n = dense.extent(matrix)
    if is_native and n and dense.fits_one_team(matrix, n, graphs):
        return _fused(matrix, None if target is None else float(target))[0]
    return geometry.loss(DenseLayout(is_native), dense_flow.edges_of(matrix), target)


def _outputs(matrix: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    graphs, n = dense.extent(matrix)
    tape = matrix.new_zeros(graphs * tapes.flow_record(n))
    return matrix.new_empty(matrix.shape[:-2]), matrix.new_empty(graphs), tape


def _forward(matrix: Tensor, target: float | None) -> tuple[Tensor, Tensor, Tensor]:
    (graphs, n), outputs = dense.extent(matrix), _outputs(matrix)
    goal = math.nan if target is None else target
    native.launch("loss", graphs, n, matrix.contiguous(), *outputs, n, goal)
    return outputs


def _backward(
    matrix: Tensor, entries: Tensor, tape: Tensor, incoming: Tensor, target: float | None
) -> Tensor:
    (graphs, n), gradient = dense.extent(matrix), empty_like(matrix)
    tensors = incoming.contiguous(), entries, tape, gradient
    native.launch("loss_backward", graphs, n, *tensors, n, math.nan if target is None else target)
    return gradient


_fused = operator(
    "dense_loss",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda matrix, target: (loss(matrix, target, is_native=False),),
)
