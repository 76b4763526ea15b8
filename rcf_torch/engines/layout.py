"""Where a graph's per-edge values are stored, so that each formula is written once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from rcf_torch.engines import dense


class Layout(ABC):
    """Per-edge values have the shape of the weights; per-node values are (..., n).

    A place of weight 0 is no edge. Summing over nodes meets each edge once at either end.
    """

    @abstractmethod
    def resistance(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The resistances, sound on the edges, and for each node one that names its component."""

    def edge_resistance(self, weight: Tensor) -> Tensor:
        """The resistances alone, sound on the edges."""
        return self.connected_resistance(weight)

    @abstractmethod
    def connected_resistance(self, weight: Tensor) -> Tensor:
        """The resistances, sound at every place: infinite between components."""

    @abstractmethod
    def components(self, weight: Tensor) -> Tensor:
        """For each node, one that names its component."""

    def find_components(self, weight: Tensor) -> Tensor:
        """The same, for weights whose zeros need not be those of the graph."""
        return self.components(weight)

    @abstractmethod
    def sum_at_nodes(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def max_at_nodes(self, values: Tensor) -> Tensor:
        """For values of at least 0, each met at one end or at both; not differentiable."""

    @abstractmethod
    def sum_of_ends(self, node_values: Tensor) -> Tensor: ...

    @abstractmethod
    def either_end(self, node_values: Tensor) -> Tensor:
        """For values that are equal throughout a component."""


@dataclass
class DenseLayout(Layout):
    """Symmetric matrices (..., n, n) with a zero diagonal."""

    is_native: bool

    def resistance(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        resistance, component = dense.resistance(weight, self.is_native)
        return resistance, component.long()

    def connected_resistance(self, weight: Tensor) -> Tensor:
        return dense.resistance(weight, self.is_native)[0]

    def components(self, weight: Tensor) -> Tensor:
        return dense.components(weight, self.is_native)

    def sum_at_nodes(self, values: Tensor) -> Tensor:
        return values.sum(-1)

    def max_at_nodes(self, values: Tensor) -> Tensor:
        return values.detach().amax(-1) if values.shape[-1] else values.detach().sum(-1)

    def sum_of_ends(self, node_values: Tensor) -> Tensor:
        return node_values[..., :, None] + node_values[..., None, :]

    def either_end(self, node_values: Tensor) -> Tensor:
        return node_values[..., None]
