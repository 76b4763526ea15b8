"""The graph of the samples, from each form of input, and the links from new samples to it."""

from typing import Any, Protocol

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, issparse, vstack
from sklearn.utils import gen_batches

from rcf_torch.diffusion import NodeMetric, Nodes
from rcf_torch.manifold import near_pairs
from rcf_torch.manifold.node_order import canonical_numbers
from rcf_torch.manifold.sparse_nodes import SparseNodes

LINKS, LINK_SHARPNESS = 10, 4.0  # from a new sample
_ENTRIES_AT_ONCE = 1 << 24
_WIDEST_ALWAYS_DENSE = 512
_LEAST_AFFINITY = 1e-30  # as a share of the largest, so that no edge vanishes in float32


class SampleGraph(Protocol):
    """Its nodes are numbered in a way that does not depend on the order of the samples."""

    node_of: np.ndarray  # for each sample
    weights: csr_array  # (nodes, nodes), symmetric and without loops

    @property
    def points(self) -> Any:
        """The nodes' coordinates, dense or sparse. A precomputed graph has None."""

    def links(self, X: Any) -> csr_array:
        """Weights (m, nodes) from each new sample, which the other samples do not affect."""


def of_rows(X: Any, k: int, sharpness: float, metric: NodeMetric) -> SampleGraph:
    """Sparse rows are made dense only where that takes little memory."""
    rows, width = X.shape
    if issparse(X) and width > _WIDEST_ALWAYS_DENSE and rows * width > _ENTRIES_AT_ONCE:
        return SparseRows(X, k, sharpness, metric)
    return DenseRows(X, k, sharpness, metric)


class DenseRows:
    def __init__(self, X: Any, k: int, sharpness: float, metric: NodeMetric) -> None:
        self._nodes = Nodes.of(_as_tensor(X), metric, "X")
        self.node_of, n = self._nodes.node_of.numpy(), len(self._nodes)
        edge_index, weight = self._nodes.neighbour_graph(k, sharpness)
        upper = csr_array((weight.double().numpy(), tuple(edge_index.numpy())), (n, n))
        self.weights = upper + upper.T

    @property
    def points(self) -> np.ndarray:
        return self._nodes.points.numpy()

    def links(self, X: Any) -> csr_array:
        batches = gen_batches(X.shape[0], max(1, _ENTRIES_AT_ONCE // X.shape[1]))
        return vstack([self._links(_as_tensor(X[batch])) for batch in batches], "csr")

    def _links(self, x: torch.Tensor) -> csr_array:
        placed = self._nodes.placed(x, "X")
        nearest, weight = self._nodes.links(placed, LINKS, LINK_SHARPNESS)
        if len(too_far := (~weight.isfinite()).nonzero()):
            largest = float(x[too_far[0, 0]].abs().max())
            raise ValueError(f"X holds {largest:g}, too far from the fitted rows to be measured")
        is_fitted = (placed == self._nodes.points[nearest[:, 0]]).all(1)
        weight[is_fitted, 1:] = 0
        rows = np.arange(len(x)).repeat(nearest.shape[1])
        entries = weight.double().numpy().ravel(), (rows, nearest.numpy().ravel())
        return csr_array(entries, (len(x), len(self._nodes)))


class SparseRows:
    def __init__(self, X: Any, k: int, sharpness: float, metric: NodeMetric) -> None:
        self._nodes = SparseNodes(X, is_cosine=metric != "euclidean")
        self.node_of, self.points = self._nodes.node_of, self._nodes.rows
        self.weights = near_pairs.graph_weights(self._nodes.neighbours(k), sharpness)

    def links(self, X: Any) -> csr_array:
        return near_pairs.link_weights(self._nodes.nearest(X, LINKS), LINK_SHARPNESS)


class Affinities:
    """A graph that is given by its weights. The two directions of an edge are averaged."""

    points = None

    def __init__(self, X: Any) -> None:
        given = near_pairs.without_diagonal(coo_array(X)).tocsr()
        given.eliminate_zeros()
        if given.nnz:
            given.data = (given.data / given.data.max()).clip(min=_LEAST_AFFINITY)
        weights = (given + given.T) / 2
        self.node_of = canonical_numbers(weights)
        self._sample_of = self.node_of.argsort()
        self.weights = weights[self._sample_of][:, self._sample_of].sorted_indices()

    def links(self, X: Any) -> csr_array:
        return csr_array(X)[:, self._sample_of].sorted_indices()


class Distances(Affinities):
    """A graph that is given by distances: all of them, or in a sparse matrix the stored ones."""

    def __init__(self, X: Any, k: int, sharpness: float) -> None:
        if not issparse(X) and _has_zeros_for_gaps(X):
            raise ValueError(
                "most distances are 0, also between samples that differ. If 0 stands for no edge, "
                "pass the graph as a sparse matrix"
            )
        super().__init__(near_pairs.graph_weights(near_pairs.nearest(X, k), sharpness))

    def links(self, X: Any) -> csr_array:
        return super().links(near_pairs.link_weights(near_pairs.nearest(X, LINKS), LINK_SHARPNESS))


def _has_zeros_for_gaps(distances: np.ndarray) -> bool:
    """Samples that are truly 0 apart have their zeros in the same places."""
    is_zero = distances == 0
    return bool(is_zero.mean() > 0.5 and (is_zero != is_zero[is_zero.argmax(1)]).any())


def _as_tensor(X: Any) -> torch.Tensor:
    """A copy, as the array may be read-only."""
    return torch.tensor(X.toarray() if issparse(X) else X)
