"""Rows in consecutive groups, each of which is searched by itself."""

import torch
from torch import Tensor

from rcf_torch._runtime import precision


def bring_together(batch: Tensor | None, x: Tensor) -> tuple[Tensor | None, Tensor]:
    """The order that makes the groups consecutive, or None if they are, and the groups' sizes."""
    if batch is None:
        return None, torch.full((1,), x.shape[0], device=x.device)
    batch = batch.to(x.device)
    ids, sizes = batch.unique_consecutive(return_counts=True)
    if torch.equal(ids, ids.sort().values):
        return None, sizes
    ids, order = batch.sort(stable=True)
    return order, ids.unique_consecutive(return_counts=True)[1]


def mean(values: Tensor, sizes: Tensor) -> Tensor:
    """The mean of each row's group, in a shape that broadcasts against `values` ``(n, d)``."""
    if len(sizes) == 1 or not values.numel():
        return values.mean(0, keepdim=True)
    # A bag's mean has a fixed order of summation, and is faster than segment_reduce.
    group = torch.repeat_interleave(sizes, output_size=len(values))
    starts, rows = sizes.cumsum(0) - sizes, torch.arange(len(values), device=values.device)
    means = torch.nn.functional.embedding_bag(rows, values, starts, mode="mean")
    return means.index_select(0, group)


def set_apart(x: Tensor, group: Tensor) -> Tensor:
    """The points in float64, with one more axis that parts the groups by more than any is wide."""
    points = precision.in_float64(x)
    gap = 4 * points.norm(dim=1).max() + 1
    return torch.cat([points, gap * group.to(points)[:, None]], 1)


def without_self(found: Tensor, own: Tensor) -> Tensor:
    """Drop from each row of `found` its `own` id, or its last where copies crowded that out."""
    is_past_own = (found[:, :-1] == own[:, None]).cumsum(1) > 0
    return torch.where(is_past_own, found[:, 1:], found[:, :-1])


def within_group(found: Tensor, group: Tensor) -> Tensor:
    """Replace each row's hits in other groups by the row itself, which stands for no neighbour."""
    own = torch.arange(len(found), device=found.device)[:, None]
    return torch.where(group[found] == group[:, None], found, own)
