"""What the public functions need from a graph, in whichever form it came."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch.engines.base import Engine
from rcf_torch.graph import checks

# Edge values from an engine and its weights, sound at every entry.
Quantity = Callable[[Engine, Tensor], Tensor]

_FAINT = 1e-290


class Graph(ABC):
    """A checked graph: its engine, its weights there, and the way back to the caller's form."""

    engine: Engine
    dtype: torch.dtype  # This and the device are the caller's.
    device: torch.device
    pairs: Tensor | None = None  # that the caller asks about
    # Where values cannot be read, as under compile or vmap: whether the checks would have passed.
    is_sound: Tensor | None = None
    # Where they can: the smallest positive weight and the largest one.
    smallest, largest = math.inf, 0.0
    has_only_edges = False  # Whether the caller gets values of edges alone, and of no other pairs.

    @abstractmethod
    def stored_weight(self) -> Tensor:
        """The weights as the engine's edge values, in at least float32."""

    @abstractmethod
    def per_entry(self, values: Tensor) -> Tensor:
        """Edge values in the caller's form, order, type and device."""

    @abstractmethod
    def as_weights(self, weight: Tensor) -> Tensor:
        """The same for new weights, which parallel entries share in their old proportion."""

    @abstractmethod
    def per_pair(self, quantity: Quantity, weight: Tensor) -> Tensor:
        """A quantity between the `pairs`, in the caller's type and device."""

    def weight(self, float32_span: float = precision.FLOAT32_SPAN) -> Tensor:
        """The weights, in float64 if they lie farther apart than the work allows in float32."""
        weight = self.stored_weight()
        if precision.fits_float32(self.smallest, self.largest, float32_span):
            return weight
        return weight.double()

    def require(self, condition: Tensor) -> None:
        """Make every result NaN unless `condition` holds."""
        self.is_sound = condition if self.is_sound is None else self.is_sound & condition

    def check_faint_links(self) -> None:
        """Refuse a graph that only weights too small for float64's arithmetic hold together."""
        faint = _FAINT * max(self.largest, 1)
        if self.smallest >= faint:
            return
        weight = self.stored_weight().detach()
        with_them, without = (
            self.engine.components(kept.double()) for kept in (weight > 0, weight >= faint)
        )
        if not torch.equal(with_them, without):
            raise ValueError(
                f"only weights below {faint:.0e} join some parts of this graph, and float64 cannot "
                "work with those: scale the weights up, or set the smallest to 0"
            )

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
