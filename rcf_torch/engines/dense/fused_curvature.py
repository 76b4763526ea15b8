"""The curvatures of a batch of weight matrices, as one kernel call each way."""

from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import empty_like, operator
from rcf_torch.engines import curvature
from rcf_torch.engines.dense import tapes
from rcf_torch.engines.dense.base import extent
from rcf_torch.engines.dense.blocked_engine import TWIN


def _outputs(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    graphs, n = extent(matrix)
    tape = matrix.new_zeros(graphs * tapes.record_size("curvature", n))
    return matrix.new_empty(matrix.shape[:-1]), empty_like(matrix), empty_like(matrix), tape


def _forward(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    (graphs, n), outputs = extent(matrix), _outputs(matrix)
    native.launch("curvature", graphs, n, matrix.contiguous(), *outputs, n)
    return outputs


def _backward(
    matrix: Tensor,
    tape: Tensor,
    by_node: Tensor | None,
    by_edge: Tensor | None,
    by_resistance: Tensor | None,
) -> Tensor:
    (graphs, n), gradient = extent(matrix), empty_like(matrix)
    incoming = [g if g is None else g.contiguous() for g in (by_node, by_edge, by_resistance)]
    native.launch("curvature_backward", graphs, n, tape, gradient, *incoming, n)
    return gradient


# matrix -> the node curvatures, the edge curvatures, the edge resistances, and a tape.
measure = operator(
    "dense_curvature",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda matrix: curvature.measure(TWIN, matrix),
    results=3,
    saved_from=3,
)
