"""What label spreading and clustering share: their input, its graph, and the flow on it."""

from contextlib import AbstractContextManager
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from scipy.sparse import csgraph, csr_array, triu
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from rcf_torch._runtime.progress import shown
from rcf_torch.diffusion import Diffusion, NodeMetric
from rcf_torch.manifold import sample_graphs

SampleMetric = NodeMetric | Literal["precomputed"]

_SAMPLES_WORTH_A_BAR = 20_000


class DiffusingEstimator(BaseEstimator):
    n_neighbors: int
    n_iter: int
    leak: float
    sharpness: float
    affinity: str
    metric: SampleMetric
    random_state: Any
    progress: bool | None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
        "leak": [Interval(Real, 0, None, closed="neither")],
        "sharpness": [Interval(Real, 0, None, closed="left")],
        "affinity": [StrOptions({"nearest_neighbors", "precomputed"})],
        "metric": [StrOptions({"auto", "cosine", "euclidean", "precomputed"})],
        "random_state": ["random_state"],
        "progress": ["boolean", None],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._is_precomputed()
        return tags

    def _is_precomputed(self) -> bool:
        return "precomputed" in (self.affinity, self.metric)

    def _checked(self, X: Any, reset: bool) -> Any:
        options: dict[str, Any] = {"reset": reset, "accept_sparse": "csr"}
        if not self._is_precomputed():
            return validate_data(self, X, dtype=[np.float64, np.float32], order="C", **options)
        if self.affinity == self.metric:
            raise ValueError(
                "set affinity='precomputed' for similarities or metric='precomputed' for "
                "distances, but not both"
            )
        X = validate_data(self, X, dtype=np.float64, ensure_non_negative=True, **options)
        if reset and X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed graph must be a square matrix, not {X.shape}")
        return X

    def _graph_of(self, X: Any) -> sample_graphs.SampleGraph:
        if self.affinity == "precomputed":
            return sample_graphs.Affinities(X)
        if self.metric == "precomputed":
            return sample_graphs.Distances(X, self.n_neighbors, self.sharpness)
        with self._bar("Neighbours", X.shape[0]):
            return sample_graphs.of_rows(X, self.n_neighbors, self.sharpness, self.metric)

    def _diffusion_on(self, graph: sample_graphs.SampleGraph) -> Diffusion:
        edges = triu(graph.weights, format="coo")
        with self._bar("Flow", len(graph.node_of), self.n_iter):
            return Diffusion(
                torch.from_numpy(np.stack(edges.coords)).long(),
                torch.from_numpy(edges.data),
                edges.shape[0],
                n_iter=self.n_iter,
                leak=self.leak,
                seed=check_random_state(self.random_state).randint(2**31 - 1),
            )

    def _links(self, X: Any) -> csr_array:
        check_is_fitted(self, "_graph")
        X = self._checked(X, reset=False)
        with self._bar("Neighbours", X.shape[0]):
            return self._graph.links(X)

    def _bar(self, label: str, samples: int, calls: int = 1) -> AbstractContextManager[None]:
        is_long = samples >= _SAMPLES_WORTH_A_BAR
        return shown(is_long if self.progress is None else self.progress, label, calls)


def flowed_weights(diffusion: Diffusion) -> csr_array:
    """The symmetric matrix of the weights after the flow."""
    entries = diffusion.weight.double().numpy(), tuple(diffusion.edge_index.numpy())
    upper = csr_array(entries, (diffusion.n, diffusion.n))
    return upper + upper.T


def across_gaps(weights: csr_array, points: Any, is_stranded: np.ndarray) -> np.ndarray:
    """Each node itself, but for a stranded one the other node that is nearest to its component."""
    (stranded,), (others,) = np.nonzero(is_stranded), np.nonzero(~is_stranded)
    _, component = csgraph.connected_components(weights[stranded][:, stranded])
    nearest = pairwise_distances_argmin(group_means(points[stranded], component), points[others])
    node = np.arange(len(is_stranded))
    node[stranded] = others[nearest][component]
    return node


def membership(group_of: np.ndarray, groups: int) -> csr_array:
    """(members, groups), with a 1 for each member's group."""
    members = len(group_of)
    return csr_array((np.ones(members), (np.arange(members), group_of)), (members, groups))


def group_means(points: Any, group_of: np.ndarray) -> Any:
    """The mean point of each group, sparse if the points are."""
    sizes = np.bincount(group_of)
    return csr_array(membership(group_of, len(sizes)).T * (1 / sizes[group_of])) @ points
