"""Merging any list of arcs into a simple undirected network."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.networks.network import Network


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
    numbers = {role: values[kept] for role, values in arcs.numbers.items()}
    pairs = _Pairs(arcs.ends[:, kept], len(arcs.nodes), directed is not False)
    is_asymmetric = not pairs.two_way.all() and bool(directed or pairs.two_way.any())

    weight = length = conductance = None
    if "weight" in numbers:
        there, back = pairs.sums(numbers["weight"])
        weight = pairs.in_order((there + back) / (1 + pairs.two_way))
        is_asymmetric |= bool(pairs.unequal(there, back).any())
    if "length" in numbers:
        there, back = pairs.minima(numbers["length"])
        length = pairs.in_order(np.minimum(there, back))
        if (unequal := pairs.unequal(there, back)).any():
            is_asymmetric = True
            check(
                directed,
                f"{arcs.name(kept[pairs.first[unequal.argmax()]])} is listed both ways, with "
                "different lengths. Use --undirected if these are parallel edges, or --directed "
                "if they are the two directions of one edge",
            )
    if weight is None and (pairs.repeats or "conductance" in numbers):
        each = numbers.get("conductance", 1 / numbers.get("length", np.ones(len(kept))))
        conductance = pairs.in_order(np.maximum(*pairs.sums(each)))

    if is_asymmetric:
        notify(
            "the graph is directed. An edge is kept if either direction is there; if both are, it "
            "gets their mean weight and their shorter length"
            + ("" if directed else ". With --undirected they are parallel edges")
        )
    if pairs.repeats:
        notify(
            f"repeated edges are merged ({pairs.repeats:,}) as parallel conductors: weights and "
            "conductances add, and Ricci curvature uses the shortest length"
        )
    first = kept[pairs.first[pairs.order]]
    return Network(
        arcs.nodes,
        torch.from_numpy(arcs.ends[:, first].astype(np.int64)),
        weight,
        length,
        conductance=conductance,
        edge_texts={name: texts.take(first) for name, texts in arcs.texts.items()},
    )


class _Pairs:
    """Arcs grouped by their pair of nodes, and within a pair by direction."""

    def __init__(self, ends: np.ndarray, node_count: int, by_direction: bool) -> None:
        source, target = ends.astype(np.int64)
        keys = np.minimum(source, target) * node_count + np.maximum(source, target)
        _, self.first, pair = np.unique(keys, return_index=True, return_inverse=True)
        self.order = self.first.argsort()
        self._group = 2 * pair + ((source > target) & by_direction)
        self._group_count = 2 * len(self.first)
        is_listed = np.bincount(self._group, minlength=self._group_count) > 0
        self.two_way = is_listed[::2] & is_listed[1::2]
        self.repeats = len(pair) - np.count_nonzero(is_listed)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(2, pairs): the sum in each direction."""
        return np.bincount(self._group, values, self._group_count).reshape(-1, 2).T

    def minima(self, values: np.ndarray) -> np.ndarray:
        """(2, pairs): the least value in each direction."""
        least = np.full(self._group_count, math.inf)
        np.minimum.at(least, self._group, values)
        return least.reshape(-1, 2).T

    def unequal(self, there: np.ndarray, back: np.ndarray) -> np.ndarray:
        return self.two_way & (abs(there - back) > 1e-6 * back)

    def in_order(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values[self.order].astype(np.float64, copy=False))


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
