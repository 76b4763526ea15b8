"""Each row's exact nearest neighbours in its group, by comparing all pairs in bounded memory.

The kernel, in csrc/points/nearest.h, computes each pair once. Its twin is the search among keys.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from rcf_torch._runtime import blas, native, progress
from rcf_torch.engines.points import groups
from rcf_torch.engines.points.keys import nearest_keys


def nearest(x: Tensor, centred: Tensor, norm: Tensor, sizes: Tensor, k: int) -> Tensor:
    """As `search.nearest`, by the kernel.

    `centred` is `x` less the mean of each group, and `norm` holds its squared lengths.
    """
    ends = sizes.cumsum(0)
    distance, found = _by_kernel(centred.contiguous(), ends, k + 1)
    if x.dtype == torch.float64:
        return found[:, :k]

    # Where the next row is so nearly as close that rounding may have misled, search again.
    rounding = 16 * torch.finfo(x.dtype).eps * (norm + norm.take(found[:, k]))
    doubtful = (distance[:, k] - distance[:, k - 1] < rounding).nonzero()[:, 0]
    if len(doubtful):
        group = torch.searchsorted(ends, doubtful, right=True)
        ids, counts = group.unique_consecutive(return_counts=True)
        bounds = [0, *ends.tolist()]
        for index, rows in zip(ids.tolist(), doubtful.split(counts.tolist()), strict=True):
            start, end = bounds[index : index + 2]
            hits = nearest_keys(x[rows], x[start:end], k + 1)[1] + start
            found[rows, :k] = groups.without_self(hits, rows)
    return found[:, :k]


def _by_kernel(x: Tensor, ends: Tensor, count: int) -> tuple[Tensor, Tensor]:
    distance, found = x.new_empty(len(x), count), ends.new_empty(len(x), count)
    sizes = x.shape[1], len(ends), count
    with blas.lent_to(native.cpu):
        kernel = native.typed("nearest", x)
        kernel(x, ends, distance, found, *sizes, torch.get_num_threads(), progress.report)
    return distance, found


def nearest_by_twin(x: Tensor, sizes: Tensor, k: int) -> Tensor:
    """As `search.nearest`, on any device."""
    group, own = torch.repeat_interleave(sizes), torch.arange(len(x), device=x.device)
    found = own[:, None].repeat(1, k)
    for rows, group_count in _runs_of_groups(sizes.tolist(), 4096 if x.is_cuda else 256):
        points = x[rows] if group_count == 1 else groups.set_apart(x[rows], group[rows])
        count = min(k + 1, len(points))
        hits = nearest_keys(points, points, count, is_native=False)[1].to(x.device) + rows.start
        found[rows, : count - 1] = groups.without_self(hits, own[rows])
    return groups.within_group(found, group)


def _runs_of_groups(sizes: list[int], most_rows: int) -> Iterator[tuple[slice, int]]:
    """The rows of one search and how many groups they hold: one, or several small ones."""
    start = end = group_count = 0
    for size in sizes:
        if group_count and end + size - start > most_rows:
            yield slice(start, end), group_count
            start, group_count = end, 0
        end, group_count = end + size, group_count + 1
    yield slice(start, end), group_count
