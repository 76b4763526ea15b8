"""Laplacian eigenmaps of any graph, connected or not."""

import itertools
import math

import numpy as np
from scipy.sparse import csgraph, csr_array

from rcf_torch._runtime import blas
from rcf_torch.manifold.spectrum import leading_eigenvectors

# An edge this weak, against the degrees at both its ends, would only spend a coordinate on a cut.
_NEGLIGIBLE = 1e-9


# These products are too thin for BLAS's threads, which then spin and hold up torch's.
@blas.single_threaded()
def eigenmap(affinity: csr_array, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The smoothest solutions of ``L y = λ D y`` but the constant one, with variance 1 each.

    Each component has a map of its own, and they are set well apart on a lattice, largest first.
    Also returns each node's component.
    """
    affinity = _without_negligible(affinity)
    count, label = csgraph.connected_components(affinity, connection="strong")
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


def _without_negligible(affinity: csr_array) -> csr_array:
    kept, rows = affinity.copy(), _rows(affinity)
    kept.data[rows == kept.indices] = 0
    degree = _degree(kept)
    kept.data[
        kept.data < _NEGLIGIBLE * np.minimum(degree.take(rows), degree.take(kept.indices))
    ] = 0
    kept.eliminate_zeros()
    return kept


def _of_component(affinity: csr_array, dimensions: int) -> np.ndarray:
    n, degree = affinity.shape[0], _degree(affinity)
    embedding, wanted = np.zeros((n, dimensions)), min(dimensions, n - 1)
    if wanted:
        root = np.sqrt(degree)
        walk = affinity.copy()
        walk.data /= root.take(_rows(walk)) * root.take(walk.indices)
        constant = root / np.linalg.norm(root)
        found = leading_eigenvectors(walk, constant, wanted) / constant[:, None]
        embedding[:, :wanted] = found * np.sign(found[abs(found).argmax(0), range(wanted)])
    return embedding
