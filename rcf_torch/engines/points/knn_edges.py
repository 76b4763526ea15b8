"""The edges of a k-nearest-neighbour graph, as one operator that compilers need not look into."""

from typing import NamedTuple, cast

import torch
from torch import Tensor

from rcf_torch._runtime import memory, native
from rcf_torch._runtime.operator import define
from rcf_torch.engines.points import affinity, groups, row_order, search

_MOST_CHOICES = 1_000_000_000  # The kernel counts both directions in 32 bits.


class NeighbourGraph(NamedTuple):
    """U undirected edges among n points."""

    ends: Tensor  # (2, U)
    votes: Tensor  # (2, U): 1 where that end chose the other
    edge_index: Tensor  # (2, 2U): both directions, sorted
    edge_of: Tensor  # (2U,): the undirected edge of each
    variance: Tensor  # (n,): that of each point's group


def find(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    method: search.Method = "auto",
    is_native: bool = native.cpu is not None,
) -> NeighbourGraph:
    """Join each row of `x` to its k nearest others with the same entry in `batch`."""
    return NeighbourGraph(*_find_op(x.detach(), k, batch, method, is_native))


def _find(
    x: Tensor, k: int, batch: Tensor | None, method: str, is_native: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    n = x.shape[0]
    k = min(k, n - 1)
    if k < 1:
        return _empty(x, 0, 0, x.new_zeros(n))
    if n * k > _MOST_CHOICES:
        raise ValueError(
            f"n · k is {n * k:,}, but at most {_MOST_CHOICES:,} neighbours can be held"
        )
    memory.check_like(x, 30 * n * k, f"{k:,} neighbours for each of {n:,} points")
    by_group, sizes = groups.bring_together(batch, x)
    grouped = x if by_group is None else x.index_select(0, by_group)
    rows = row_order.sort_rows(grouped, sizes, is_native)
    order = rows.order if by_group is None else by_group.take(rows.order)
    has_many_copies = rows.most_earlier_copies > affinity.most_copies(k)
    search_method = cast(search.Method, method)
    if has_many_copies:
        found, variance = _search_past_copies(rows, sizes, k, search_method, is_native)
    else:
        found, variance = search.nearest(rows.x, sizes, k, search_method, is_native)
    if by_group is not None:
        variance = torch.empty_like(variance).index_copy_(0, by_group, variance)
    merge = _by_kernel if is_native and x.is_cpu else _by_twin
    return *merge(found, order, x), variance


def _search_past_copies(
    rows: row_order.SortedRows, sizes: Tensor, k: int, method: search.Method, is_native: bool
) -> tuple[Tensor, Tensor]:
    """As `search.nearest`, but copies of a point fill at most half of its k places.

    Otherwise they would choose only each other, and be cut off from the rest. The surplus copies
    stay out of the search, and choose what the last searched copy chose.
    """
    group = torch.repeat_interleave(sizes)
    is_surplus = rows.earlier_copies > affinity.most_copies(k)
    # A group with few different points still needs k + 1 rows to choose from.
    surplus = torch.zeros_like(sizes).index_add_(0, group, is_surplus.long())
    rank_in_surplus = is_surplus.cumsum(0) - (surplus.cumsum(0) - surplus)[group]
    is_searched = ~is_surplus | (rank_in_surplus <= (k + 1 - sizes + surplus)[group])

    (searched,) = is_searched.nonzero(as_tuple=True)
    found, variance = search.nearest(
        rows.x[searched], group[searched].bincount(), k, method, is_native
    )
    stand_in = is_searched.cumsum(0) - 1
    return searched[found[stand_in]], variance[stand_in]


def _by_kernel(found: Tensor, order: Tensor, like: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    found = found if found.stride(1) == 1 else found.contiguous()
    merged = native.cpu.NeighbourEdges(found, order, *found.shape, found.stride(0))
    count = merged.edges
    ends, votes = found.new_empty(2, count), like.new_empty(2, count)
    edge_index, edge_of = found.new_empty(2, 2 * count), found.new_empty(2 * count)
    native.typed("write_neighbour_edges", like)(merged, ends, votes, edge_index, edge_of)
    return ends, votes, edge_index, edge_of


def _by_twin(found: Tensor, order: Tensor, like: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`found` is ``(n, k)``. Its rows and its entries are positions in `order`.

    The votes get the type of `like`.
    """
    n, found = len(found), order[found]
    chooser = order[:, None].expand_as(found)
    is_choice = chooser != found
    chooser, chosen = chooser[is_choice], found[is_choice]
    keys = torch.minimum(chooser, chosen) * n + torch.maximum(chooser, chosen)
    keys, edge = keys.unique(return_inverse=True)
    ends = torch.stack([keys // n, keys % n])
    votes = like.new_zeros(ends.shape)
    votes[(chooser > chosen).long(), edge] = 1
    edge_index = torch.cat([ends.flip(0), ends], 1)
    by_source = edge_index[0].sort(stable=True).indices
    return ends, votes, edge_index[:, by_source], by_source % max(1, len(keys))


def _empty(
    x: Tensor, edges: int, entries: int, variance: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    ends, edge_index, edge_of = (
        x.new_empty(shape, dtype=torch.int64) for shape in ((2, edges), (2, entries), (entries,))
    )
    return ends, x.new_empty(2, edges), edge_index, edge_of, variance


def _fake(x: Tensor, *_: object) -> tuple[Tensor, ...]:
    context = torch.library.get_ctx()
    edges, entries = context.new_dynamic_size(), context.new_dynamic_size()
    return _empty(x, edges, entries, x.new_empty(x.shape[0]))  # type: ignore[arg-type]


_find_op = define("knn_edges", _find, _fake)
