"""The flow layer's arithmetic: a mini-batch's DGSL-RCF graph, and its rows mixed along it."""

import torch
from torch import Tensor

from rcf_torch import flow_rules
from rcf_torch._runtime import memory, native, precision
from rcf_torch._runtime.operator import needs_tape, operator
from rcf_torch.engines import choice
from rcf_torch.engines.base import Engine, FlowOptions
from rcf_torch.engines.components import divided_by_largest
from rcf_torch.engines.dense import fused_flow, tapes
from rcf_torch.engines.dense.blocked_engine import TWIN
from rcf_torch.engines.points import affinity


def mix(
    rows: Tensor, k: int, lam: float, options: FlowOptions, backend: native.Backend
) -> tuple[Tensor, Tensor]:
    """Eq. 13 applied to `rows` (n, d), and the graph (n, n) that it used."""
    n = rows.shape[0]
    engine, rows = choice.for_matrices(rows, n, backend), precision.at_least_float32(rows)
    if n < 2:
        return rows.clone(), rows[:, :0] @ rows[:, :0].mT
    if not (engine.kind == "kernel" and fused_flow.has_kernel(options)):
        memory.check_like(rows, 16 * n * n, "the graph of this batch")
        return _unfused(engine, rows, min(k, n - 1), lam, options)
    slots = max(options.steps, 1) if needs_tape(rows) else 1
    memory.check_like(
        rows, _tape_size(n, slots, options.rule) + 4 * n * n, "the graph of this batch"
    )
    mixed, graph, *_ = _fused(rows, slots, min(k, n - 1), lam, *options.for_operators())
    return mixed, graph


def _unfused(
    engine: Engine, rows: Tensor, k: int, lam: float, options: FlowOptions
) -> tuple[Tensor, Tensor]:
    with precision.without_autocast(rows):
        # In float32 the two products would cancel inside a tight cluster.
        wide = precision.in_float64(rows)
        centred = wide - wide.mean(0)
        start = affinity.dense_knn(centred @ centred.mT, k, rows.dtype).to(rows)
        graph = divided_by_largest(engine, flow_rules.flow(engine, start, options))
        mixing = lam * precision.in_float64(graph)
        mixing = mixing + torch.eye(len(rows), dtype=wide.dtype, device=wide.device)
        return (mixing / mixing.sum(-1, keepdim=True) @ wide).to(rows), graph


def _tape_size(n: int, slots: int, rule: str) -> int:
    return tapes.record_size("layer", n) + slots * tapes.record_size(rule, n)


def _fake(
    rows: Tensor, slots: int, k: int, lam: float, rule: str, *_: object
) -> tuple[Tensor, ...]:
    n = rows.shape[0]
    shapes = rows.shape, (n, n), (n, n), rows.shape, (_tape_size(n, slots, rule),)
    return tuple(rows.new_empty(shape) for shape in shapes)


def _forward(
    rows: Tensor,
    slots: int,
    k: int,
    lam: float,
    rule: str,
    steps: int,
    eta: float,
    center: bool,
    leak: float,
    floor: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    (n, dimensions), rows = rows.shape, rows.contiguous()
    with precision.without_autocast(rows):
        centred = rows - rows.mean(0)  # An offset would drown the distances in the Gram matrix.
        gram = centred @ centred.mT
        graph, mixing = torch.empty_like(gram), torch.empty_like(gram)
        tape = rows.new_zeros(_tape_size(n, slots, rule))
        tensors = rows, gram, graph, mixing, tape
        options = n, dimensions, slots, k, lam, (steps, eta, center, leak, floor)
        native.launch(f"{rule}_layer", 1, n, *tensors, *options)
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
    lam: float,
    rule: str,
    steps: int,
    eta: float,
    center: bool,
    leak: float,
    floor: float,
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
            g if g is None else g.contiguous() for g in (graph_gradient, incoming)
        )
        inputs = rows.contiguous(), graph, mixing, by_graph, by_mixed, by_mixing, tape
        options = n, dimensions, slots, lam, (steps, eta, center, leak, floor)
        native.launch(f"{rule}_layer_backward", 1, n, *inputs, springs, gradient, *options)
        return gradient.addmm_(springs, centred)


_fused = operator(
    "flow_layer",
    forward=_forward,
    fake=_fake,
    backward=_backward,
    twin=lambda rows, _, k, lam, *options: _unfused(TWIN, rows, k, lam, FlowOptions(*options)),
    results=2,
)
