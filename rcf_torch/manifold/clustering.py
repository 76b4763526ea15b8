"""Clustering on the flowed graph."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csgraph
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from rcf_torch._runtime import progress
from rcf_torch.diffusion import MOST_ALPHA
from rcf_torch.manifold.diffusing import (
    DiffusingEstimator,
    SampleMetric,
    across_gaps,
    membership,
)
from rcf_torch.manifold.estimators import Affinity
from rcf_torch.manifold.linkage import merged
from rcf_torch.manifold.sample_graphs import SampleGraph

_DIMENSIONS = 256
_PATCHES_A_CLUSTER = 2
_STRAY = 0.25  # of the mean size of a cluster


class FlowClustering(ClusterMixin, DiffusingEstimator):
    """Cluster samples by where walks from them end, on the graph after the coherence flow.

    k-means on the unit rows of the diffusion ``(I - alpha S)⁻¹`` finds patches: two for each
    cluster, or more where walks are too short to span those, as along a curve. The patches that the
    graph links most strongly are then joined, so clusters may have any shape and size.

    Args:
        n_clusters: At most the number of different rows, or ``ValueError`` is raised.
        alpha: A walk lasts about ``1 / (1 - alpha)`` steps.
        n_init: The runs of k-means, of which the best is kept.
        random_state: Seeds k-means and the random projections.

    The other arguments are those of `FlowLabelSpreading`. Fitting sets ``labels_``. Equal rows
    count once and share a cluster, and the order of the rows does not matter.

    >>> from sklearn.datasets import make_moons
    >>> X, moon = make_moons(400, noise=0.05, random_state=0)
    >>> np.bincount(FlowClustering(2).fit_predict(X))
    array([200, 200])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = DiffusingEstimator._parameter_constraints | {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "alpha": [Interval(Real, 0, MOST_ALPHA, closed="right")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_neighbors: int = 15,
        alpha: float = 0.99,
        n_iter: int = 2,
        leak: float = 0.03,
        sharpness: float = 2.0,
        n_init: int = 3,
        affinity: Affinity = "nearest_neighbors",
        metric: SampleMetric = "auto",
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters, self.n_neighbors, self.alpha = n_clusters, n_neighbors, alpha
        self.n_iter, self.leak, self.sharpness, self.n_init = n_iter, leak, sharpness, n_init
        self.affinity, self.metric = affinity, metric
        self.random_state, self.progress = random_state, progress

    def fit(self, X: Any, y: object = None) -> Self:
        self._validate_params()
        graph = self._graph_of(self._checked(X, reset=True))
        samples, nodes = len(graph.node_of), graph.weights.shape[0]
        if nodes < self.n_clusters:
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the {nodes} different rows among "
                f"n_samples={samples}. Under the cosine metric, multiples of a row are the same row"
            )
        diffusion = self._diffusion_on(graph)
        with self._bar("Diffusion", samples, calls=2):
            dimensions = max(_DIMENSIONS, 2 * self.n_clusters)
            coordinates = diffusion.coordinates(dimensions, self.alpha).numpy()

        is_stray, patch = _strays(graph, self.n_clusters), np.zeros(nodes, int)
        with self._bar("k-means", samples, self.n_init):
            patch[~is_stray] = self._patches(coordinates[~is_stray])
        if graph.points is not None and is_stray.any():
            patch = patch[across_gaps(graph.weights, graph.points, is_stray)]
        cluster = merged(patch, graph, self.n_clusters)

        self._graph, self._cluster = graph, _numbered_by_size(cluster)
        self.labels_ = self._cluster[graph.node_of]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster to which each sample is linked most strongly, or -1 if it has no link."""
        votes = self._links(X) @ membership(self._cluster, self._cluster.max() + 1)
        return np.where(votes.sum(1) > 0, np.ravel(votes.argmax(1)), -1)

    def _patches(self, coordinates: np.ndarray) -> np.ndarray:
        wanted = max(_PATCHES_A_CLUSTER * self.n_clusters, round(_effective_rank(coordinates)))
        count = min(wanted, len(coordinates))
        random, runs = check_random_state(self.random_state), []
        for _ in range(self.n_init):
            runs.append(KMeans(count, n_init=1, random_state=random).fit(coordinates))
            progress.finish_call()
        return _numbered_by_size(min(runs, key=lambda run: run.inertia_).labels_)


def _strays(graph: SampleGraph, clusters: int) -> np.ndarray:
    """Which nodes lie in small components, where those are so many as to use up the clusters."""
    count, component = csgraph.connected_components(graph.weights)
    is_small = np.bincount(component)[component] < _STRAY * len(component) / clusters
    return is_small & (count > clusters and is_small.mean() < 0.5)


def _effective_rank(unit_rows: np.ndarray) -> float:
    """1 over the mean squared cosine. For equal groups that no walk leaves, it is their number."""
    return len(unit_rows) ** 2 / float(np.square(unit_rows.T @ unit_rows).sum())


def _numbered_by_size(cluster: np.ndarray) -> np.ndarray:
    return (-np.bincount(cluster)).argsort(kind="stable").argsort()[cluster]
