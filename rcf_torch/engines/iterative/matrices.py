"""A graph's edge values as a symmetric matrix S, to multiply many columns by."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.operator import empty_like, needs_tape


class Matrix(Protocol):
    def step(
        self, scale: float, x: Tensor, previous: Tensor | None, share: float, source: Tensor
    ) -> Tensor:
        """``scale · S x - previous + share · source``. It may overwrite `previous`."""


def _combined(
    product: Tensor, scale: float, previous: Tensor | None, share: float, source: Tensor
) -> Tensor:
    rest = share * source if previous is None else share * source - previous
    return torch.add(rest, product, alpha=scale)


class DenseMatrix(NamedTuple):
    values: Tensor

    def step(
        self, scale: float, x: Tensor, previous: Tensor | None, share: float, source: Tensor
    ) -> Tensor:
        with precision.without_autocast(x):
            return _combined(self.values @ x, scale, previous, share, source)


class Rows(NamedTuple):
    """Both directions of each edge, sorted by their first node."""

    starts: Tensor  # (n + 1,)
    neighbours: Tensor  # int32
    edge_of: Tensor

    @classmethod
    def of(cls, ends: Tensor, n: int) -> "Rows":
        first, order = ends.int().flatten().sort(stable=True)
        starts = torch.searchsorted(
            first, torch.arange(n + 1, dtype=torch.int32, device=ends.device)
        )
        neighbours = ends.int().flip(0).flatten().index_select(0, order)
        return cls(starts, neighbours, order.remainder_(ends.shape[1]).int())


class SparseMatrix:
    """The kernel is csrc/iterative/recurrence.h. Its twin serves GPUs and gradients."""

    def __init__(self, rows: Rows, edge_values: Tensor, is_native: bool) -> None:
        self.rows, self.values = rows, edge_values.index_select(0, rows.edge_of)
        self.has_kernel = is_native and edge_values.is_cpu and not needs_tape(edge_values)

    def step(
        self, scale: float, x: Tensor, previous: Tensor | None, share: float, source: Tensor
    ) -> Tensor:
        starts, neighbours, _ = self.rows
        if not self.has_kernel or needs_tape(x):
            bags = neighbours.long(), x, starts[:-1]
            product = embedding_bag(*bags, mode="sum", per_sample_weights=self.values)
            return _combined(product, scale, previous, share, source)
        previous = None if previous is None else previous.contiguous()
        result = empty_like(x) if previous is None else previous
        columns = x.contiguous(), previous, source.contiguous(), result
        sizes = *x.shape, scale, share, torch.get_num_threads()
        native.typed("recurrence_step", x)(starts, neighbours, self.values, *columns, *sizes)
        return result
