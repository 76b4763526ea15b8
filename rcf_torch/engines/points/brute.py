"""Exact nearest neighbours by matrix products, in bounded memory."""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import blas, native, precision, progress

_ROWS_OF_SMALL_GROUPS = 256


class Points(NamedTuple):
    """Rows in consecutive groups."""

    x: Tensor
    centred: Tensor  # less the mean of the group
    norm: Tensor  # the squares of their lengths
    sizes: Tensor  # of the groups


def nearest(points: Points, k: int, is_native: bool) -> Tensor:
    """As `search.nearest`."""
    (x, centred, norm, sizes), ends = points, points.sizes.cumsum(0)
    if is_native and x.is_cpu and x.shape[1]:
        distance, found = _by_kernel(centred.contiguous(), k + 1, ends)
    else:
        distance, found = _by_twin(precision.for_exact_products(centred), k + 1, sizes, ends)
    if distance.dtype == torch.float64:
        return found[:, :k]

    # Where rounding may have misled the choice, choose again in float64.
    rounding = 16 * torch.finfo(distance.dtype).eps * (norm + norm.take(found[:, k]))
    doubtful = (distance[:, k] - distance[:, k - 1] < rounding).nonzero()[:, 0]
    if len(doubtful):
        groups = torch.searchsorted(ends, doubtful, right=True)
        ids, counts = groups.unique_consecutive(return_counts=True)
        bounds = [0, *ends.tolist()]
        for index, rows in zip(ids.tolist(), doubtful.split(counts.tolist()), strict=True):
            lo, hi = bounds[index : index + 2]
            found[rows] = _in_float64(x[lo:hi], rows - lo, k + 1).to(x.device) + lo
    return found[:, :k]


def _in_float64(x: Tensor, rows: Tensor, count: int) -> Tensor:
    wide = precision.in_float64(x)
    wide -= wide.mean(0)
    norm = torch.linalg.vector_norm(wide, dim=1).square_()
    parts = rows.to(wide.device).split(_rows_at_once(x, len(x)))
    return torch.cat([_scores(wide, norm, part).topk(count, largest=False)[1] for part in parts])


def _by_kernel(x: Tensor, count: int, ends: Tensor) -> tuple[Tensor, Tensor]:
    distance, found = x.new_empty(len(x), count), ends.new_empty(len(x), count)
    with blas.lent_to(native.cpu):
        sizes = x.shape[1], len(ends), count
        native.typed("nearest", x)(
            x, ends, distance, found, *sizes, torch.get_num_threads(), progress.report
        )
    return distance, found


def _by_twin(x: Tensor, count: int, sizes: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Its distances lack each row's own norm, which changes no choice."""
    group = torch.repeat_interleave(sizes)
    n, bounds, group_of = len(x), [0, *ends.tolist()], group.tolist()
    own, norm = torch.arange(n, device=x.device), x.square().sum(-1)
    distance, found = x.new_full((n, count), torch.inf), own[:, None].repeat(1, count)
    first = 0
    while first < n:
        lo, hi = bounds[group_of[first] : group_of[first] + 2]
        last = min(hi, first + _rows_at_once(x, hi - lo))
        if last == hi and hi - lo < _ROWS_OF_SMALL_GROUPS:  # Small groups share a block.
            beyond = first + _ROWS_OF_SMALL_GROUPS
            last = hi = n if beyond >= n else bounds[group_of[beyond]]
        score = _scores(x[lo:hi], norm[lo:hi], own[first:last] - lo)
        if group_of[lo] != group_of[hi - 1]:
            score.masked_fill_(group[first:last, None] != group[lo:hi], torch.inf)
        best, index = score.topk(min(count, hi - lo), largest=False)
        distance[first:last, : hi - lo], found[first:last, : hi - lo] = best, index + lo
        first = last
    return distance, torch.where(distance < torch.inf, found, own[:, None])


def _rows_at_once(x: Tensor, columns: int) -> int:
    return max(32, (1 << (27 if x.is_cuda else 22)) // columns)


def _scores(x: Tensor, norm: Tensor, rows: Tensor) -> Tensor:
    return torch.addmm(norm, x[rows], x.mT, alpha=-2).scatter_(1, rows[:, None], torch.inf)
