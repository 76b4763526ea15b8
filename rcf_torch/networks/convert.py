"""Networks from networkx and SciPy."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from rcf_torch.errors import UserError, check
from rcf_torch.networks.arcs import merged
from rcf_torch.networks.network import Network


def from_networkx(graph: Any, *, weight: str | None = None, length: str | None = None) -> Network:
    """Any networkx graph, with its own node labels.

    ``weight`` names the edge attribute that is a strength, and ``length`` the one that is a
    distance. No attribute is used unless it is named, and then every edge must have it. Directed
    graphs and multigraphs are made simple, with a warning that states the rule.
    """
    place = {node: number for number, node in enumerate(graph)}
    edges = list(iter(graph.edges(data=True)))  # The view would first count them all.
    arcs = np.array([[place[edge[side]] for edge in edges] for side in (0, 1)], np.int64)

    def numbers(name: str | None) -> np.ndarray | None:
        try:
            if name is not None:
                return np.fromiter((data.get(name, math.nan) for *_, data in edges), np.float64)
        except (TypeError, ValueError) as error:
            raise UserError(f"the edge attribute {name!r} must be a number: {error}") from error
        return None

    network = merged(list(place), arcs, numbers(weight), numbers(length), graph.is_directed())
    return replace(network, origin=graph, names=(weight or "weight", length or "length"))


def from_scipy(matrix: Any, *, values: Literal["weight", "length"] | None) -> Network:
    """A square SciPy or NumPy matrix, whose nodes are 0 to n - 1. Zeros are no edges.

    ``values`` must say whether the entries are weights or lengths; None ignores them. A matrix that
    is not symmetric is made so, with a warning that states the rule.

    >>> path = from_scipy(np.array([[0, 2, 0], [2, 0, 4], [0, 4, 0]]), values="weight")
    >>> path.with_resistance_curvature().to_scipy("resistance").toarray()[1]
    array([0.5 , 0.  , 0.25])
    """
    import scipy.sparse

    check(values in ("weight", "length", None), "values must be 'weight', 'length' or None")
    entries = scipy.sparse.coo_array(matrix)
    n = entries.shape[0]
    check(entries.shape == (n, n), f"the matrix must be square, not of shape {entries.shape}")
    check(entries.dtype.kind != "c", "the matrix must be real, not complex")
    stored = entries.data != 0
    numbers = entries.data[stored].astype(np.float64)
    weight, length = (numbers if values == name else None for name in ("weight", "length"))
    return merged(range(n), np.stack(entries.coords)[:, stored], weight, length, True)
