"""A whole flow on a batch of weight matrices, as one kernel call each way."""

import torch
from torch import Tensor

from rcf_torch.engines import dense, geometry, memory, native, tapes
from rcf_torch.engines.geometry import FlowOptions
from rcf_torch.engines.layout import DenseLayout
from rcf_torch.engines.operator import empty_like, needs_tape, operator


def edges_of(matrix: Tensor) -> Tensor:
    """The symmetric part without self-loops."""
    loops = torch.eye(matrix.shape[-1], dtype=torch.bool, device=matrix.device)
    return dense.symmetric_part(matrix).masked_fill(loops, 0)


def flow(matrix: Tensor, options: FlowOptions, is_native: bool) -> Tensor:
    """The flowed matrices (..., n, n), with their self-loops as they were."""
    graphs, n = dense.extent(matrix)
    slots = options.steps if needs_tape(matrix) else 1
    record = tapes.flow_record(n) if is_native else geometry.MATRICES_KEPT_BY_A_STEP * n * n
    memory.check_like(matrix, graphs * slots * record, "the record of this flow")
    if is_native and options.steps and dense.fits_one_team(matrix, n, graphs):
        result, _ = _fused(matrix, slots, *options)
        # The kernel only marks a step that is too long; the unfused flow explains it.
        if not (options.paper and native.can_read(result) and result.isnan().any()):
            return result
    return _unfused(matrix, options, is_native)


def _unfused(matrix: Tensor, options: FlowOptions, is_native: bool) -> Tensor:
    edges = geometry.flow(DenseLayout(is_native), edges_of(matrix), options)
    return dense.symmetric_part(edges) + torch.diag_embed(matrix.diagonal(0, -2, -1))


def _outputs(matrix: Tensor, slots: int, *_: object) -> tuple[Tensor, Tensor]:
    graphs, n = dense.extent(matrix)
    return empty_like(matrix), matrix.new_zeros(graphs * slots * tapes.flow_record(n))


def _forward(
    matrix: Tensor, slots: int, steps: int, eta: float, paper: bool, center: bool
) -> tuple[Tensor, Tensor]:
    graphs, n = dense.extent(matrix)
    result, tape = _outputs(matrix, slots)
    options = n, slots, steps, eta, paper, center
    native.launch("flow", graphs, n, matrix.contiguous(), result, tape, *options)
    return result, tape


def _backward(
    matrix: Tensor,
    result: Tensor,
    tape: Tensor,
    incoming: Tensor,
    slots: int,
    steps: int,
    eta: float,
    paper: bool,
    center: bool,
) -> Tensor:
    assert slots == steps, "the forward pass did not record every step"
    graphs, n = dense.extent(matrix)
    gradient = empty_like(matrix)
    tensors = result.contiguous(), incoming.contiguous(), tape, gradient
    native.launch("flow_backward", graphs, n, *tensors, n, steps, eta, paper, center)
    return gradient


_fused = operator(
    "dense_flow",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda matrix, _, *options: (_unfused(matrix, FlowOptions(*options), False),),
    saved_from=0,
)
