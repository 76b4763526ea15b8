"""Merging any list of arcs into a simple undirected network."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.graph import merge
from rcf_torch.networks.network import Network

_SAME_VALUE = 1e-6  # Directions closer than this, relatively, differ only by a file's rounding.


class Remedies(NamedTuple):
    """How a caller's users spell the options that an error advises."""

    min_length: str
    no_numbers: str


@dataclass(frozen=True)
class Arcs:
    """Edges as their source lists them: in any direction, with repeats and self-loops."""

    nodes: Sequence[Hashable]
    ends: np.ndarray  # (2, A) indices into `nodes`
    numbers: dict[str, np.ndarray]  # any of "weight", "length" and "conductance", each (A,)
    texts: dict[str, Any] = field(default_factory=dict)  # other columns, as Arrow arrays (A,)

    def name(self, arc: int) -> str:
        return f"edge {tuple(self.nodes[end] for end in self.ends[:, arc])}"

    def with_min_length(self, min_length: float | None) -> Self:
        if min_length is None:
            return self
        check(0 < min_length < math.inf, f"the least length must be positive, not {min_length}")
        check("length" in self.numbers, "a least length is given, but the edges have no lengths")
        length = self.numbers["length"]
        raised = np.where((length >= 0) & (length < min_length), min_length, length)
        return replace(self, numbers=self.numbers | {"length": raised})


def merged(
    arcs: Arcs,
    directed: bool | None,
    remedies: Remedies,
    locate: Callable[[int], str] | None = None,
) -> Network:
    """The edges in order of first appearance, with a notice of what was done.

    If `directed`, opposite arcs are the two directions of one edge; if not, they are parallel
    edges. None stands for a file that does not say. `locate` names an arc in an error.
    """
    listing = _Listing(arcs, kept=_usable(arcs, remedies, locate or arcs.name))
    edges = listing.merged_if_plain(directed) or listing.merged(directed)
    if edges.is_asymmetric:
        notify(
            "the graph is directed. An edge is kept if either direction is there; if both are, it "
            "gets their mean weight and their shorter length"
            + ("" if directed else ". With --undirected they are parallel edges")
        )
    if edges.repeats:
        notify(
            f"repeated edges are merged ({edges.repeats:,}) as parallel conductors: weights and "
            "conductances add, and Ricci curvature uses the shortest length"
        )
    return Network(
        arcs.nodes,
        torch.from_numpy(arcs.ends.take(listing.first_arc, 1).astype(np.int64, copy=False)),
        edges.weight,
        listing.shortest_length(),
        conductance=edges.conductance,
        edge_texts={name: texts.take(listing.first_arc) for name, texts in arcs.texts.items()},
    )


class _Merged(NamedTuple):
    weight: Tensor | None
    conductance: Tensor | None
    repeats: int  # the arcs that are parallel to an earlier one
    is_asymmetric: bool


class _Listing:
    """The `kept` arcs as tensors, with their edges numbered in order of first appearance."""

    def __init__(self, arcs: Arcs, kept: np.ndarray) -> None:
        self.name_of_arc = arcs.name
        self.ends = torch.from_numpy(arcs.ends.take(kept, 1).astype(np.int64, copy=False))
        self.ones = torch.from_numpy(np.ones(len(kept)))
        self.numbers = {
            role: torch.from_numpy(values[kept].astype(np.float64, copy=False))
            for role, values in arcs.numbers.items()
        }
        edge_of, edge_ends = merge.simple_edges(self.ends, len(arcs.nodes))
        self.edge_count = edge_ends.shape[1]
        renumbered, first = _in_order_of_appearance(edge_of.numpy(), self.edge_count)
        self.edge_of, self.first_arc = torch.from_numpy(renumbered), kept[first]

    def shortest_length(self) -> Tensor | None:
        if (length := self.numbers.get("length")) is None:
            return None
        shortest = length.new_full((self.edge_count,), math.inf)
        return shortest.scatter_reduce_(0, self.edge_of, length, "amin")

    def merged_if_plain(self, directed: bool | None) -> _Merged | None:
        """The usual list has each edge once, or each both ways with the same numbers."""
        if not (native.cpu and self.edge_count) or "conductance" in self.numbers:
            return None
        for values in self.numbers.values() or [self.ones]:
            plain = merge.plain_listing(
                self.ends, self.edge_of, self.edge_count, values, torch.float64
            )
            if plain is None or (directed is False and plain.entries_per_edge == 2):
                return None
        assert plain is not None
        if (weight := self.numbers.get("weight")) is not None:
            weight = plain.merged(weight, self.edge_of, self.edge_count)
        is_asymmetric = bool(directed) and plain.entries_per_edge == 1
        return _Merged(weight, conductance=None, repeats=0, is_asymmetric=is_asymmetric)

    def merged(self, directed: bool | None) -> _Merged:
        # Opposite arcs that are parallel edges are all turned the same way.
        ends = torch.stack(self.ends.aminmax(dim=0)) if directed is False else self.ends
        directions, numbers = merge.Directions(ends, self.edge_of, self.edge_count), self.numbers
        listed_count = int(directions.reduce(self.ones).count_nonzero())
        repeats, two_way_count = len(self.ones) - listed_count, listed_count - self.edge_count
        is_asymmetric = two_way_count < self.edge_count and bool(directed or two_way_count)

        weight = conductance = None
        if "weight" in numbers:
            weights = directions.reduce(numbers["weight"])
            weight = directions.mean(weights)
            is_asymmetric |= bool(directions.differ(weights, _SAME_VALUE).any())
        elif repeats or "conductance" in numbers:
            of_arcs = numbers.get("conductance", 1 / numbers.get("length", self.ones))
            conductance = directions.reduce(of_arcs).amax(0)
        if "length" in numbers:
            unequal = directions.differ(directions.reduce(numbers["length"], "amin"), _SAME_VALUE)
            if len(conflicts := self.first_arc[unequal.numpy()]):
                is_asymmetric = True
                check(
                    directed,
                    f"{self.name_of_arc(conflicts[0])} is listed both ways, with different "
                    "lengths. Use --undirected if these are parallel edges, or --directed if they "
                    "are the two directions of one edge",
                )
        return _Merged(weight, conductance, repeats, is_asymmetric)


def _in_order_of_appearance(edge_of: np.ndarray, edge_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each arc's edge, numbered anew, and each edge's first arc."""
    first = np.full(edge_count, len(edge_of))
    np.minimum.at(first, edge_of, np.arange(len(edge_of)))
    in_order = np.sort(first)
    number_at = np.empty_like(edge_of)  # for first arcs, the new number of their edge
    number_at[in_order] = np.arange(edge_count)
    return number_at[first][edge_of], in_order


def _usable(arcs: Arcs, remedies: Remedies, locate: Callable[[int], str]) -> np.ndarray:
    """The indices of the arcs that are edges. A faulty number on one of them is an error."""
    is_loop = arcs.ends[0] == arcs.ends[1]
    is_edge = ~is_loop & (arcs.numbers.get("weight", 1) != 0)
    for role, values in arcs.numbers.items():
        if (faulty := is_edge & ~((values > 0) & (values < math.inf))).any():
            arc = int(faulty.argmax())
            raise UserError(f"{locate(arc)}: {_fault(role, values[arc], remedies)}")
    kept = np.flatnonzero(is_edge)
    if loops := np.count_nonzero(is_loop):
        notify(f"self-loops are left out ({loops:,})")
    if zeros := len(is_edge) - len(kept) - loops:
        notify(f"edges of weight 0 are left out ({zeros:,})")
    return kept


def _fault(role: str, value: float, remedies: Remedies) -> str:
    if role == "length" and value == 0:
        return (
            "the length is 0, but must be positive. To keep the two ends joined, raise such "
            f"lengths to a small one with {remedies.min_length}"
        )
    rule = "at least 0" if role == "weight" else "positive"
    cause = "is missing" if math.isnan(value) else f"is {value:g}, but must be finite and {rule}"
    return f"the {role} {cause}. Correct it, or leave the numbers out with {remedies.no_numbers}"
