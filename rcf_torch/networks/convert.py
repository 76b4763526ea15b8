"""Networks from networkx and SciPy."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.networks.arcs import Arcs, Remedies, merged
from rcf_torch.networks.network import Network


def from_networkx(
    graph: Any,
    *,
    weight: str | None = None,
    length: str | None = None,
    min_length: float | None = None,
) -> Network:
    """Any networkx graph, with its own node labels.

    ``weight`` names the edge attribute that is a strength, and ``length`` the one that is a
    distance. No attribute is used unless it is named, and then every edge must have it. Lengths
    below ``min_length`` are raised to it; without it, a length of 0 is an error. Parallel edges
    conduct side by side, and a directed graph is made undirected, with a warning that states the
    rule.
    """
    named = {"weight": weight, "length": length}
    arcs = networkx_arcs(graph, {role: name for role, name in named.items() if name is not None})
    remedies = Remedies("min_length=", "weight=None and length=None")
    network = merged(arcs.with_min_length(min_length), graph.is_directed(), remedies)
    return replace(network, origin=graph, names=(weight or "weight", length or "length"))


def networkx_arcs(graph: Any, attributes: Mapping[str, str]) -> Arcs:
    """`attributes` gives the edge attribute for each role, such as ``{"length": "km"}``."""
    index = {node: number for number, node in enumerate(graph)}
    edges = list(iter(graph.edges(data=True)))  # The view would first count them all.
    ends = np.array([[index[edge[side]] for edge in edges] for side in (0, 1)], np.int64)

    def numbers(name: str) -> np.ndarray:
        try:
            return np.fromiter((data.get(name, math.nan) for _, _, data in edges), np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise UserError(f"the edge attribute {name!r} must be a number: {error}") from error

    return Arcs(list(index), ends, {role: numbers(name) for role, name in attributes.items()})


def from_scipy(
    matrix: Any, *, values: Literal["weight", "length"] | None, min_length: float | None = None
) -> Network:
    """A square SciPy or NumPy matrix, whose nodes are 0 to n - 1.

    ``values`` must say whether the entries are weights or lengths; None ignores them. A matrix that
    is not symmetric is made so, with a warning that states the rule.

    Zeros are no edges, but those that may be the distance between equal points raise
    ``ValueError``. ``min_length`` keeps such points joined, by raising shorter lengths to it.

    >>> path = from_scipy(np.array([[0, 2, 0], [2, 0, 4], [0, 4, 0]]), values="weight")
    >>> path.with_resistance_curvature().to_scipy("resistance").toarray()[1]
    array([0.5 , 0.  , 0.25])
    """
    check(values in ("weight", "length", None), "values must be 'weight', 'length' or None")
    ends, entries, n = matrix_entries(matrix, values)
    if min_length is None and not entries.all():
        row, column = ends[:, (entries == 0).argmax()]
        keep = "min_length=" if values else "matrix.data[:] = 1"
        raise UserError(
            f"entry ({row}, {column}) is 0, which may be the distance between equal points. Keep "
            f"such points joined with {keep}; if zeros are no edges, pass "
            "scipy.sparse.csr_array(matrix) after calling its eliminate_zeros()"
        )
    arcs = Arcs(range(n), ends, {values: entries} if values else {})
    return merged(arcs.with_min_length(min_length), True, Remedies("min_length=", "values=None"))


def matrix_entries(matrix: Any, role: str | None) -> tuple[np.ndarray, np.ndarray, int]:
    """The places ``(2, A)`` and values of the entries that may be edges, and the matrix's size."""
    import scipy.sparse

    is_sparse = scipy.sparse.issparse(matrix)
    if not is_sparse:  # SciPy would look beneath a mask, and takes no float16.
        matrix = np.asarray(np.ma.filled(matrix, 0))
        matrix = matrix.astype(np.promote_types(matrix.dtype, np.float32), copy=False)
    shape = matrix.shape
    check(len(shape) == 2 and shape[0] == shape[1], f"the matrix must be square, not {shape}")
    check(matrix.dtype.kind != "c", "the matrix must be real, not complex")
    if not is_sparse and role == "length" and _has_equal_points(matrix):
        ends = np.stack(np.nonzero(~np.eye(len(matrix), dtype=bool)))
        return ends, matrix[tuple(ends)].astype(np.float64), len(matrix)
    entries = scipy.sparse.coo_array(matrix)
    kept = entries.data != 0
    if is_sparse and role != "weight" and matrix.format != "bsr":  # Zeros pad BSR's blocks.
        kept |= entries.row != entries.col
    ends = np.array(entries.coords).compress(kept, axis=1)
    return ends, entries.data[kept].astype(np.float64, copy=False), shape[0]


def _has_equal_points(distances: np.ndarray) -> bool:
    """Whether this is a full table of distances, with zeros only between equal rows."""
    is_zero = distances == 0
    if np.count_nonzero(is_zero) <= len(distances) or distances.diagonal().any():
        return False
    if not np.array_equal(distances, distances[is_zero.argmax(1)]):
        return False
    return len(np.unique(distances)) > 2  # With one length only, it is a star or the like.
