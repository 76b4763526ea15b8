"""What an engine provides, so that each formula above it is written once."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from torch import Tensor

from rcf_torch.engines.iterative.matrices import Matrix

Kind = Literal["kernel", "blocked", "twin", "sparse", "edges"]
# What the work asks of an engine. "products" are those of its weights with some columns.
Need = Literal["factor", "products", "the cheaper", "nothing"]
# What an operator takes in place of an engine: its kind, and a sparse one's edges and plan.
Key = tuple[Kind, Tensor | None, Tensor | None]


class Sketch(NamedTuple):
    size: int
    seed: int


class FlowOptions(NamedTuple):
    rule: str
    steps: int
    eta: float
    center: bool = True
    # These three are for the coherence rule.
    leak: float = 0.0
    floor: float = 0.0  # the least weight, as a share of its component's largest
    sketch: Sketch | None = None

    def for_operators(self) -> tuple[str, int, float, bool, float, float]:
        return self.rule, self.steps, self.eta, self.center, self.leak, self.floor


class Elimination(NamedTuple):
    """The factor of ``L + diag(ground)``."""

    shares: Tensor  # in the engine's own layout
    inverse_pivots: Tensor  # (..., n): 1/d_v, and 0 at the last node of a component without ground
    component: Tensor | None  # as `Engine.components`, where the elimination finds them anyway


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
    def are_loops(self, values: Tensor) -> Tensor:
        """Whether each entry joins a node to itself. It broadcasts to edge values."""

    @abstractmethod
    def as_multiplier(self, values: Tensor) -> Matrix:
        """Edge values without self-loops as a matrix to multiply by."""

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
    def difference_products(self, x: Tensor, y: Tensor, scale: float) -> Tensor:
        """``scale (x_i - x_j) · (y_i - y_j)`` on each edge, for (..., n, d); not differentiable."""

    @abstractmethod
    def dot_products(self, x: Tensor) -> Tensor:
        """``x_i · x_j`` on each edge, for (..., n, d)."""

    @abstractmethod
    def components(self, weight: Tensor, resistance: Tensor | None = None) -> Tensor:
        """For each node, the last node of its component. Its `edge_resistance` may save work."""

    # Elimination, which all but `EdgeEngine` have.
    # The first three are differentiable, and `factor` makes the others so.

    def resistance(self, weight: Tensor) -> Tensor:
        """Sound at every entry: infinite between components."""
        raise NotImplementedError

    def edge_resistance(self, weight: Tensor) -> Tensor:
        """Sound only on the edges."""
        return self.resistance(weight)

    def coherence(self, weight: Tensor, leak: float) -> Tensor:
        """Sound at every entry."""
        raise NotImplementedError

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
