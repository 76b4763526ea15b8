"""Laplacian eigenmaps of any graph, connected or not."""

import contextlib
import itertools
import math

import numpy as np
import scipy.linalg
from scipy.sparse import csgraph, csr_array, eye_array
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from rcf_torch.engines import blas

_LARGEST_DENSE = 300
# An edge this weak, against the degrees at both its ends, would only spend a coordinate on a cut.
_NEGLIGIBLE = 1e-9
# Lanczos needs steps in proportion to a graph's width, and wide graphs have small factors.
_HOPS_WORTH_FACTORING = 24
_SHIFT, _TOLERANCE = 1e-10, 1e-7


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


def _without_negligible(affinity: csr_array) -> csr_array:
    kept, rows = affinity.astype(np.float64), _rows(affinity)
    kept.data[rows == kept.indices] = 0
    degree = kept.sum(1)
    kept.data[kept.data < _NEGLIGIBLE * np.minimum(degree[rows], degree[kept.indices])] = 0
    kept.eliminate_zeros()
    return kept


def _of_component(affinity: csr_array, dimensions: int) -> np.ndarray:
    n, degree = affinity.shape[0], affinity.sum(1)
    embedding, wanted = np.zeros((n, dimensions)), min(dimensions, n - 1)
    if wanted:
        root = np.sqrt(degree)
        walk = affinity.copy()
        walk.data /= root[_rows(walk)] * root[walk.indices]
        constant = root / np.linalg.norm(root)
        found = _leading(walk, constant, wanted)[:, ::-1] / constant[:, None]
        embedding[:, :wanted] = found * np.sign(found[abs(found).argmax(0), range(wanted)])
    return embedding


def _leading(walk: csr_array, constant: np.ndarray, count: int) -> np.ndarray:
    """The eigenvectors with the largest eigenvalues after `constant`, the largest last."""
    n = len(constant)
    if n <= max(_LARGEST_DENSE, 5 * count):
        deflated = walk.toarray() - 3 * np.outer(constant, constant)
        return scipy.linalg.eigh(deflated, subset_by_index=(n - count, n - 1))[1]

    def projected(vector: np.ndarray) -> np.ndarray:
        return vector - constant * (constant * vector).sum()

    start = projected(constant * np.random.default_rng(0).standard_normal(n))
    options = {"which": "LA", "v0": start, "tol": _TOLERANCE}
    if _hops_across(walk) < _HOPS_WORTH_FACTORING:
        lazy = LinearOperator((n, n), lambda v: projected(walk @ v + v), dtype=np.float64)
        with contextlib.suppress(ArpackNoConvergence):  # Weak links can crowd the spectrum too.
            return eigsh(lazy, count, ncv=2 * count + 30, maxiter=60, **options)[1]
    laplacian = ((1 + _SHIFT) * eye_array(n, format="csr") - walk).T
    factor = splu(laplacian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    inverse = LinearOperator(
        (n, n), lambda v: projected(factor.solve(projected(v))), dtype=np.float64
    )
    return eigsh(inverse, count, ncv=2 * count + 8, **options)[1]


def _hops_across(graph: csr_array) -> int:
    """Nearly the diameter: the depth of a search from the farthest node of another search."""
    far = csgraph.breadth_first_order(graph, 0, return_predecessors=False)[-1]
    order, parent = csgraph.breadth_first_order(graph, far)
    node, hops = order[-1], 0
    while node != far:
        node, hops = parent[node], hops + 1
    return hops
