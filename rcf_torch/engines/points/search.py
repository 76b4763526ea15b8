"""Each row's nearest neighbours among the other rows: by a tree, by brute force or by faiss."""

import itertools
from typing import Any, Literal

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision, progress
from rcf_torch._runtime.extras import require
from rcf_torch.engines.points import brute, groups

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
        centred = x - groups.mean(x, sizes)
        norm = torch.linalg.vector_norm(centred, dim=1).square_()
        variance = groups.mean(norm[:, None], sizes)[:, 0].expand(len(x)).contiguous()
        if method == "brute" and is_native and x.is_cpu and x.shape[1]:
            return brute.nearest(x, centred, norm, sizes, k), variance
        if method == "brute" or not x.shape[1]:
            return brute.nearest_by_twin(x, sizes, k), variance
        group = torch.repeat_interleave(sizes)
        if method == "tree":
            hits = _tree_by_twin(x, group, k + 1)
        else:
            hits = _by_faiss(centred, sizes, k + 1, approximate=method == "faiss-approximate")
        found = groups.without_self(hits, torch.arange(len(x), device=x.device))
        return groups.within_group(found, group), variance


def _tree_is_faster(x: Tensor, group_size: int, is_native: bool) -> bool:
    dimensions = x.shape[1]
    if x.is_cuda:
        return dimensions <= 3 and group_size >= 200_000
    if not is_native:
        return dimensions <= 8 and group_size >= 500
    return dimensions <= 8 or group_size * (dimensions + 32) <= 100_000


def _tree_by_kernel(x: Tensor, sizes: Tensor, k: int) -> tuple[Tensor, Tensor]:
    n, dimensions = x.shape
    found, variance = sizes.new_empty(n, k), x.new_empty(n)
    shape = dimensions, sizes.shape[0], k
    native.typed("tree", x)(
        x, sizes, found, variance, *shape, torch.get_num_threads(), progress.report
    )
    return found, variance


def _tree_by_twin(x: Tensor, group: Tensor, count: int) -> Tensor:
    from scipy.spatial import KDTree

    points = groups.set_apart(x.cpu(), group) if group[-1] > 0 else x.cpu().double()
    tree = KDTree(points.numpy(), balanced_tree=False)
    # Asking in the tree's own order keeps each query in the cache of the one before.
    _, hits = tree.query(tree.data[tree.indices], count, workers=torch.get_num_threads())
    found = torch.empty(len(x), count, dtype=torch.int64)
    found[torch.from_numpy(tree.indices)] = torch.from_numpy(hits)
    return found.to(x.device)


def _by_faiss(x: Tensor, sizes: Tensor, count: int, approximate: bool) -> Tensor:
    parts = x.split(sizes.tolist())
    starts = itertools.accumulate(map(len, parts), initial=0)
    hits = [_faiss_hits(part, count, approximate) for part in parts]
    return torch.cat([found + start for found, start in zip(hits, starts, strict=False)])


def _faiss_index(keys: Tensor, k: int, approximate: bool) -> Any:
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


def _faiss_hits(x: Tensor, count: int, approximate: bool) -> Tensor:
    index = _faiss_index(x, count, approximate)
    if approximate:
        index.hnsw.efSearch = max(64, 2 * count)
    found = torch.from_numpy(index.search(x.float().cpu().numpy(), count)[1]).to(x.device)
    return torch.where(found < 0, torch.arange(len(x), device=x.device)[:, None], found)
