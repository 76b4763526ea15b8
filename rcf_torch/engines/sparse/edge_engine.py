"""A list of edges with no factor: all that work without elimination needs, on any device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime import memory, native
from rcf_torch._runtime.operator import define
from rcf_torch.engines.base import Engine, Key, Kind
from rcf_torch.engines.dense.blocked_engine import TWIN
from rcf_torch.engines.iterative.matrices import Matrix, Rows, SparseMatrix
from rcf_torch.engines.points import distances

MOST_NODES = 100_000_000
MOST_PAIRS = 1_000_000_000
_BYTES_PER_NODE, _BYTES_PER_PAIR = 200, 80


class EdgeEngine(Engine):
    """Edge values are a vector. Its last entry, from node 0 to itself, stands for self-loops."""

    kind: Kind = "edges"
    entries_per_edge = 1

    def __init__(self, ends: Tensor, n: int, is_native: bool = True) -> None:
        self.ends, self.n, self.is_native = ends, n, is_native
        self._rows: Rows | None = None

    @property
    def key(self) -> Key:
        return self.kind, self.ends, None

    def node_shape(self, weight: Tensor) -> tuple[int, ...]:
        return (self.n,)

    def from_edges(self, values: Tensor, n: int) -> Tensor:
        return values

    def are_loops(self, values: Tensor) -> Tensor:
        return self.ends[0] == self.ends[1]

    def as_multiplier(self, values: Tensor) -> Matrix:
        self._rows = self._rows or Rows.of(self.ends, self.n)
        return SparseMatrix(self._rows, values, self.is_native)

    def as_matrix(self, values: Tensor) -> Tensor:
        TWIN.check_size(self.n)
        upper = values.new_zeros(self.n, self.n).index_put((self.ends[0], self.ends[1]), values)
        return upper + upper.mT

    def from_matrix(self, matrix: Tensor) -> Tensor:
        return matrix[self.ends[0], self.ends[1]]

    def sum_at_nodes(self, values: Tensor) -> Tensor:
        # A hub's terms are added one by one, which float32 would not survive.
        wide = values.double()
        sums = wide.new_zeros(self.n).scatter_add_(0, self.ends[0], wide)
        return sums.scatter_add_(0, self.ends[1], wide).to(values.dtype)

    def max_at_nodes(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.n).scatter_reduce_(0, self.ends[0], values.detach(), "amax")

    def at_ends(self, node_values: Tensor) -> tuple[Tensor, Tensor]:
        return node_values.index_select(0, self.ends[0]), node_values.index_select(0, self.ends[1])

    def at_one_end(self, node_values: Tensor) -> Tensor:
        return node_values.index_select(0, self.ends[0])

    def difference_products(self, x: Tensor, y: Tensor, scale: float) -> Tensor:
        return distances.difference_products(x, y, self.ends, self.is_native).mul_(scale)

    def dot_products(self, x: Tensor) -> Tensor:
        # From the distances of the unit rows, so that a short row is not lost beside a long one.
        length = ((x * x).sum(-1) + torch.finfo(x.dtype).tiny).sqrt()
        distance = distances.squared_distances(x / length[:, None], self.ends, self.is_native)
        first, second = self.at_ends(length)
        return (1 - distance / 2) * first * second

    def components(self, weight: Tensor, resistance: Tensor | None = None) -> Tensor:
        return _components_op(weight.detach(), self.ends, self.n, self.is_native)


def checked_node_count(pairs: Tensor, n: int) -> int:
    """Refuse a list that is too large. An n of -1 stands for the largest id plus one."""
    count = pairs.shape[1]
    if n < 0:
        n = int(pairs.max()) + 1 if count else 1
    if n > MOST_NODES or count > MOST_PAIRS:
        raise ValueError(
            f"the sparse engine holds at most {MOST_NODES:,} nodes and {MOST_PAIRS:,} entries, not "
            f"{n:,} and {count:,}; node ids must count from 0"
        )
    memory.check(n * _BYTES_PER_NODE + count * _BYTES_PER_PAIR, f"planning for {n:,} nodes")
    return n


def number_edges(pairs: Tensor, n: int | None, is_native: bool) -> tuple[Tensor, Tensor, Tensor]:
    """For P pairs that name U different edges, in any direction and with repeats:

    the edge of each pair (P,), the lower and the higher end of each edge (2, U + 1), and a tensor
    (n, 0) whose length compilers can follow. Self-loops have the extra edge U.
    """
    return _number_op(pairs, -1 if n is None else n, is_native)


def _number(pairs: Tensor, n: int, is_native: bool) -> tuple[Tensor, Tensor, Tensor]:
    pairs, n = pairs.long().contiguous(), checked_node_count(pairs, n)
    edge_of, ends = (_number_by_kernel if is_native and pairs.is_cpu else _number_by_twin)(pairs, n)
    return edge_of, ends, pairs.new_empty(n, 0)


def _number_by_kernel(pairs: Tensor, n: int) -> tuple[Tensor, Tensor]:
    graph = native.cpu.SimpleGraph(pairs, pairs.shape[1], n)
    ends = np.zeros((2, graph.edges + 1), np.int64)
    ends[0, :-1], ends[1, :-1] = graph.low, graph.high
    return torch.from_numpy(graph.edge_of.astype(np.int64)), torch.from_numpy(ends)


def _number_by_twin(pairs: Tensor, n: int) -> tuple[Tensor, Tensor]:
    low, high = pairs.aminmax(dim=0)
    if len(low) and not (low.min() >= 0 and high.max() < n):
        raise IndexError("a node id is out of range")
    n = max(n, 1)
    keys = torch.cat([torch.where(low == high, n * n, low * n + high), low.new_tensor([n * n])])
    keys, edge_of = keys.unique(return_inverse=True)
    return edge_of[:-1], torch.stack([keys // n % n, keys % n])


def fake_numbering(pairs: Tensor, n: Any, *_: object) -> tuple[Tensor, ...]:
    unknown = torch.library.get_ctx().new_dynamic_size
    shapes: Any = pairs.shape[1], (2, unknown(min=1)), (unknown(min=1) if n < 0 else n, 0)
    return tuple(pairs.new_empty(shape, dtype=torch.int64) for shape in shapes)


_number_op = define("number_edges", _number, fake_numbering)


def label_components(weight: Tensor, ends: Tensor, n: int, is_native: bool) -> Tensor:
    """For each node, the last node of its component over the edges whose weight is not 0."""
    device, weight, ends = ends.device, weight.cpu().contiguous(), ends.cpu().contiguous()
    label = ends.new_empty(n)
    if is_native:
        native.typed("components", weight)(ends, weight, len(weight), n, label)
        return label.to(device)
    import scipy.sparse.csgraph

    kept = ends[:, weight != 0].numpy()
    pattern = scipy.sparse.coo_array((np.ones(kept.shape[1]), kept), (n, n))
    number = torch.from_numpy(scipy.sparse.csgraph.connected_components(pattern)[1]).long()
    nodes = torch.arange(n, device="cpu")
    return label.zero_().scatter_reduce_(0, number, nodes, "amax")[number].to(device)


_components_op = define(
    "edge_components", label_components, lambda _, ends, n, __: ends.new_empty(n)
)
