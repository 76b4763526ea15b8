"""The one merge of an edge list's directions and repeats.

Repeats in one direction are parallel edges. The two directions are two views of one edge.
`number_edges` says which edge each entry belongs to.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.operator import needs_tape
from rcf_torch.engines.sparse.edge_engine import number_edges
from rcf_torch.graph import checks


def simple_edges(edge_index: Tensor, n: int | None) -> tuple[Tensor, Tensor]:
    """The edge of each entry (E,), and the lower and the higher end of each edge (2, U).

    Self-loops have the number U, which is no edge.
    """
    edge_of, ends, _ = number_edges(edge_index, n, is_native=native.cpu is not None)
    return edge_of, ends[:, :-1].contiguous()


class PlainListing(NamedTuple):
    """A list without self-loops, repeats or faults, which the usual ones are."""

    entries_per_edge: int  # 1, or 2 if each edge is listed in both directions
    smallest: float
    largest: float

    def merged(self, values: Tensor, edge_of: Tensor, edge_count: int) -> Tensor:
        """Each edge's mean over its entries."""
        zeros = values.new_zeros(edge_count)
        if self.entries_per_edge == 1:
            return zeros.scatter_add_(0, edge_of, values)
        return zeros.index_add_(0, edge_of, values, alpha=0.5)


def plain_listing(
    edge_index: Tensor, edge_of: Tensor, edge_count: int, values: Tensor, given_as: torch.dtype
) -> PlainListing | None:
    """One look by a CPU kernel, which spares a plain list of positive values all other checks."""
    tensors = edge_index.contiguous(), edge_of.contiguous(), values.contiguous()
    sizes = edge_of.shape[0], edge_count, precision.rounding_tolerance(given_as)
    found = native.typed("inspect_listing", values)(*tensors, *sizes)
    return found and PlainListing(*found)


class Directions:
    """The entries of any list, grouped by their edge and their direction.

    Values *by direction* are (2, edges): first from the lower end to the higher, then back. They
    are 0 where a direction is not listed.
    """

    def __init__(self, edge_index: Tensor, edge_of: Tensor, edge_count: int) -> None:
        self.edge_index, self.edge_of, self.edge_count = edge_index, edge_of, edge_count
        self.group = edge_of + edge_count * (edge_index[0] > edge_index[1])

    def reduce(self, values: Tensor, parallel: Literal["sum", "amin"] = "sum") -> Tensor:
        """Values by direction, with the repeats in each joined by `parallel`."""
        zeros = values.new_zeros(2 * self.edge_count)
        if parallel == "sum":
            return zeros.scatter_add_(0, self.group, values).view(2, self.edge_count)
        reduced = zeros.scatter_reduce_(0, self.group, values, parallel, include_self=False)
        return reduced.view(2, self.edge_count)

    def per_entry(self, by_direction: Tensor) -> Tensor:
        return by_direction.flatten().index_select(0, self.group)

    def mean(self, by_direction: Tensor) -> Tensor:
        """Each edge's mean over the directions that have a positive value."""
        there, back = by_direction[0], by_direction[1]
        count = there.detach().sign() + back.detach().sign()
        if needs_tape(by_direction):
            # An edge of weight 0 that is listed both ways still shares its gradient.
            listed = count.new_zeros(2 * self.edge_count).scatter(0, self.group, 1)
            count = torch.where(count > 0, count, listed.view(2, self.edge_count).sum(0))
        count = count.clamp(min=1)
        return there / count + back / count

    def disagree(
        self, by_direction: Tensor, given_as: torch.dtype, needs_both: bool = False
    ) -> Tensor:
        """The edges whose directions differ by more than rounding. One may be absent, or not."""
        return self.differ(by_direction, precision.rounding_tolerance(given_as), needs_both)

    def differ(self, by_direction: Tensor, tolerance: float, needs_both: bool = False) -> Tensor:
        """The same for any relative tolerance."""
        there, back = by_direction.detach().unbind()
        differ = checks.disagree(there, back, tolerance)
        return differ if needs_both else differ & (torch.minimum(there, back) > 0)

    def refuse(self, faulty: Tensor, by_direction: Tensor, fix: str, kind: str = "weight") -> None:
        """Name the first entry of a faulty edge, if there is one."""
        if faulty.any():
            (entry,) = checks.first_where(faulty[self.edge_of])
            there, back = by_direction.detach()[:, self.edge_of[entry]]
            checks.refuse_direction(
                sorted(self.edge_index[:, entry].tolist()), there, back, fix, kind
            )
