"""Reading the conductances from a graph's nodes to the ground."""

import math

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch.engines.factor.elimination import GroundedFactor, factorise
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph

Ground = Tensor | float | None


def widest_type(given: Graph, *others: object) -> torch.dtype:
    dtype = given.dtype
    for other in others:
        if isinstance(other, Tensor) and other.is_floating_point():
            dtype = torch.promote_types(dtype, other.dtype)
    return dtype


class Grounded:
    """A graph's weights and ground, checked, and in the type to work in. Results get `dtype`.

    A pinned node is cut out: its edges become ground for its neighbours, and it keeps a ground of
    1.
    """

    is_pinned: Tensor | None = None
    may_float = True  # Unless every node is known to have some ground.

    def __init__(self, given: Graph, ground: Ground, dtype: torch.dtype) -> None:
        given.dtype, self.weight = dtype, given.weight()
        if dtype == torch.float64:
            self.weight = self.weight.double()
        shape = tuple(given.engine.node_shape(self.weight))
        if ground is None:
            self.ground = self.weight.new_zeros(shape)
        elif isinstance(ground, Tensor):
            self._read(given, checks.as_weights(ground).to(self.weight.device), shape)
        elif 0 < ground <= checks.HEAVIEST:
            self._widen_for(given, ground, ground)
            self.ground, self.may_float = self.weight.new_full(shape, ground), False
        else:
            self._read(given, self.weight.new_full((), ground, dtype=torch.float64), shape)

    def factorise(self, given: Graph) -> GroundedFactor:
        return factorise(given.engine, self.weight, self.ground, self.may_float)

    def _widen_for(self, given: Graph, smallest: float, largest: float) -> None:
        extremes = min(smallest, given.smallest), max(largest, given.largest)
        if not precision.fits_float32(*extremes, precision.FLOAT32_SPAN):
            self.weight = self.weight.double()

    def _read(self, given: Graph, ground: Tensor, shape: tuple[int, ...]) -> None:
        if ground.dim() and tuple(ground.shape) not in (shape, shape[-1:]):
            allowed = " or ".join(map(str, dict.fromkeys([shape[-1:], shape])))
            raise ValueError(
                f"ground must be a number or have shape {allowed}, not {tuple(ground.shape)}"
            )
        is_pinned, is_readable = ground == math.inf, native.can_read(ground)
        finite = ground.masked_fill(is_pinned, 0)
        if is_readable:
            checks.weights("ground", finite)
            self._widen_for(given, *checks.positive_range(finite))
            self.may_float = not ground.all()
        else:
            given.require(checks.are_weights(finite.double()))
            self.weight = self.weight.double()
        self.ground = finite.to(self.weight.dtype).expand(shape)
        if not is_readable or is_pinned.any():
            self._cut_out(given, is_pinned.expand(shape))

    def _cut_out(self, given: Graph, is_pinned: Tensor) -> None:
        engine = given.engine
        first, second = engine.at_ends(is_pinned)
        weight, is_cut = engine.without_loops(self.weight), first | second
        self.ground = (self.ground + engine.sum_at_nodes(weight * is_cut)).masked_fill(is_pinned, 1)
        self.weight, self.is_pinned = weight.masked_fill(is_cut, 0), is_pinned
