"""Reading the conductances from a graph's nodes to the ground."""

import math

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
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

    def __init__(self, given: Graph, ground: Ground, dtype: torch.dtype) -> None:
        given.dtype, weight = dtype, given.weight()
        if dtype == torch.float64:
            weight = weight.double()
        shape = given.engine.node_shape(weight)
        if ground is None:
            self.weight, self.ground = weight, weight.new_zeros(shape)
            return
        if not isinstance(ground, Tensor):
            ground = torch.full((), float(ground), dtype=torch.float64, device=weight.device)
        ground = checks.as_weights(ground).to(weight.device)
        if ground.dim() and tuple(ground.shape) not in (shape, shape[-1:]):
            allowed = " or ".join(map(str, dict.fromkeys([tuple(shape[-1:]), tuple(shape)])))
            raise ValueError(
                f"ground must be a number or have shape {allowed}, not {tuple(ground.shape)}"
            )

        is_pinned = ground == math.inf
        finite = ground.masked_fill(is_pinned, 0)
        if is_readable := native.can_read(ground):
            checks.weights("ground", finite)
            smallest, largest = checks.positive_range(finite)
            smallest, largest = min(smallest, given.smallest), max(largest, given.largest)
        else:
            given.require(checks.are_weights(finite.double()))
        if not (is_readable and precision.fits_float32(smallest, largest, precision.FLOAT32_SPAN)):
            weight = weight.double()
        self.weight, self.ground = weight, finite.to(weight.dtype).expand(shape)
        if not is_readable or is_pinned.any():
            self._cut_out(given, is_pinned.expand(shape))

    def _cut_out(self, given: Graph, is_pinned: Tensor) -> None:
        engine = given.engine
        first, second = engine.at_ends(is_pinned)
        weight, is_cut = engine.without_loops(self.weight), first | second
        self.ground = (self.ground + engine.sum_at_nodes(weight * is_cut)).masked_fill(is_pinned, 1)
        self.weight, self.is_pinned = weight.masked_fill(is_cut, 0), is_pinned
