"""What an engine provides, so that each formula above it is written once."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from torch import Tensor

Kind = Literal["kernel", "blocked", "twin", "sparse", "edges"]
# What an operator takes in place of an engine: its kind, and a sparse one's edges and plan.
Key = tuple[Kind, Tensor | None, Tensor | None]


class FlowOptions(NamedTuple):
    rule: str
    steps: int
    eta: float
    center: bool = True


class Elimination(NamedTuple):
    """The factor of ``L + diag(ground)``."""

    shares: Tensor  # in the engine's own layout
    inverse_pivots: Tensor  # (..., n): 1/d_v, and 0 at the last node of a component without ground
    component: Tensor  # (..., n): for each node, a node that names its component


class Engine(ABC):
    """A way to store the values of a graph, and to eliminate its nodes.

    Edge values have the shape of the weights: a symmetric matrix (..., n, n), or a vector with an
    entry for each edge. Node values are (..., n). An entry of weight 0 is no edge.
    """

    kind: Kind
    entries_per_edge: int

    @property
    def key(self) -> Key:
        return self.kind, None, None

    # Storage.

    @abstractmethod
    def node_shape(self, weight: Tensor) -> tuple[int, ...]: ...

    @abstractmethod
    def from_edges(self, values: Tensor, n: int) -> Tensor:
        """Edge values, from a vector in the numbering that `choice.arrange` gave the edges."""

    def without_loops(self, weight: Tensor) -> Tensor:
        """Exactly symmetric, and without self-loops. The kernels see to that themselves."""
        return weight

    def with_loops(self, weight: Tensor, original: Tensor) -> Tensor:
        return weight

    @abstractmethod
    def as_matrix(self, values: Tensor) -> Tensor:
        """Edge values as the PyTorch twin stores them."""

    @abstractmethod
    def from_matrix(self, matrix: Tensor) -> Tensor: ...

    # Between nodes and edges.

    @abstractmethod
    def sum_at_nodes(self, values: Tensor) -> Tensor:
        """Each edge counts at both its ends."""

    @abstractmethod
    def max_at_nodes(self, values: Tensor) -> Tensor:
        """For values of at least 0, each met at one end or at both; not differentiable."""

    @abstractmethod
    def at_ends(self, node_values: Tensor) -> tuple[Tensor, Tensor]:
        """The values at either end of each edge. They broadcast to edge values."""

    @abstractmethod
    def at_one_end(self, node_values: Tensor) -> Tensor:
        """For values that are equal throughout a component."""

    def sum_of_ends(self, node_values: Tensor) -> Tensor:
        first, second = self.at_ends(node_values)
        return first + second

    @abstractmethod
    def difference_products(self, x: Tensor, y: Tensor) -> Tensor:
        """``(x_i - x_j) · (y_i - y_j)`` on each edge, for (..., n, d); not differentiable."""

    @abstractmethod
    def components(self, weight: Tensor, resistance: Tensor | None = None) -> Tensor:
        """For each node, the last node of its component. Its `edge_resistance` may save work."""

    # Elimination, which all but `EdgeEngine` have.
    # The first two are differentiable, and `factor` makes the others so.

    def resistance(self, weight: Tensor) -> Tensor:
        """Sound at every entry: infinite between components."""
        raise NotImplementedError

    def edge_resistance(self, weight: Tensor) -> Tensor:
        """Sound only on the edges."""
        return self.resistance(weight)

    def empty_shares(self, weight: Tensor) -> Tensor:
        raise NotImplementedError

    def eliminate(self, weight: Tensor, ground: Tensor) -> Elimination:
        raise NotImplementedError

    def substitute(self, shares: Tensor, sources: Tensor, overwrite: bool = False) -> Tensor:
        """The potentials (..., n, d): 0 at the last node of a component without ground."""
        raise NotImplementedError

    def green(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        """``Z = (L + diag(ground))⁻¹`` as edge values, and its diagonal."""
        raise NotImplementedError

    def green_sandwich(
        self, weight: Tensor, ground: Tensor, green: Tensor, on_edges: Tensor, diagonal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """``Z M Z`` in the same way, for the symmetric M with these entries."""
        raise NotImplementedError

    def grounded_resistance(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        """With the ground as one more node: the resistances of the edges, and those to it."""
        raise NotImplementedError

    # Shortcuts: one kernel for many steps. None leaves the work to the formulas in PyTorch.

    def fused_curvature(self, weight: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
        return None

    def fused_loss(self, weight: Tensor, target: float | None) -> Tensor | None:
        return None

    def fused_flow(self, weight: Tensor, options: FlowOptions) -> Tensor | None:
        return None
