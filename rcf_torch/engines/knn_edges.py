"""The edges of a k-nearest-neighbour graph, as one operator that compilers need not look into."""

import typing

import torch
from torch import Tensor

from rcf_torch.engines import brute, memory, native, precision, search
from rcf_torch.engines.operator import define

_MOST_CHOICES = 1_000_000_000  # The kernel counts both directions in 32 bits.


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
    if n * k > _MOST_CHOICES:
        raise ValueError(
            f"n · k is {n * k:,}, but at most {_MOST_CHOICES:,} neighbours can be held"
        )
    memory.check_like(x, 30 * n * k, f"{k:,} neighbours for each of {n:,} points")
    if batch is None:
        order, sizes = None, torch.tensor([n], device=x.device)
    else:
        ids, order = batch.to(x.device).sort(stable=True)
        x, sizes = x.index_select(0, order), ids.unique_consecutive(return_counts=True)[1]
    with precision.without_autocast(x):
        centred = x - _group_mean(x, sizes)
        norm = torch.linalg.vector_norm(centred, dim=1).square_()
        variance = _group_mean(norm[:, None], sizes)[:, 0].expand(n).contiguous()
        points = brute.Points(x, centred, norm, sizes)
        found = search.nearest(points, k, typing.cast(search.Method, method))
    if order is not None:
        variance = torch.empty_like(variance).index_copy_(0, order, variance)
        found = found.new_empty(n, k).index_copy_(0, order, order.take(found))
    ends, votes, both, edge_of = (_by_kernel if x.is_cpu and native.cpu else _by_twin)(found)
    return ends, votes.to(x.dtype), both, edge_of, variance


def _group_mean(values: Tensor, sizes: Tensor) -> Tensor:
    if len(sizes) == 1 or not values.numel():
        return values.mean(0, keepdim=True)
    # A bag's mean has a fixed order of summation, and is faster than segment_reduce.
    group = torch.repeat_interleave(sizes, output_size=len(values))
    starts, rows = sizes.cumsum(0) - sizes, torch.arange(len(values), device=values.device)
    means = torch.nn.functional.embedding_bag(rows, values, starts, mode="mean")
    return means.index_select(0, group)


def _by_kernel(found: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = found if found.stride(1) == 1 else found.contiguous()
    edges = native.cpu.NeighbourEdges(found.data_ptr(), *found.shape, found.stride(0))
    ends, both = found.new_empty(2, edges.edges), found.new_empty(2, 2 * edges.edges)
    outputs = ends, torch.zeros_like(ends, dtype=torch.bool), both, found.new_empty(2 * edges.edges)
    edges.write(*(t.data_ptr() for t in outputs))
    return outputs


def _by_twin(found: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    n = len(found)
    chooser = torch.arange(n, device=found.device)[:, None].expand_as(found)
    real = chooser != found
    chooser, chosen = chooser[real], found[real]
    keys = torch.minimum(chooser, chosen) * n + torch.maximum(chooser, chosen)
    keys, edge = keys.unique(return_inverse=True)
    ends = torch.stack([keys // n, keys % n])
    votes = torch.zeros_like(ends, dtype=torch.bool)
    votes[(chooser > chosen).long(), edge] = True
    both = torch.cat([ends.flip(0), ends], 1)
    order = both[0].sort(stable=True).indices
    return ends, votes, both[:, order], order % max(1, len(keys))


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
