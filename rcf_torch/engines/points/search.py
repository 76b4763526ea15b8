"""Nearest-neighbour search in bounded memory."""

import itertools
from typing import Any, Literal

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision, progress
from rcf_torch._runtime.extras import require
from rcf_torch.engines.points import brute

Method = Literal["auto", "brute", "tree", "faiss", "faiss-approximate"]

_MOST_NEIGHBOURS_ON_A_GPU = 2048  # in faiss


def nearest(
    x: Tensor, sizes: Tensor, k: int, method: Method, is_native: bool
) -> tuple[Tensor, Tensor]:
    """For each row of consecutive groups, its k nearest others there, and the group's variance.

    Where there are too few, the row itself fills up.
    """
    if method == "auto":
        method = "tree" if _tree_is_faster(x, max(sizes.tolist()), is_native) else "brute"
    if method == "tree" and is_native and x.shape[1]:
        found, variance = _tree_by_kernel(x.cpu().contiguous(), sizes.cpu(), k)
        return found.to(x.device), variance.to(x.device)
    with precision.without_autocast(x):
        centred = x - _group_mean(x, sizes)
        norm = torch.linalg.vector_norm(centred, dim=1).square_()
        variance = _group_mean(norm[:, None], sizes)[:, 0].expand(len(x)).contiguous()
        return _by_library(brute.Points(x, centred, norm, sizes), k, method, is_native), variance


def _group_mean(values: Tensor, sizes: Tensor) -> Tensor:
    if len(sizes) == 1 or not values.numel():
        return values.mean(0, keepdim=True)
    # A bag's mean has a fixed order of summation, and is faster than segment_reduce.
    group = torch.repeat_interleave(sizes, output_size=len(values))
    starts, rows = sizes.cumsum(0) - sizes, torch.arange(len(values), device=values.device)
    means = torch.nn.functional.embedding_bag(rows, values, starts, mode="mean")
    return means.index_select(0, group)


def _by_library(points: brute.Points, k: int, method: Method, is_native: bool) -> Tensor:
    x, centred, _, sizes = points
    if method == "brute" or not x.shape[1]:
        return brute.nearest(points, k, is_native)
    group = torch.repeat_interleave(sizes)
    if method == "tree":
        found = _without_self(_tree_by_twin(x, k + 1, group))
    else:
        parts = centred.split(sizes.tolist())
        starts = itertools.accumulate(map(len, parts), initial=0)
        approximate = method == "faiss-approximate"
        hits = [
            _faiss(part, k + 1, approximate) + a for part, a in zip(parts, starts, strict=False)
        ]
        found = _without_self(torch.cat(hits))
    own = torch.arange(len(x), device=x.device)[:, None]
    return found if len(sizes) == 1 else torch.where(group[found] == group[:, None], found, own)


def _tree_is_faster(x: Tensor, group_size: int, is_native: bool) -> bool:
    dimensions = x.shape[1]
    if x.is_cuda:
        return dimensions <= 3 and group_size >= 200_000
    if not is_native:
        return dimensions <= 8 and group_size >= 500
    return dimensions <= 8 or group_size * (dimensions + 32) <= 100_000


def _without_self(found: Tensor) -> Tensor:
    """Drop each row's own id, or its last hit where duplicates crowded it out."""
    own = torch.arange(len(found), device=found.device)[:, None]
    return torch.where(found[:, :-1] == own, found[:, -1:], found[:, :-1])


def _tree_by_kernel(x: Tensor, sizes: Tensor, k: int) -> tuple[Tensor, Tensor]:
    n, dimensions = x.shape
    found, variance = sizes.new_empty(n, k), x.new_empty(n)
    shape = dimensions, sizes.shape[0], k
    native.typed("tree", x)(
        x, sizes, found, variance, *shape, torch.get_num_threads(), progress.report
    )
    return found, variance


def _tree_by_twin(x: Tensor, count: int, group: Tensor) -> Tensor:
    from scipy.spatial import KDTree

    points = x.cpu().double()
    if group[-1] > 0:  # One more axis sets the groups farther apart than any is wide.
        gap = 4 * float(points.norm(dim=1).max()) + 1
        points = torch.cat([points, gap * group.cpu().double()[:, None]], 1)
    tree = KDTree(points.numpy(), balanced_tree=False)
    # Asking in the tree's own order keeps each query in the cache of the one before.
    _, hits = tree.query(tree.data[tree.indices], count, workers=torch.get_num_threads())
    found = torch.empty(len(x), count, dtype=torch.int64)
    found[torch.from_numpy(tree.indices)] = torch.from_numpy(hits)
    return found.to(x.device)


def faiss_index(keys: Tensor, k: int, approximate: bool = False) -> Any:
    """A Euclidean index of `keys`, on their GPU if faiss can find k neighbours there exactly."""
    require("faiss-cpu", "faiss")
    import faiss

    dimensions = keys.shape[1]
    index: Any = (
        faiss.IndexHNSWFlat(dimensions, 32) if approximate else faiss.IndexFlatL2(dimensions)
    )
    if keys.is_cuda and not approximate and k <= _MOST_NEIGHBOURS_ON_A_GPU and faiss.get_num_gpus():
        index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), keys.get_device(), index)
    index.add(keys.float().cpu().numpy())
    return index


def _faiss(x: Tensor, count: int, approximate: bool) -> Tensor:
    index = faiss_index(x, count, approximate)
    if approximate:
        index.hnsw.efSearch = max(64, 2 * count)
    found = torch.from_numpy(index.search(x.float().cpu().numpy(), count)[1]).to(x.device)
    return torch.where(found < 0, torch.arange(len(x), device=x.device)[:, None], found)
