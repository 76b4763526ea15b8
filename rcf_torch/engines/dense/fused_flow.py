"""A whole flow on a batch of weight matrices, as one kernel call each way."""

from torch import Tensor

from rcf_torch import flow_rules
from rcf_torch._runtime import memory, native
from rcf_torch._runtime.operator import empty_like, needs_tape, operator
from rcf_torch.engines.base import FlowOptions
from rcf_torch.engines.dense import tapes
from rcf_torch.engines.dense.base import extent
from rcf_torch.engines.dense.blocked_engine import TWIN


def has_kernel(options: FlowOptions) -> bool:
    if options.rule == "coherence":
        return options.center and options.sketch is None and flow_rules.is_gentle(options)
    return options.rule == "stable"


def flow(matrix: Tensor, options: FlowOptions) -> Tensor:
    slots = options.steps if needs_tape(matrix) else 1
    memory.check_like(matrix, _tape_size(matrix, slots, options.rule), "the record of this flow")
    return _flow(matrix, slots, *options.for_operators())[0]


def _tape_size(matrix: Tensor, slots: int, rule: str) -> int:
    graphs, n = extent(matrix)
    return graphs * slots * tapes.record_size(rule, n)


def _outputs(matrix: Tensor, slots: int, rule: str, *_: object) -> tuple[Tensor, Tensor]:
    return empty_like(matrix), matrix.new_zeros(_tape_size(matrix, slots, rule))


def _forward(
    matrix: Tensor,
    slots: int,
    rule: str,
    steps: int,
    eta: float,
    center: bool,
    leak: float,
    floor: float,
) -> tuple[Tensor, Tensor]:
    (graphs, n), (result, tape) = extent(matrix), _outputs(matrix, slots, rule)
    options = steps, eta, center, leak, floor
    native.launch(f"{rule}_flow", graphs, n, matrix.contiguous(), result, tape, n, slots, options)
    return result, tape


def _backward(
    matrix: Tensor,
    result: Tensor,
    tape: Tensor,
    incoming: Tensor,
    slots: int,
    rule: str,
    steps: int,
    eta: float,
    center: bool,
    leak: float,
    floor: float,
) -> Tensor:
    assert slots == steps, "the forward pass did not record every step"
    (graphs, n), gradient = extent(matrix), empty_like(matrix)
    tensors = matrix.contiguous(), result.contiguous(), incoming.contiguous(), tape, gradient
    native.launch(
        f"{rule}_flow_backward", graphs, n, *tensors, n, (steps, eta, center, leak, floor)
    )
    return gradient


_flow = operator(
    "dense_flow",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda matrix, _, *options: (flow_rules.flow(TWIN, matrix, FlowOptions(*options)),),
    saved_from=0,
)
