"""The curvatures of a batch of weight matrices, as one kernel call each way."""

from torch import Tensor

from rcf_torch.engines import dense, dense_flow, geometry, native, tapes
from rcf_torch.engines.layout import DenseLayout
from rcf_torch.engines.operator import empty_like, operator


def measure(matrix: Tensor, is_native: bool) -> tuple[Tensor, Tensor, Tensor]:
    """As `geometry.measure`."""
    graphs, n = dense.extent(matrix)
    if is_native and n and dense.fits_one_team(matrix, n, graphs):
        return _fused(matrix)[:3]
    return geometry.measure(DenseLayout(is_native), dense_flow.edges_of(matrix))


def _outputs(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    graphs, n = dense.extent(matrix)
    tape = matrix.new_zeros(graphs * tapes.flow_record(n))
    return matrix.new_empty(matrix.shape[:-1]), empty_like(matrix), empty_like(matrix), tape


def _forward(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    (graphs, n), outputs = dense.extent(matrix), _outputs(matrix)
    native.launch("curvature", graphs, n, matrix.contiguous(), *outputs, n)
    return outputs


def _backward(
    matrix: Tensor,
    tape: Tensor,
    by_node: Tensor | None,
    by_edge: Tensor | None,
    by_resistance: Tensor | None,
) -> Tensor:
    (graphs, n), gradient = dense.extent(matrix), empty_like(matrix)
    incoming = [0 if g is None else g.contiguous() for g in (by_node, by_edge, by_resistance)]
    native.launch("curvature_backward", graphs, n, tape, gradient, *incoming, n)
    return gradient


_fused = operator(
    "dense_curvature",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda matrix: measure(matrix, is_native=False),
    results=3,
    saved_from=3,
)
