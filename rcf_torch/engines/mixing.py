"""The flow layer's arithmetic: a mini-batch's DGSL-RCF graph, and its rows mixed along it."""

import torch
from torch import Tensor

from rcf_torch.engines import affinity, dense, geometry, memory, native, precision, tapes
from rcf_torch.engines.layout import DenseLayout
from rcf_torch.engines.operator import needs_tape, operator


def mix(
    rows: Tensor, k: int, steps: int, eta: float, lam: float, backend: native.Backend
) -> tuple[Tensor, Tensor]:
    """Eq. 13 applied to `rows` (n, d), and the graph (n, n) that it used."""
    is_native, n = native.is_chosen(backend, rows), rows.shape[0]
    dense.check_size(n, is_native)
    rows = precision.at_least_float32(rows)
    if n < 2:
        return rows.clone(), rows[:, :0] @ rows[:, :0].mT
    options = min(k, n - 1), steps, eta, lam
    slots = max(steps, 1) if needs_tape(rows) else 1
    kept = _tape_size(n, slots) if is_native else slots * geometry.MATRICES_KEPT_BY_A_STEP * n * n
    memory.check_like(rows, kept + 4 * n * n, "the graph of this batch")
    if not (is_native and dense.fits_one_team(rows, n)):
        return _unfused(rows, *options, is_native)
    mixed, graph, *_ = _fused(rows, slots, *options)
    return mixed, graph


def _unfused(
    rows: Tensor, k: int, steps: int, eta: float, lam: float, is_native: bool = False
) -> tuple[Tensor, Tensor]:
    layout = DenseLayout(is_native)
    with precision.without_autocast(rows):
        # In float32 the two products would cancel inside a tight cluster.
        wide = precision.in_float64(rows)
        centred = wide - wide.mean(0)
        start = affinity.dense_knn(centred @ centred.mT, k, rows.dtype).to(rows)
        flowed = geometry.flow(layout, start, geometry.FlowOptions(steps, eta))
        graph = geometry.divided_by_largest(layout, flowed)
        mixing = lam * precision.in_float64(graph)
        mixing = mixing + torch.eye(len(rows), dtype=wide.dtype, device=wide.device)
        return (mixing / mixing.sum(-1, keepdim=True) @ wide).to(rows), graph


def _tape_size(n: int, slots: int) -> int:
    return tapes.layer_record(n) + slots * tapes.flow_record(n)


def _fake(rows: Tensor, slots: int, *_: object) -> tuple[Tensor, ...]:
    n = rows.shape[0]
    shapes = rows.shape, (n, n), (n, n), rows.shape, (_tape_size(n, slots),)
    return tuple(rows.new_empty(shape) for shape in shapes)


def _forward(
    rows: Tensor, slots: int, k: int, steps: int, eta: float, lam: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    (n, dimensions), rows = rows.shape, rows.contiguous()
    with precision.without_autocast(rows):
        centred = rows - rows.mean(0)  # An offset would drown the distances in the Gram matrix.
        gram = centred @ centred.mT
        graph, mixing = torch.empty_like(gram), torch.empty_like(gram)
        tape = rows.new_zeros(_tape_size(n, slots))
        tensors = rows, gram, graph, mixing, tape
        native.launch("layer", 1, n, *tensors, n, dimensions, slots, k, steps, eta, lam)
        return mixing @ rows, graph, mixing, centred, tape


def _backward(
    rows: Tensor,
    graph: Tensor,
    mixing: Tensor,
    centred: Tensor,
    tape: Tensor,
    incoming: Tensor | None,
    graph_gradient: Tensor | None,
    slots: int,
    k: int,
    steps: int,
    eta: float,
    lam: float,
) -> Tensor:
    assert slots >= steps, "the forward pass did not record every step"
    (n, dimensions), springs = rows.shape, torch.empty_like(graph)
    with precision.without_autocast(rows):
        if incoming is None:
            by_mixing, gradient = torch.zeros_like(graph), torch.zeros_like(centred)
        else:
            # Each row of `mixing` sums to 1, so the centred rows give it the same gradient.
            by_mixing, gradient = incoming @ centred.mT, mixing.mT @ incoming
        by_graph, by_mixed = (
            0 if g is None else g.contiguous() for g in (graph_gradient, incoming)
        )
        inputs = rows.contiguous(), graph, mixing, by_graph, by_mixed, by_mixing, tape
        options = n, dimensions, slots, steps, eta, lam
        native.launch("layer_backward", 1, n, *inputs, springs, gradient, *options)
        return gradient.addmm_(springs, centred)


_fused = operator(
    "flow_layer",
    forward=_forward,
    fake=_fake,
    backward=_backward,
    twin=lambda rows, _, *options: _unfused(rows, *options),
    results=2,
)
