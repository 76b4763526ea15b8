"""Exact search of queries among keys.

Matrix products make a shortlist for each query, and its keys are then measured directly, in
float64. If rounding could have kept a nearer key off the list, the query gets a longer list from
float64 products. The products therefore decide how long a search takes, but never what it finds.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch.engines.points import row_order
from rcf_torch.engines.points.distances import distances_to_keys
from rcf_torch.engines.points.shortlist import CentredKeys, shortlist

_ENTRIES_AT_ONCE = 1 << 22  # of the queries and of their lists
_GROWTH = 4  # of a list that proved too short


class _Candidates(NamedTuple):
    keys: CentredKeys
    position: Tensor  # of each among all keys, ascending


def nearest_keys(
    queries: Tensor, keys: Tensor, k: int, is_native: bool = native.cpu is not None
) -> tuple[Tensor, Tensor]:
    """`Keys.nearest`, for keys that are searched once."""
    return Keys(keys, is_native).nearest(queries, k)


class Keys:
    """Points ``(n, d)``, prepared to be searched often. They must not change meanwhile.

    It holds a centred copy of them, and one in float64 from the first query that needs it.
    """

    def __init__(self, points: Tensor, is_native: bool = native.cpu is not None) -> None:
        points = precision.at_least_float32(points.detach())
        self._points = precision.near_float64(points).contiguous()
        self._is_native = is_native and points.shape[1] > 0  # BLAS refuses empty rows.
        self._all_keys_in: dict[torch.dtype, _Candidates] = {}

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The squared distances ``(m, k)`` to each query's k nearest keys, and their positions.

        The nearest comes first, and of equally near keys the earlier. No query affects the result
        of another. The queries ``(m, d)`` are taken in the type of the keys, at least float32. One
        that is not finite gets arbitrary keys, at distances that are not finite.

        Not differentiable. Memory beyond the results grows with the keys, not with the queries.
        """
        n, dimensions = self._points.shape
        if queries.shape[1:] != (dimensions,):
            raise ValueError(
                f"queries must have shape (m, {dimensions}), not {tuple(queries.shape)}"
            )
        if not 1 <= k <= n:
            raise ValueError(f"k must be from 1 to the number of keys, {n}, not {k}")
        rows = queries.detach().to(self._points).contiguous()
        with precision.without_autocast(rows):
            candidates = self._all_keys(precision.for_exact_products(rows[:0]).dtype)
            # A few spare places nearly always prove a list complete.
            distance, index, is_doubtful = self._search(rows, candidates, k, k + k // 4 + 3)
            self._settle(rows, distance, index, is_doubtful.nonzero()[:, 0])
        return distance.to(queries.device, rows.dtype), index.to(queries.device)

    def _settle(self, queries: Tensor, distance: Tensor, index: Tensor, doubtful: Tensor) -> None:
        """Correct the doubtful rows of the results, with ever longer lists in float64."""
        k = index.shape[1]
        length = 2 * k + 8
        doubtful = doubtful[queries[doubtful].isfinite().all(1)]
        while len(doubtful):
            found = self._search(queries[doubtful], self._first_copies(k), k, length)
            distance[doubtful], index[doubtful], is_doubtful = found
            doubtful, length = doubtful[is_doubtful], _GROWTH * length

    def _search(
        self, queries: Tensor, candidates: _Candidates, k: int, length: int
    ) -> tuple[Tensor, ...]:
        """The best k of lists of this length: distances, positions, and where they are in doubt."""
        blocks = queries.split(max(1, _ENTRIES_AT_ONCE // max(length, queries.shape[1])))
        found = [self._search_block(block, candidates, k, length) for block in blocks]
        return tuple(torch.cat(parts) for parts in zip(*found, strict=True))

    def _search_block(
        self, queries: Tensor, candidates: _Candidates, k: int, length: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        if length >= len(candidates.position):
            distance, index = self._best_of(queries, candidates.position.repeat(len(queries), 1), k)
            return distance, index, queries.new_zeros(len(queries), dtype=torch.bool)
        listed, unlisted_beyond = shortlist(queries, candidates.keys, length, self._is_native)
        distance, index = self._best_of(queries, candidates.position.take(listed.sort().values), k)
        return distance, index, ~(distance[:, -1] < unlisted_beyond)

    def _best_of(self, queries: Tensor, listed: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Each row of `listed` must ascend, so that the stable sort breaks ties by position."""
        measured = distances_to_keys(queries, self._points, listed, self._is_native)
        distance, rank = measured.sort(stable=True)
        return distance[:, :k].contiguous(), listed.gather(1, rank[:, :k])

    def _all_keys(self, dtype: torch.dtype) -> _Candidates:
        if dtype not in self._all_keys_in:
            position = torch.arange(len(self._points), device=self._points.device)
            self._all_keys_in[dtype] = _Candidates(CentredKeys.of(self._points, dtype), position)
        return self._all_keys_in[dtype]

    def _first_copies(self, k: int) -> _Candidates:
        """In float64, without the keys that have k earlier copies and so can never be chosen.

        Otherwise a list would have to grow until it held every copy of a key.
        """
        every, is_needed = self._all_keys(torch.float64), self._earlier_copies < k
        if is_needed.all():
            return every
        centre, rows, squared_norm = every.keys
        needed = CentredKeys(centre, rows[is_needed], squared_norm[is_needed])
        return _Candidates(needed, every.position[is_needed])

    @cached_property
    def _earlier_copies(self) -> Tensor:
        rows = row_order.sort_rows(self._points, None, self._is_native)
        return torch.empty_like(rows.order).index_copy_(0, rows.order, rows.earlier_copies)
