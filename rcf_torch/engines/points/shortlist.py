"""Candidates for the nearest keys, by matrix products: fast, but right only up to rounding.

The kernel is in csrc/points/nearest.h.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import blas, native, progress

# The kernel shares out the queries among its threads, and keeps each list sorted by insertion.
_FEWEST_QUERIES_FOR_KERNEL = 3
_LONGEST_LIST_FOR_KERNEL = 256


class CentredKeys(NamedTuple):
    """Keys less their mean, since an offset would cancel in the products and take their digits."""

    centre: Tensor  # (d,)
    rows: Tensor  # (n, d)
    squared_norm: Tensor  # (n,)

    @classmethod
    def of(cls, keys: Tensor, dtype: torch.dtype) -> "CentredKeys":
        centre = keys.mean(0).nan_to_num(0, 0, 0).to(dtype)
        rows = keys - centre
        return cls(centre, rows, torch.linalg.vector_norm(rows, dim=1).square_())


def shortlist(
    queries: Tensor, keys: CentredKeys, length: int, is_native: bool
) -> tuple[Tensor, Tensor]:
    """The positions ``(m, length)`` of the keys that seem nearest to the queries ``(m, d)``.

    Also returns, for each query, a squared distance within which there is no other key. Where the
    products overflowed it is ``-inf``, and the list means nothing.
    """
    centred = queries - keys.centre
    suits_kernel = len(queries) >= _FEWEST_QUERIES_FOR_KERNEL and length <= _LONGEST_LIST_FOR_KERNEL
    search = _by_kernel if is_native and queries.is_cpu and suits_kernel else _by_twin
    distance, index = search(centred, keys, length)
    return index, _less_rounding(distance[:, -1], centred)


def _less_rounding(distance: Tensor, centred: Tensor) -> Tensor:
    """The least true value of a squared distance from each query that came out as this or more.

    In d dimensions, ``‖q‖² - 2 q·k + ‖k‖²`` is off by at most d roundings of ``(‖q‖ + ‖k‖)²``, and
    a key within r of the query has ``‖k‖ ≤ ‖q‖ + r``.
    """
    limits, roundings = torch.finfo(distance.dtype), centred.shape[1] + 16
    reach = 2 * torch.linalg.vector_norm(centred, dim=1) + distance.clamp(min=0).sqrt()
    least = distance - roundings * (limits.eps / 2 * reach.square() + 4 * limits.tiny)
    return least.nan_to_num(-torch.inf, -torch.inf, -torch.inf)


def _by_kernel(centred: Tensor, keys: CentredKeys, length: int) -> tuple[Tensor, Tensor]:
    distance = centred.new_empty(len(centred), length)
    index = torch.empty_like(distance, dtype=torch.int64)
    arrays = centred, keys.rows, keys.squared_norm, distance, index
    sizes = len(centred), *keys.rows.shape, length
    with blas.lent_to(native.cpu):
        kernel = native.typed("shortlist", centred)
        kernel(*arrays, *sizes, torch.get_num_threads(), progress.report)
    return distance, index.clamp_(max=len(keys.rows) - 1)  # Overflow leaves places unfilled.


def _by_twin(centred: Tensor, keys: CentredKeys, length: int) -> tuple[Tensor, Tensor]:
    entries_at_once = 1 << (27 if centred.is_cuda else 22)
    # A query's own norm changes no choice, so it is added afterwards.
    best = [
        torch.addmm(keys.squared_norm, block, keys.rows.mT, alpha=-2).topk(length, largest=False)
        for block in centred.split(max(32, entries_at_once // len(keys.rows)))
    ]
    score, index = (torch.cat(parts) for parts in zip(*best, strict=True))
    return score + centred.square().sum(1, keepdim=True), index
