"""Merging any list of arcs into a simple undirected network."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from rcf_torch.errors import UserError, notify
from rcf_torch.networks.network import Network


def merged(
    nodes: Sequence[Hashable],
    arcs: np.ndarray,
    weight: np.ndarray | None,
    length: np.ndarray | None,
    directed: bool | None = None,
) -> Network:
    """The edges of arcs ``(2, A)`` in order of first appearance, with a notice of what was done.

    Left to itself, `directed` is whether any pair is listed both ways.
    """
    kept = _real_arcs(nodes, arcs, weight, length)
    source, target = arcs = arcs[:, kept].astype(np.int64)
    keys = np.minimum(source, target) * len(nodes) + np.maximum(source, target)
    _, first, edge = np.unique(keys, return_index=True, return_inverse=True)
    way, ways, order = 2 * edge + (source > target), 2 * len(first), first.argsort()
    listed = np.bincount(way, minlength=ways) > 0
    both = listed[::2] & listed[1::2]
    is_directed = (both.any() if directed is None else directed) and not both.all()

    weights = lengths = None
    if weight is not None:
        there, back = np.bincount(way, weight[kept], ways).reshape(-1, 2).T
        weights = torch.from_numpy(((there + back) / (1 + both))[order])
        is_directed |= _differ(there[both], back[both])
    if length is not None:
        np.minimum.at(shortest := np.full(ways, math.inf), way, length[kept])
        there, back = shortest.reshape(-1, 2).T
        lengths = torch.from_numpy(np.minimum(there, back)[order])
        is_directed |= _differ(there[both], back[both])
    if is_directed:
        notify(
            "the graph is directed. An edge is kept if either direction is there; if both are, it "
            "gets their mean weight and their shorter length"
        )
    if repeats := len(way) - listed.sum():
        notify(f"repeated edges are merged ({repeats:,}): weights add, the shortest length counts")
    return Network(nodes, torch.from_numpy(arcs[:, first[order]]), weights, lengths)


def first_fault(name: str, values: np.ndarray, counted: np.ndarray) -> tuple[int, str] | None:
    """The place of the first unusable weight or length among those counted, and what is wrong."""
    sound = (values < math.inf) & (values >= 0 if name == "weight" else values > 0)
    if not (faulty := counted & ~sound).any():
        return None
    value, rule = values[faulty][0], "at least 0" if name == "weight" else "positive"
    cause = "is missing" if math.isnan(value) else f"is {value:g}, but must be finite and {rule}"
    return int(faulty.argmax()), f"the {name} {cause}"


def _real_arcs(
    nodes: Sequence[Hashable],
    arcs: np.ndarray,
    weight: np.ndarray | None,
    length: np.ndarray | None,
) -> np.ndarray:
    proper = arcs[0] != arcs[1]
    for name, values in ("weight", weight), ("length", length):
        if values is not None and (fault := first_fault(name, values, proper)):
            raise UserError(f"edge {tuple(nodes[end] for end in arcs[:, fault[0]])}: {fault[1]}")
    if loops := len(proper) - proper.sum():
        notify(f"self-loops are left out ({loops:,})")
    return proper if weight is None else proper & (weight > 0)


def _differ(there: np.ndarray, back: np.ndarray) -> bool:
    return not np.allclose(there, back, rtol=1e-6, atol=0)
