"""The leading eigenvectors of a connected graph's walk, even where eigenvalues repeat."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.sparse import csgraph, csr_array, eye_array
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

Operator = Callable[[np.ndarray], np.ndarray]

_LARGEST_DENSE = 300
# Lanczos needs steps in proportion to a graph's width, and wide graphs have small factors.
_HOPS_WORTH_FACTORING = 24
_SHIFT = 1e-10
_TOLERANCE, _FINEST_TOLERANCE = 1e-7, 1e-14
# A random vector has less than this part of its fair share in a direction once in 100,000 draws.
_UNLIKELY_SHARE = 1e-10
_MOST_STEPS_OF_CHECK = 500


def leading_eigenvectors(walk: csr_array, constant: np.ndarray, count: int) -> np.ndarray:
    """The ``(n, count)`` eigenvectors with the largest eigenvalues after `constant`, in order."""
    n = len(constant)
    if n <= max(_LARGEST_DENSE, 5 * count):
        deflated = walk.toarray() - 3 * np.outer(constant, constant)
        return scipy.linalg.eigh(deflated, subset_by_index=(n - count, n - 1))[1][:, ::-1]
    if _hops_across(walk) < _HOPS_WORTH_FACTORING:
        with contextlib.suppress(ArpackNoConvergence):  # Weak links can crowd the spectrum too.
            return _by_products(walk, constant, count)
    return _by_factoring(walk, constant, count)


def _by_products(walk: csr_array, constant: np.ndarray, count: int) -> np.ndarray:
    by_columns = walk.T  # The same symmetric matrix, which SciPy multiplies faster in this form.

    def lazy_walk(vector: np.ndarray) -> np.ndarray:
        return by_columns @ vector + vector  # Its eigenvalues are 2 - λ, for the Laplacian's λ.

    values, vectors = _largest(lazy_walk, constant, count, _TOLERANCE, spare=30, maxiter=60)
    if 2 - values[-1] < 100 * _TOLERANCE:  # Nearly separate clusters, too alike to have been told.
        _, vectors = _largest(lazy_walk, constant, count, _FINEST_TOLERANCE, spare=30, maxiter=60)
    return vectors


def _by_factoring(walk: csr_array, constant: np.ndarray, count: int) -> np.ndarray:
    laplacian = ((1 + _SHIFT) * eye_array(len(constant), format="csr") - walk).T
    factor = splu(laplacian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def inverse(vector: np.ndarray) -> np.ndarray:
        # It would magnify a trace of the constant vector until that drowned the rest.
        return factor.solve(_without(constant[None], vector))

    return _largest(inverse, constant, count, _TOLERANCE, spare=8)[1]


def _largest(
    operator: Operator,
    constant: np.ndarray,
    count: int,
    tolerance: float,
    spare: int,
    maxiter: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of a positive semidefinite operator, apart from `constant`.

    Lanczos's method sees one direction of each eigenspace: that of its starting vector. So the
    search is repeated from new vectors, away from those found, until no further copy can be left.
    """
    n, random = len(constant), np.random.default_rng(0)
    values, known = np.empty(0), constant[None]  # The constant, then a row for each value.

    def deflated(vector: np.ndarray) -> np.ndarray:
        return _without(known, operator(vector))

    while True:
        start = _without(known, random.standard_normal(n))
        if len(values) and _rules_out_copies(deflated, start, values, tolerance):
            break
        new_values, new_vectors = eigsh(
            LinearOperator((n, n), deflated, dtype=np.float64),
            count,
            which="LA",
            v0=start,
            ncv=2 * count + spare,
            maxiter=maxiter,
            tol=tolerance,
        )
        if len(values) and new_values.max() <= values[-1] * (1 + tolerance):
            break
        values, vectors = np.r_[values, new_values], np.r_[known[1:], new_vectors.T]
        best = np.argsort(-values, kind="stable")[:count]
        values, known = values[best], np.r_[constant[None], vectors[best]]
    return values, known[1:].T


def _rules_out_copies(
    operator: Operator, start: np.ndarray, values: np.ndarray, tolerance: float
) -> bool:
    """Whether `operator` all but surely has none of the `values` above the last, and smallest.

    This takes far fewer steps than finding an eigenvector. Lanczos's recurrence builds orthonormal
    polynomials p, and at most 1 / Σ p(θ)² of `start` lies in eigenvectors with θ or more. But once
    a polynomial changes sign at some value, there is an eigenvalue above it.
    """
    last = values[-1] * (1 + tolerance)
    if values[0] <= last:
        return True  # A further copy of the last one would be no better than those found.
    points = float(last), float(values[values > last].min())
    vector, previous_vector = start / np.linalg.norm(start), np.zeros_like(start)
    polynomial, previous_polynomial = [1.0, 1.0], [0.0, 0.0]  # at the two points
    beta, sum_of_squares = 0.0, 1.0
    for _ in range(_MOST_STEPS_OF_CHECK):
        residual = operator(vector) - beta * previous_vector
        alpha = float(residual.dot(vector))
        residual -= alpha * vector
        following = [
            (point - alpha) * now - beta * before
            for point, now, before in zip(points, polynomial, previous_polynomial, strict=True)
        ]
        if following[0] <= 0:
            return False
        beta = math.sqrt(residual.dot(residual))
        # Multiplied through by β², which is 0 once the recurrence has seen the whole spectrum.
        if following[1] ** 2 >= beta**2 * (len(start) / _UNLIKELY_SHARE - sum_of_squares):
            return True
        vector, previous_vector = residual / beta, vector
        polynomial, previous_polynomial = [value / beta for value in following], polynomial
        sum_of_squares += polynomial[1] ** 2
    return False


def _without(directions: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`vector`, less its parts along the orthonormal rows of `directions`."""
    return vector - directions.dot(vector).dot(directions)


def _hops_across(graph: csr_array) -> int:
    """Nearly the diameter: the depth of a search from the farthest node of another search."""
    far = csgraph.breadth_first_order(graph, 0, return_predecessors=False)[-1]
    order, parent = csgraph.breadth_first_order(graph, far)
    node, hops = order[-1], 0
    while node != far:
        node, hops = parent[node], hops + 1
    return hops
