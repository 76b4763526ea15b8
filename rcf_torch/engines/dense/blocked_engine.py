"""The engines on `blocked`: for matrices too large for one thread block of a GPU, and the twin."""

import torch
from torch import Tensor

from rcf_torch._runtime import memory, native, precision
from rcf_torch._runtime.operator import define, empty_like, needs_tape, operator
from rcf_torch.engines import coherence
from rcf_torch.engines.base import Elimination, FlowOptions, Kind
from rcf_torch.engines.dense import blocked
from rcf_torch.engines.dense.base import DenseEngine, are_apart, symmetric_part

_MATRICES_KEPT_BY_A_STEP = 12  # by autograd, for the backward pass of a flow


class BlockedEngine(DenseEngine):
    kind: Kind = "blocked"
    sweeps: blocked.Sweeps = blocked.NativeSweeps

    def last_plane(self, planes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The resistances of [weight], or their tangent for [weight, tangent]; and components."""
        stacked = precision.for_exact_products(symmetric_part(torch.stack(planes)))
        result, component = blocked.resistance(stacked, self.sweeps)
        return result[-1].to(planes[0].dtype), component

    def resistance(self, weight: Tensor) -> Tensor:
        return _resistance(weight, self.kind)[0] if weight.shape[-1] else weight.clone()

    def coherence(self, weight: Tensor, leak: float) -> Tensor:
        return _coherence(weight, leak, self.kind)[0]

    def components(self, weight: Tensor, resistance: Tensor | None = None) -> Tensor:
        if resistance is not None or not weight.shape[-1]:
            return super().components(weight, resistance)
        run = _components if native.in_transform() else _components_op
        return run(weight.detach(), self.kind)

    def eliminate(self, weight: Tensor, ground: Tensor) -> Elimination:
        n, wide = weight.shape[-1], precision.for_exact_products(symmetric_part(weight))
        if n == 0:
            return Elimination(weight.clone(), ground.clone(), ground.long())
        shares, component = blocked.factorise(wide, ground.to(wide.dtype), self.sweeps)
        shares = shares.to(weight.dtype).contiguous()
        return Elimination(shares, shares.diagonal(0, -2, -1)[..., :n].clone(), component)

    def substitute(self, shares: Tensor, sources: Tensor, overwrite: bool = False) -> Tensor:
        n = sources.shape[-2]
        with precision.without_autocast(sources):
            return blocked.substitute(shares[..., :n, :n], sources).contiguous()

    def green(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        identity = torch.diag_embed(torch.ones_like(ground))
        green = symmetric_part(self.substitute(self.eliminate(weight, ground).shares, identity))
        return green.contiguous(), green.diagonal(0, -2, -1).clone()

    def fused_flow(self, weight: Tensor, options: FlowOptions) -> None:
        """No kernel does it, but a flow that cannot fit is refused before its first step."""
        steps_kept = options.steps if needs_tape(weight) else 1
        numbers = steps_kept * _MATRICES_KEPT_BY_A_STEP * weight.numel()
        memory.check_like(weight, numbers, "the record of this flow")


class TwinEngine(BlockedEngine):
    """The same algorithm with the kernel's work done by tensor operations, for any device."""

    kind = "twin"
    sweeps = blocked.TorchSweeps
    name, most_nodes = "PyTorch fallback", 12_000  # Beyond that it takes minutes.

    def traceable_resistance(self, weight: Tensor) -> Tensor:
        """`resistance` for autograd to differentiate, as often as it likes."""
        # Masking first keeps the meaningless entries between components out of the gradient.
        apart = are_apart(self.components(weight))
        planes = symmetric_part(weight).masked_fill(apart, 0)[None]
        return blocked.resistance(planes, self.sweeps)[0][0].masked_fill(apart, torch.inf)

    def traceable_coherence(self, weight: Tensor, leak: float) -> tuple[Tensor, Tensor]:
        return coherence.from_green(self, self.green, weight, leak)


BLOCKED, TWIN = BlockedEngine(), TwinEngine()


def _engine(kind: str) -> BlockedEngine:
    return TWIN if kind == "twin" else BLOCKED


def _forward(weight: Tensor, kind: str) -> tuple[Tensor, Tensor]:
    resistance, component = _engine(kind).last_plane([weight])
    return resistance.masked_fill(are_apart(component), torch.inf), component.contiguous()


def _backward(weight: Tensor, component: Tensor, incoming: Tensor, kind: str) -> Tensor:
    # R is the gradient of log(spanning-tree sum), so its Jacobian is symmetric, and the
    # vector-Jacobian product is the derivative along the incoming gradient.
    apart = are_apart(component)
    tangent, _ = _engine(kind).last_plane([weight, incoming.masked_fill(apart, 0)])
    return tangent.masked_fill(apart, 0)


def _coherence_forward(weight: Tensor, leak: float, kind: str) -> tuple[Tensor, Tensor]:
    measured, root = coherence.from_green(_engine(kind), _engine(kind).green, weight, leak)
    return measured.contiguous(), root.contiguous()


def _coherence_backward(
    weight: Tensor, measured: Tensor, root: Tensor, incoming: Tensor, leak: float, kind: str
) -> Tensor:
    """As in csrc/dense/coherence.h."""
    engine = _engine(kind)
    incoming = engine.without_loops(incoming)
    across, own = engine.green_sandwich(
        weight, root, measured, incoming, -(incoming * measured).sum(-1)
    )
    first, second = engine.at_ends(root)
    by_weight = 2 * first * second * across - (1 + leak) * engine.sum_of_ends(root * root * own)
    return engine.without_loops(by_weight / 2).contiguous()


def _components(weight: Tensor, kind: str) -> Tensor:
    return blocked.components(symmetric_part(weight)[None], _engine(kind).sweeps).contiguous()


def _empty_components(weight: Tensor, kind: str) -> Tensor:
    return weight.new_empty(weight.shape[:-1], dtype=torch.int64)


_components_op = define("blocked_components", _components, _empty_components)
_coherence = operator(
    "blocked_coherence",
    forward=_coherence_forward,
    fake=lambda weight, *_: (empty_like(weight), weight.new_empty(weight.shape[:-1])),
    backward=_coherence_backward,
    twin=lambda weight, leak, _: TWIN.traceable_coherence(weight, leak),
    saved_from=0,
)
_resistance = operator(
    "blocked_resistance",
    forward=_forward,
    fake=lambda weight, kind: (empty_like(weight), _empty_components(weight, kind)),
    backward=_backward,
    twin=lambda weight, _: (TWIN.traceable_resistance(weight),),
)
