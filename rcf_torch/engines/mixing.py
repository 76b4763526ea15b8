"""The flow layer's arithmetic: a mini-batch's DGSL-RCF graph, and its rows mixed along it."""

import torch
from torch import Tensor

from rcf_torch.engines import affinity, dense, dense_flow, geometry, memory, native, precision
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
    memory.check_like(rows, _tape_size(n, slots) + 4 * n * n, "the graph of this batch")
    if not (is_native and dense.fits_one_team(rows, n)):
        return _unfused(rows, *options, is_native)
    mixed, graph, *_ = _fused(rows, slots, *options)
    return mixed, graph


def _unfused(
    rows: Tensor, k: int, steps: int, eta: float, lam: float, is_native: bool = False
) -> tuple[Tensor, Tensor]:
    layout = DenseLayout(is_native)
    with precision.without_autocast(rows):
        centred = rows - rows.mean(0)
        start = affinity.dense_knn(centred @ centred.mT, k)
        flowed = geometry.flow(layout, start, geometry.FlowOptions(steps, eta))
        graph = geometry.divided_by_largest(layout, flowed)
        mixing = torch.eye(len(rows), dtype=rows.dtype, device=rows.device) + lam * graph
        return mixing / mixing.sum(-1, keepdim=True) @ rows, graph


def _tape_size(n: int, slots: int) -> int:
    """At least the size of a LayerTape in csrc/dense/layer_jobs.h."""
    return (slots + 1) * dense_flow.record_size(n)


def _fake(rows: Tensor, slots: int, *_: object) -> tuple[Tensor, ...]:
    n = rows.shape[0]
    shapes = rows.shape, (n, n), (n, n), rows.shape, (_tape_size(n, slots),)
    return tuple(rows.new_empty(shape) for shape in shapes)


def _forward(
    rows: Tensor, slots: int, k: int, steps: int, eta: float, lam: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    n, rows = rows.shape[0], rows.contiguous()
    with precision.without_autocast(rows):
        centred = rows - rows.mean(0)  # An offset would drown the distances in the Gram matrix.
        gram = centred @ centred.mT
        graph, mixing = torch.empty_like(gram), torch.empty_like(gram)
        tape = rows.new_zeros(_tape_size(n, slots))
        native.launch("layer", 1, n, gram, graph, mixing, tape, n, slots, k, steps, eta, lam)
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
    n, springs = rows.shape[0], torch.empty_like(graph)
    with precision.without_autocast(rows):
        # Each row of `mixing` sums to 1, so the centred rows give it the same gradient.
        by_mixing = torch.zeros_like(graph) if incoming is None else incoming @ centred.mT
        by_graph = 0 if graph_gradient is None else graph_gradient.contiguous()
        tensors = graph, mixing, by_graph, by_mixing, tape, springs
        native.launch("layer_backward", 1, n, *tensors, n, slots, steps, eta, lam)
        gradient = springs @ centred
        return gradient if incoming is None else gradient.addmm_(mixing.mT, incoming)


_fused = operator(
    "flow_layer",
    forward=_forward,
    fake=_fake,
    backward=_backward,
    twin=lambda rows, _, *options: _unfused(rows, *options),
    results=2,
)
