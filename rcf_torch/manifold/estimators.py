"""The flowed graph and its eigenmap behind scikit-learn's interface."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, check_symmetric, validate_data
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.edge_coherence import LEAK
from rcf_torch.engines.points.distances import on_sphere
from rcf_torch.engines.points.keys import nearest_keys
from rcf_torch.engines.points.local_bandwidth import gaussian, inverse_bandwidth
from rcf_torch.engines.points.row_order import sort_rows
from rcf_torch.flow import resistance_flow
from rcf_torch.flow_rules import RULES, Rule
from rcf_torch.knn import Metric, knn_graph
from rcf_torch.manifold.eigenmap import eigenmap
from rcf_torch.manifold.node_order import canonical_numbers
from rcf_torch.ricci.flow import check_ollivier_flow, ollivier_flow
from rcf_torch.rule_choice import chosen_rule

Flow = Literal["resistance", "ollivier"] | None
Affinity = Literal["nearest_neighbors", "precomputed"]


class _FlowedGraph(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Equal points become one node. As a clique they would cut themselves off from the rest."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "flow": [StrOptions({"resistance", "ollivier"}), None],
        "n_iter": [Interval(Integral, 0, None, closed="left"), None],
        "eta": [Interval(Real, 0, None, closed="left"), None],
        "rule": [StrOptions(set(RULES)), None],
        "leak": [Interval(Real, 0, None, closed="neither")],
        "alpha": [Interval(Real, 0, 1, closed="both")],
        "affinity": [StrOptions({"nearest_neighbors", "precomputed"})],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "sharpness": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        n_neighbors: int = 10,
        flow: Flow = "resistance",
        n_iter: int | None = None,
        eta: float | None = None,
        *,
        rule: Rule | None = None,
        leak: float = LEAK,
        alpha: float = 0.5,
        affinity: Affinity = "nearest_neighbors",
        metric: Metric = "euclidean",
        sharpness: float | None = None,
    ) -> None:
        self.n_neighbors, self.flow, self.n_iter, self.eta = n_neighbors, flow, n_iter, eta
        self.alpha, self.affinity, self.metric = alpha, affinity, metric
        self.rule, self.leak, self.sharpness = rule, leak, sharpness

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Models pickled by 0.2.0 have no rule, and were fitted with the stable one."""
        super().__setstate__({"rule": "stable", "leak": LEAK} | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = tags.input_tags
        given.pairwise = given.sparse = given.positive_only = self.affinity == "precomputed"
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        if self.affinity == "precomputed":
            options = {"accept_sparse": "csr", "ensure_non_negative": True, "dtype": np.float64}
            matrix = csr_array(validate_data(self, X, reset=reset, **options), copy=True)
            matrix.sum_duplicates()
            return matrix
        points = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], order="C")
        if self.metric == "cosine":
            points = on_sphere(torch.tensor(points)).numpy()
        return points + 0  # A copy without -0, which has other bytes than 0.

    def _checked_flow(self) -> Callable[[Tensor, Tensor], Tensor]:
        """The flow, as a function of the edges and their weights."""
        if self.flow is None:
            return lambda _, weight: weight
        n_iter = 1 if self.n_iter is None else self.n_iter
        if self.flow == "ollivier":
            eta = 0.2 if self.eta is None else self.eta
            check_ollivier_flow(n_iter, eta, self.alpha)
            return partial(ollivier_flow, n_iter=n_iter, eta=eta, alpha=self.alpha)
        return partial(
            resistance_flow,
            n_iter=n_iter,
            eta=self.eta,
            rule=self._rule(),
            leak=self.leak,
            method="auto",
        )

    def _rule(self) -> Rule:
        return chosen_rule(self.rule, self.n_iter, self.eta)

    def _fit_graph(self, X: Any) -> csr_array:
        """The flowed graph of the nodes. Also sets `affinity_matrix_`, that of the rows."""
        self._validate_params()
        flow = self._checked_flow()
        given = self._checked(X, reset=True)
        if self.affinity == "precomputed":
            entries = coo_array(check_symmetric(given))
            mean = (entries + entries.T).tocoo() / 2
            edge_index = torch.from_numpy(np.stack(mean.coords)).long()
            weight, self._keys = torch.from_numpy(mean.data), _fingerprints(given)
            self._node_of = self._first = np.arange(given.shape[0])
            # A sketch's random signs go by node number. Points get theirs from being sorted.
            may_sketch = self.flow == "resistance" and self._rule() == "coherence"
            number = canonical_numbers(mean.tocsr()) if may_sketch else self._node_of
            weight = flow(torch.from_numpy(number)[edge_index], weight)
        else:
            self._points, self._first, self._node_of = _distinct(given)
            edge_index, weight = knn_graph(torch.from_numpy(self._points), self.n_neighbors)
            weight = flow(edge_index, self._sharpened(-weight.log()))
        n = len(self._first)
        rows, columns = edge_index.int().numpy()  # They are sorted by row.
        starts = rows.searchsorted(np.arange(n + 1, dtype=np.int32)).astype(np.int32)
        graph = csr_array((weight.double().numpy(), columns, starts), (n, n))
        self.affinity_matrix_ = self._of_rows(graph)
        return graph

    def _sharpened(self, exponent: Tensor) -> Tensor:
        usual = min(max(self.n_neighbors / 10, 1), 4)
        return gaussian(exponent * (usual if self.sharpness is None else self.sharpness))

    def _of_rows(self, graph: csr_array) -> csr_array:
        """Each copy of a point hangs from the first, as firmly as its firmest neighbour."""
        rows, first = len(self._node_of), self._first[self._node_of]
        row_of, shape = self._first.astype(np.int32), (rows, rows)
        sources = row_of.repeat(np.diff(graph.indptr))
        firsts = _matrix(graph.data, sources, row_of.take(graph.indices), shape)
        (copies,) = np.nonzero(first != np.arange(rows))
        if not len(copies):
            return firsts
        firmest = graph.max(1).toarray().ravel()[self._node_of[copies]] if graph.nnz else 1
        links = _matrix(firmest * np.ones(len(copies)), copies, first[copies], shape)
        return firsts + links + links.T

    def _links(self, X: Any) -> tuple[csr_array, np.ndarray]:
        """New points' weights to the nodes, and the node that each is equal to, or else -1."""
        check_is_fitted(self)
        given = self._checked(X, reset=False)
        if self.affinity == "precomputed":
            return given, _find(_fingerprints(given), self._keys)
        count, points = min(self.n_neighbors, len(self._points)), self._points
        given = given.astype(points.dtype)
        # Not from_numpy: the points of a fitted model may be mapped read-only from a file.
        square, found = nearest_keys(torch.from_numpy(given), torch.tensor(points), count)
        # A new point has only its own bandwidth, which needs no floor against copies.
        square, no_floor = square.double(), torch.zeros((), dtype=torch.float64)
        inverse_sigma = inverse_bandwidth(square.sum(1), torch.tensor(count), no_floor)[:, None]
        weight = self._sharpened(square * inverse_sigma * inverse_sigma).numpy()
        rows, shape = np.arange(len(given)).repeat(count), (len(given), len(points))
        links = _matrix(weight.ravel(), rows, found.numpy().ravel(), shape)
        return links, _find(_as_bytes(given), _as_bytes(points))


class CurvatureFlowGraph(_FlowedGraph):
    """The flowed nearest-neighbour graph, as a SciPy matrix of affinities.

    ``fit_transform`` gives ``(n, n)``, for estimators with ``affinity="precomputed"``.
    ``transform`` gives ``(m, n)``: the flowed row for a point that was fitted, and Gaussian weights
    to its nearest fitted points for a new one.

    Args:
        n_neighbors: As in `knn_graph`, whose local bandwidth is used.
        flow: ``"resistance"``, ``"ollivier"``, or None for the graph as it is.
        n_iter: The flow's steps; by default one.
        eta: Their size: by default 1 under the coherence rule, and otherwise 0.2. For Ollivier's
            flow it is at most 1.
        rule: That of `resistance_flow`. By default ``"coherence"``, or ``"stable"`` if ``n_iter``
            or ``eta`` is given. Coherence is sketched where exact values would cost far more.
        leak: That of the coherence rule.
        alpha: The laziness of Ollivier's walk.
        affinity: ``"precomputed"`` takes ``(n, n)`` similarities, dense or sparse, for points.
        metric: ``"euclidean"`` or ``"cosine"``.
        sharpness: Divides the bandwidth. By default ``n_neighbors / 10``, held between 1 and 4:
            among many neighbours, nearly equal weights would blur small clusters together.

    >>> from sklearn.cluster import SpectralClustering
    >>> from sklearn.pipeline import make_pipeline
    >>> clusters = SpectralClustering(3, affinity="precomputed")
    >>> make_pipeline(CurvatureFlowGraph(), clusters).fit_predict(np.random.rand(100, 5)).shape
    (100,)
    """

    def fit(self, X: Any, y: object = None) -> Self:
        self._fit_graph(X)
        self._n_features_out = len(self._node_of)
        return self

    def fit_transform(self, X: Any, y: object = None) -> csr_array:
        return self.fit(X).affinity_matrix_.copy()

    def transform(self, X: Any) -> csr_array:
        links, equal = self._links(X)
        (old,), shape = np.nonzero(equal >= 0), (len(equal), len(self._node_of))
        new = links.multiply((equal < 0)[:, None]).tocoo()
        chosen = _matrix(np.ones(len(old)), old, self._first[equal[old]], shape)
        return chosen @ self.affinity_matrix_ + _matrix(
            new.data, new.row, self._first[new.col], shape
        )


class CurvatureFlowEmbedding(_FlowedGraph):
    """Laplacian eigenmaps on the flowed nearest-neighbour graph.

    Each of the ``n_components`` coordinates has variance 1 within a connected component, weighted
    by degree; a component with too few points has zeros for the rest. Components are mapped one by
    one and set well apart, at places that mean nothing. Equal points get equal coordinates, and
    the order of the points does not matter. Coordinates with equal eigenvalues, as on a square
    grid, are defined only up to a rotation, which for precomputed affinities follows their order.
    ``transform`` puts a new point at the weighted mean of its neighbours.

    The other arguments are those of `CurvatureFlowGraph`. Fitting sets ``embedding_`` and
    ``affinity_matrix_``.

    >>> CurvatureFlowEmbedding().fit_transform(np.random.rand(100, 5)).shape
    (100, 2)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _FlowedGraph._parameter_constraints | {
        "n_components": [Interval(Integral, 1, None, closed="left")]
    }

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        flow: Flow = "resistance",
        n_iter: int | None = None,
        eta: float | None = None,
        *,
        rule: Rule | None = None,
        leak: float = LEAK,
        alpha: float = 0.5,
        affinity: Affinity = "nearest_neighbors",
        metric: Metric = "euclidean",
        sharpness: float | None = None,
    ) -> None:
        self.n_components = n_components
        super().__init__(
            n_neighbors,
            flow,
            n_iter,
            eta,
            rule=rule,
            leak=leak,
            alpha=alpha,
            affinity=affinity,
            metric=metric,
            sharpness=sharpness,
        )

    def fit(self, X: Any, y: object = None) -> Self:
        embedding, self._component = eigenmap(self._fit_graph(X), self.n_components)
        self.embedding_, self._n_features_out = embedding[self._node_of], self.n_components
        return self

    def fit_transform(self, X: Any, y: object = None) -> np.ndarray:
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        links, equal = self._links(X)
        if (alone := (links.sum(1) == 0) & (equal < 0)).any():
            raise ValueError(f"row {alone.argmax()} has no affinity to any point that was fitted")
        # A mean across components would land in the gap between them.
        home, entries = self._component[np.ravel(links.argmax(1))], links.tocoo()
        entries.data *= self._component[entries.col] == home[entries.row]
        nodes = self.embedding_[self._first]
        mean = entries.tocsr() @ nodes / entries.sum(1).clip(min=1e-300)[:, None]
        return np.where((equal >= 0)[:, None], nodes[equal], mean)


def _matrix(weight: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: Any) -> csr_array:
    """scikit-learn's spectral methods take only 32-bit indices."""
    ends = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return csr_array((weight, ends), shape)


def _as_bytes(points: np.ndarray) -> np.ndarray:
    return points.view(f"V{points.itemsize * points.shape[1]}").ravel()


def _fingerprints(matrix: csr_array) -> np.ndarray:
    """Equal for equal rows, and all but surely for no others."""
    return _as_bytes(matrix @ np.random.default_rng(0).random((matrix.shape[1], 2)))


def _distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The different points, the first row of each, and for each row which point it is.

    The points are sorted, so that the order of the rows decides no tie between neighbours and no
    choice of axes.
    """
    rows = sort_rows(torch.from_numpy(points), None, is_native=native.cpu is not None)
    order, is_first = rows.order.numpy(), rows.earlier_copies.numpy() == 0
    point_of_row = np.empty_like(order)
    point_of_row[order] = is_first.cumsum() - 1
    return rows.x.numpy()[is_first], order[is_first], point_of_row


def _find(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each wanted key the place of the first that equals it, or -1."""
    place = dict(zip(keys[::-1].tolist(), range(len(keys) - 1, -1, -1), strict=True))
    return np.array([place.get(key, -1) for key in wanted.tolist()])
