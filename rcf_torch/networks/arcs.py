"""Merging any list of arcs into a simple undirected network."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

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
    kept = _usable(arcs, remedies, locate or arcs.name)
    numbers = {
        role: torch.from_numpy(values[kept].astype(np.float64, copy=False))
        for role, values in arcs.numbers.items()
    }
    ends = torch.from_numpy(arcs.ends.take(kept, 1).astype(np.int64, copy=False))
    directions, first_arc = _directions(ends, len(arcs.nodes), are_parallel=directed is False)
    first = kept[first_arc]

    ones = torch.from_numpy(np.ones(len(kept)))
    listed_count = int(directions.reduce(ones).count_nonzero())
    repeats, two_way_count = len(kept) - listed_count, listed_count - len(first)
    is_asymmetric = two_way_count < len(first) and bool(directed or two_way_count)

    def unequal(by_direction: Tensor) -> np.ndarray:
        """The first arc of each edge whose two directions have different values."""
        return first[directions.differ(by_direction, _SAME_VALUE).numpy()]

    weight = length = conductance = None
    if "weight" in numbers:
        weights = directions.reduce(numbers["weight"])
        weight = directions.mean(weights)
        is_asymmetric |= len(unequal(weights)) > 0
    if "length" in numbers:
        lengths = directions.reduce(numbers["length"], "amin")
        length = lengths.masked_fill(lengths == 0, math.inf).amin(0)
        if len(conflicts := unequal(lengths)):
            is_asymmetric = True
            check(
                directed,
                f"{arcs.name(conflicts[0])} is listed both ways, with different lengths. Use "
                "--undirected if these are parallel edges, or --directed if they are the two "
                "directions of one edge",
            )
    if weight is None and (repeats or "conductance" in numbers):
        of_arcs = numbers.get("conductance", 1 / numbers.get("length", ones))
        conductance = directions.reduce(of_arcs).amax(0)

    if is_asymmetric:
        notify(
            "the graph is directed. An edge is kept if either direction is there; if both are, it "
            "gets their mean weight and their shorter length"
            + ("" if directed else ". With --undirected they are parallel edges")
        )
    if repeats:
        notify(
            f"repeated edges are merged ({repeats:,}) as parallel conductors: weights and "
            "conductances add, and Ricci curvature uses the shortest length"
        )
    return Network(
        arcs.nodes,
        torch.from_numpy(arcs.ends.take(first, 1).astype(np.int64, copy=False)),
        weight,
        length,
        conductance=conductance,
        edge_texts={name: texts.take(first) for name, texts in arcs.texts.items()},
    )


def _directions(
    ends: Tensor, node_count: int, are_parallel: bool
) -> tuple[merge.Directions, np.ndarray]:
    """The arcs grouped into edges, numbered in order of appearance, and each edge's first arc."""
    edge_of, edge_ends = merge.simple_edges(ends, node_count)
    edge_count, arc_ids = edge_ends.shape[1], np.arange(ends.shape[1])
    if are_parallel:  # Every arc then runs from its lower end to its higher.
        ends = edge_ends.index_select(1, edge_of)
    first_arc = np.full(edge_count, len(arc_ids))
    np.minimum.at(first_arc, edge_of.numpy(), arc_ids)
    first_of_own_edge = first_arc[edge_of.numpy()]
    is_first = first_of_own_edge == arc_ids
    renumbered = torch.from_numpy((is_first.cumsum() - 1)[first_of_own_edge])
    return merge.Directions(ends, renumbered, edge_count), arc_ids[is_first]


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
