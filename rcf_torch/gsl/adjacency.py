"""The weighted graph that passes from a generator to the GCNs."""

from typing import NamedTuple

from torch import Tensor
from torch_geometric import EdgeIndex


class Pattern(NamedTuple):
    """Undirected edges, and the messages along them."""

    edges: Tensor  # (2, U), each once
    messages: EdgeIndex  # both directions, sorted by target
    edge_of: Tensor  # for each message its edge

    @classmethod
    def of(cls, edges: Tensor, both: Tensor, edge_of: Tensor, num_nodes: int) -> "Pattern":
        """From the edges, their sorted entries in both directions, and the edge of each entry."""
        size = num_nodes, num_nodes
        return cls(edges, EdgeIndex(both.flip(0), sparse_size=size, sort_order="col"), edge_of)


class Propagation(NamedTuple):
    """The matrix that a GCN multiplies by: weights on sorted messages, or dense without any."""

    messages: EdgeIndex | None
    weight: Tensor
    own: Tensor  # the weight of each node's self-loop

    def dense(self) -> "Propagation":
        if self.messages is None:
            return self
        (source, target), n = self.messages.as_tensor(), len(self.own)
        matrix = self.weight.new_zeros(n * n).scatter_add_(0, target * n + source, self.weight)
        return Propagation(None, matrix.view(n, n), self.own)


class Adjacency(NamedTuple):
    """A weight ``(U,)`` for each edge of a pattern, or without one a symmetric ``(n, n)``."""

    pattern: Pattern | None
    weight: Tensor

    def normalised(self) -> Propagation:
        """``D^-½ (W + I) D^-½``."""
        if self.pattern is None:
            scale = (1 + self.weight.sum(1)).rsqrt()
            return Propagation(None, scale[:, None] * self.weight * scale, scale.square())
        (low, high), messages, edge_of = self.pattern
        degree = self.weight.new_ones(messages.get_sparse_size(1))
        degree = degree.scatter_add(0, low, self.weight).scatter_add(0, high, self.weight)
        scale = degree.rsqrt()
        weight = scale.index_select(0, low) * self.weight * scale.index_select(0, high)
        return Propagation(messages, weight.index_select(0, edge_of), 1 / degree)

    def edges(self) -> tuple[Tensor, Tensor]:
        """The ``edge_index`` and the weights of the edges that exist, each once."""
        if self.pattern is None:
            index = self.weight.triu(1).nonzero().T
            return index, self.weight[index[0], index[1]]
        return self.pattern.edges[:, self.weight > 0], self.weight[self.weight > 0]
