"""Sorting points by their coordinates, so that nothing depends on the order that they came in."""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import define, empty_like


class SortedRows(NamedTuple):
    x: Tensor  # (n, d), sorted within each group
    order: Tensor  # (n,): the row that each came from
    earlier_copies: Tensor  # (n,): the equal rows just before each
    most_earlier_copies: int


def sort_rows(x: Tensor, sizes: Tensor | None, is_native: bool) -> SortedRows:
    """The rows in lexicographic order, within consecutive groups if their `sizes` are given."""
    if sizes is None:
        sizes = torch.full((1,), x.shape[0], device=x.device)
    return (_by_kernel if is_native and x.is_cpu else _by_twin)(x, sizes)


def _by_kernel(x: Tensor, sizes: Tensor) -> SortedRows:
    x, n = x.contiguous(), x.shape[0]
    outputs = empty_like(x), sizes.new_empty(n), sizes.new_empty(n)
    most_copies = native.typed("sort_rows", x)(x, sizes, *outputs, x.shape[1], sizes.shape[0])
    return SortedRows(*outputs, most_copies)


def _by_twin(x: Tensor, sizes: Tensor) -> SortedRows:
    n, group = len(x), torch.repeat_interleave(sizes)
    ordered = x.nan_to_num(torch.inf, torch.inf, -torch.inf)
    rank = ordered.unique(dim=0, return_inverse=True)[1] if x.numel() else torch.zeros_like(group)
    key, order = (group * n + rank).sort(stable=True)
    earlier_copies = torch.arange(n, device=x.device) - torch.searchsorted(key, key)
    return SortedRows(x[order], order, earlier_copies, int(earlier_copies.max()) if n else 0)


def has_copies(x: Tensor, is_native: bool) -> bool:
    return sort_rows(x, None, is_native).most_earlier_copies > 0


def _first_copies(x: Tensor, is_native: bool) -> Tensor:
    rows = sort_rows(x, None, is_native)
    own = torch.arange(len(x), device=x.device)
    return own.index_copy(0, rows.order, rows.order[own - rows.earlier_copies])


# (x (n, d), is_native) -> (n,): for each row, the first row that equals it.
first_copies = define(
    "first_copies", _first_copies, lambda x, _: x.new_empty(x.shape[0], dtype=torch.int64)
)
