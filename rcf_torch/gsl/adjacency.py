"""The weighted graph that passes from a generator to the GCNs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from rcf_torch.engines.knn_edges import sorted_keys


class Pattern(NamedTuple):
    """Undirected edges, and the messages along them."""

    edges: Tensor  # (2, U), each once
    messages: EdgeIndex  # both directions and a self-loop at each node, sorted by target
    edge_of: Tensor  # for each message its edge; U + i for the self-loop of node i

    @classmethod
    def of(cls, edges: Tensor, num_nodes: int) -> "Pattern":
        count, loops = edges.shape[1], torch.arange(num_nodes, device=edges.device).expand(2, -1)
        entries = torch.cat([edges.flip(0), edges, loops], 1)
        size = entries.shape[1]
        order = sorted_keys(entries[1] * size + torch.arange(size, device=edges.device)) % size
        entries = torch.stack([side.index_select(0, order) for side in entries])
        messages = EdgeIndex(entries, sparse_size=(num_nodes, num_nodes), sort_order="col")
        return cls(edges, messages, order - count * (order >= count))


class Propagation(NamedTuple):
    """The matrix that a GCN multiplies by: weights on sorted messages, or dense without any."""

    messages: EdgeIndex | None
    weight: Tensor


class Adjacency(NamedTuple):
    """A weight ``(U,)`` for each edge of a pattern, or without one a symmetric ``(n, n)``."""

    pattern: Pattern | None
    weight: Tensor

    def normalised(self) -> Propagation:
        """``D^-½ (W + I) D^-½``."""
        if self.pattern is None:
            weight = self.weight + torch.diag(self.weight.new_ones(len(self.weight)))
            scale = weight.sum(1).rsqrt()
            return Propagation(None, scale[:, None] * weight * scale)
        (low, high), messages, edge_of = self.pattern
        degree = self.weight.new_ones(messages.get_sparse_size(1))
        degree = degree.scatter_add(0, low, self.weight).scatter_add(0, high, self.weight)
        scale = degree.rsqrt()
        weight = scale.index_select(0, low) * self.weight * scale.index_select(0, high)
        return Propagation(messages, torch.cat([weight, 1 / degree]).index_select(0, edge_of))

    def edges(self) -> tuple[Tensor, Tensor]:
        """The ``edge_index`` and the weights of the edges that exist, each once."""
        if self.pattern is None:
            index = self.weight.triu(1).nonzero().T
            return index, self.weight[index[0], index[1]]
        return self.pattern.edges[:, self.weight > 0], self.weight[self.weight > 0]
