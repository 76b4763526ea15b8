"""What the public functions need from a graph, in whichever form it came."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from rcf_torch.engines import (
    dense_curvature,
    dense_flow,
    dense_loss,
    geometry,
    native,
    precision,
    sparse_flow,
)
from rcf_torch.engines.geometry import FlowOptions
from rcf_torch.engines.layout import DenseLayout, Layout
from rcf_torch.engines.sparse import SparseLayout
from rcf_torch.graph import checks

_FAINT = 1e-290


class Graph(ABC):
    """A checked graph. Its methods return results in the caller's form, order, type and device."""

    layout: Layout
    dtype: torch.dtype
    device: torch.device
    # Where values cannot be read, as under compile or vmap: whether the checks would have passed.
    is_sound: Tensor | None = None
    # Where they can: the smallest positive weight and the largest one.
    smallest, largest = math.inf, 0.0

    @abstractmethod
    def weight(self) -> Tensor:
        """The weights as `layout` stores them. The dense engines take care of self-loops."""

    def weight_for(self, float32_span: float = precision.FLOAT32_SPAN) -> Tensor:
        """`weight`, in float64 if the work needs that where weights lie farther apart than this."""
        weight = self.weight()
        if precision.fits_float32(self.smallest, self.largest, float32_span):
            return weight
        return weight.double()

    def require(self, condition: Tensor) -> None:
        """Make every result NaN unless `condition` holds."""
        self.is_sound = condition if self.is_sound is None else self.is_sound & condition

    def check_faint_links(self) -> None:
        """Refuse a graph that only weights too small for float64's arithmetic hold together."""
        faint = _FAINT * max(self.largest, 1)
        if self.smallest < faint and not self._holds_without(faint):
            raise ValueError(
                f"only weights below {faint:.0e} join some parts of this graph, and float64 cannot "
                "work with those: scale the weights up, or set the smallest to 0"
            )

    def _holds_without(self, faint: float) -> bool:
        weight = self.weight().detach()
        patterns = (weight > 0, weight >= faint)
        return torch.equal(*(self.layout.find_components(kept.double()) for kept in patterns))

    def measure(self) -> tuple[Tensor, Tensor, Tensor]:
        """The curvatures of the nodes and the edges, and the edges' resistances, in the layout."""
        weight = self.weight_for(precision.FLOAT32_SPAN_FOR_CURVATURE)
        if isinstance(self.layout, DenseLayout):
            return dense_curvature.measure(weight, self.layout.is_native)
        return geometry.measure(self.layout, weight)

    def flowed(self, options: FlowOptions) -> Tensor:
        """`weight` after a flow."""
        # The stable rule divides κ by its largest possible size, and the rounding with it.
        weight = self.weight_for(
            precision.FLOAT32_SPAN_FOR_CURVATURE if options.paper else precision.FLOAT32_SPAN
        )
        if isinstance(self.layout, SparseLayout):
            flowed = sparse_flow.flow(self.layout, weight, options)
        else:
            assert isinstance(self.layout, DenseLayout)
            flowed = dense_flow.flow(weight, options, self.layout.is_native)
        # A stable step changes log w by at most 2η, so a short flow needs no look at its result.
        is_short = not options.paper and options.steps * abs(options.eta) <= 3
        if not (is_short and flowed.dtype is self.dtype):
            self._check_range(weight, flowed, options)
        return flowed

    def _check_range(self, before: Tensor, after: Tensor, options: FlowOptions) -> None:
        returned = after.detach().to(self.dtype)
        holds = returned.isfinite().all() & (returned.count_nonzero() == before.count_nonzero())
        if not native.can_read(after):
            self.require(holds)
        elif not holds:
            raise ValueError(
                f"the weights leave the range of {self.dtype} within {options.steps} steps of eta="
                f"{options.eta:g}. With hubs or leaves a flow never settles: take fewer steps, or "
                "use a wider type"
            )

    def loss(self, target: float | None) -> Tensor:
        """The curvature loss of each graph."""
        if isinstance(self.layout, SparseLayout):
            return self.returned(sparse_flow.loss(self.layout, self.weight(), target))
        assert isinstance(self.layout, DenseLayout)
        return self.returned(dense_loss.loss(self.weight(), target, self.layout.is_native))

    @abstractmethod
    def resistance(self) -> Tensor:
        """Of the pairs that the graph was read with; without any, of its own entries."""

    @abstractmethod
    def flow(self, options: FlowOptions) -> Tensor: ...

    @abstractmethod
    def per_edge(self, values: Tensor) -> Tensor: ...

    def returned(self, values: Tensor) -> Tensor:
        """Values per node or per graph, which need only their type and device back."""
        if values.dtype is not self.dtype:
            values = self._narrowed(values)
        if self.is_sound is not None:
            values = checks.nan_unless(self.is_sound, values)
        return values if values.device == self.device else values.to(self.device)

    def _narrowed(self, values: Tensor) -> Tensor:
        """An overflow to infinity would pass for a pair in different components."""
        narrow = values.to(self.dtype)
        overflows = narrow.isinf() & values.isfinite()
        if not native.can_read(values):
            self.require(~overflows.any())
        elif overflows.any():
            raise ValueError(
                f"a result is {float(values.detach()[overflows][0]):g}, which {self.dtype} cannot "
                "hold: pass the weights in a wider type, or scale them"
            )
        return narrow
