"""The coherence of a batch of weight matrices, as one kernel call each way."""

from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import empty_like, operator
from rcf_torch.engines.dense.base import extent
from rcf_torch.engines.dense.blocked_engine import TWIN


def _outputs(matrix: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return empty_like(matrix), matrix.new_empty(matrix.shape[:-1])


def _forward(matrix: Tensor, leak: float) -> tuple[Tensor, Tensor]:
    (graphs, n), (coherence, root) = extent(matrix), _outputs(matrix)
    native.launch("coherence", graphs, n, matrix.contiguous(), coherence, root, n, leak)
    return coherence, root


def _backward(
    matrix: Tensor, coherence: Tensor, root: Tensor, incoming: Tensor, leak: float
) -> Tensor:
    (graphs, n), gradient = extent(matrix), empty_like(matrix)
    inputs = coherence.contiguous(), root.contiguous(), incoming.contiguous()
    native.launch("coherence_backward", graphs, n, *inputs, gradient, n, leak)
    return gradient


# (matrix, leak) -> the coherences, and √Z_ii.
measure = operator(
    "dense_coherence",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=TWIN.traceable_coherence,
    saved_from=0,
)
