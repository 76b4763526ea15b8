"""Laplacian eigenmaps of any graph, connected or not."""

import itertools
import math

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph, csr_array

from rcf_torch._runtime import blas
from rcf_torch.manifold.spectrum import leading_eigenvectors

# An edge this weak, against the largest degree on each of its sides, would only spend a coordinate
# on a cut, and give an eigenvalue that no solver can tell from 0.
_NEGLIGIBLE = 1e-9
# The least share of its component's largest weight that an edge counts for. A coordinate is divided
# by the root of its node's degree, and so is its rounding error.
_FLOOR = 1e-16


# These products are too thin for BLAS's threads, which then spin and hold up torch's.
@blas.single_threaded()
def eigenmap(affinity: csr_array, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The smoothest solutions of ``L y = λ D y`` but the constant one, with variance 1 each.

    Each component has a map of its own, and they are set well apart on a lattice, largest first.
    Also returns each node's component.
    """
    affinity = _without_loops(affinity)
    count, label = _components(affinity)
    if count == 1:
        return _of_component(affinity, dimensions), label
    sizes = np.bincount(label)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))[label]
    order = np.argsort(rank, kind="stable")
    blocks, embedding = affinity[order][:, order], np.zeros((len(label), dimensions))
    ends = np.cumsum(np.sort(sizes[sizes > 1])[::-1])
    for lo, hi in itertools.pairwise([0, *ends]):
        embedding[order[lo:hi]] = _of_component(blocks[lo:hi, lo:hi], dimensions)
    gap = 4 * max(1, np.linalg.norm(embedding, axis=1).max())
    side = max(2, math.ceil(count ** (1 / dimensions)))
    for axis in range(dimensions):
        rank, place = np.divmod(rank, side)
        embedding[:, axis] += gap * place
    return embedding, label


def _rows(matrix: csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _degree(matrix: csr_array) -> np.ndarray:
    return matrix @ np.ones(matrix.shape[0])  # Several times as fast as its sum.


def _without_loops(affinity: csr_array) -> csr_array:
    kept = affinity.copy()
    kept.data[_rows(affinity) == kept.indices] = 0
    kept.eliminate_zeros()
    return kept


def _components(affinity: csr_array) -> tuple[int, np.ndarray]:
    """Their number and each node's label, where negligible edges join nothing.

    The firmest edges join first, so that no chain of light nodes can join two heavy clusters.
    """
    degree = _degree(affinity)
    is_weak = affinity.data < _NEGLIGIBLE * degree.max()
    if not is_weak.any():
        return csgraph.connected_components(affinity, connection="strong")
    firm = affinity.copy()
    firm.data[is_weak] = 0
    firm.eliminate_zeros()
    count, cluster = csgraph.connected_components(firm, connection="strong")
    largest_degree = np.zeros(count)
    np.maximum.at(largest_degree, cluster, degree)

    sources, targets = cluster[_rows(affinity)], cluster[affinity.indices]
    (between,) = np.nonzero(sources < targets)
    joined = DisjointSet(range(count))
    for edge in between[np.argsort(-affinity.data[between], kind="stable")]:
        sides = joined[sources[edge]], joined[targets[edge]]
        lighter, heavier = sorted(largest_degree[side] for side in sides)
        if affinity.data[edge] >= _NEGLIGIBLE * lighter and joined.merge(*sides):
            largest_degree[joined[sides[0]]] = heavier
    roots, label = np.unique([joined[member] for member in range(count)], return_inverse=True)
    return len(roots), label[cluster]


def _of_component(affinity: csr_array, dimensions: int) -> np.ndarray:
    n = affinity.shape[0]
    embedding, wanted = np.zeros((n, dimensions)), min(dimensions, n - 1)
    if wanted:
        walk = affinity.copy()
        walk.data.clip(min=_FLOOR * walk.data.max(), out=walk.data)
        root = np.sqrt(_degree(walk))
        walk.data /= root.take(_rows(walk)) * root.take(walk.indices)
        constant = root / np.linalg.norm(root)
        found = leading_eigenvectors(walk, constant, wanted) / constant[:, None]
        embedding[:, :wanted] = found * np.sign(found[abs(found).argmax(0), range(wanted)])
    return embedding
