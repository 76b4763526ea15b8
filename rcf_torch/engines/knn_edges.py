"""The edges of a k-nearest-neighbour graph, as one operator that compilers need not look into."""

import typing

import numpy as np
import torch
from torch import Tensor

from rcf_torch.engines import memory, precision, search
from rcf_torch.engines.operator import define


def _find(
    x: Tensor, k: int, batch: Tensor | None, method: str
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Returns, for U undirected edges and n points:

    - their ends (2, U), and for each end 1 if it chose the other (2, U);
    - both directions in sorted order (2, 2U), and the undirected edge of each (2U,);
    - the variance of each point's group (n,).
    """
    n, k = len(x), min(k, len(x) - 1)
    if k < 1:
        return _empty(x, 0, 0, x.new_zeros(n))
    memory.check_like(x, 30 * n * k, f"{k:,} neighbours for each of {n:,} points")
    order = own = torch.arange(n, device=x.device)
    group = torch.zeros_like(own)
    if batch is not None:
        ids, order = batch.to(x.device).sort(stable=True)
        x, group = x[order], ids.unique_consecutive(return_inverse=True)[1]
    with precision.without_autocast(x):
        centred = x - _group_mean(x, group)
        variance = _group_mean(centred.square().sum(1, keepdim=True), group)[:, 0]
        found = search.nearest(x, centred, k, group, typing.cast(search.Method, method))
    if batch is not None:
        variance, found = variance.new_empty(n).index_put_((order,), variance), order[found]
    return *_undirected(order[:, None], found, n, x.dtype), variance.contiguous()


def _group_mean(values: Tensor, group: Tensor) -> Tensor:
    if group[-1] == 0:
        return values.mean(0, keepdim=True).expand_as(values)
    return torch.segment_reduce(values, "mean", lengths=torch.bincount(group))[group]


def sorted_keys(keys: Tensor) -> Tensor:
    """Sorted integers. NumPy's sort is vectorised, and ten times as fast as torch's on the CPU."""
    return torch.from_numpy(np.sort(keys.numpy())) if keys.is_cpu else keys.sort().values


def _undirected(
    chooser: Tensor, chosen: Tensor, n: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    bits = n.bit_length()
    low, high = torch.minimum(chooser, chosen), torch.maximum(chooser, chosen)
    choices = (low << bits | high) << 1 | (chooser > chosen)
    choices = sorted_keys(choices.masked_fill_(low == high, -1).flatten())
    choices = choices[int(torch.searchsorted(choices, 0)) :]
    keys, edge = (choices >> 1).unique_consecutive(return_inverse=True)
    ends, count = torch.stack([keys >> bits, keys & (1 << bits) - 1]), len(keys)
    votes = ends.new_zeros(2 * count, dtype=dtype).index_fill_(0, edge + count * (choices & 1), 1)

    bits, source = (2 * count).bit_length(), ends.flip(0).flatten()
    entries = sorted_keys(source << bits | torch.arange(2 * count, device=ends.device))
    order = entries & (1 << bits) - 1
    both = torch.stack([entries >> bits, ends.flatten().index_select(0, order)])
    return ends, votes.view(2, count), both, order - count * (order >= count)


def _empty(
    x: Tensor, edges: int, entries: int, variance: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    ends, both, edge_of = (
        x.new_empty(shape, dtype=torch.int64) for shape in ((2, edges), (2, entries), (entries,))
    )
    return ends, x.new_empty(2, edges), both, edge_of, variance


def _fake(x: Tensor, *_: object) -> tuple[Tensor, ...]:
    context = torch.library.get_ctx()
    edges, entries = context.new_dynamic_size(), context.new_dynamic_size()
    return _empty(x, edges, entries, x.new_empty(x.shape[0]))  # type: ignore[arg-type]


find = define("knn_edges", _find, _fake)
