"""From distances to the weights of `knn_graph`, for samples that are not dense rows.

Near pairs are a sparse matrix of distances, whose stored zeros join equal samples.
"""

from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, issparse, vstack
from sklearn.utils import gen_batches

from rcf_torch.engines.points.local_bandwidth import gaussian

_ROWS_AT_ONCE = 256


def nearest(distances: Any, k: int) -> coo_array:
    """Each row's zeros, its k smallest other distances, and any that tie with the last of those."""
    if not issparse(distances):
        batches = gen_batches(len(distances), _ROWS_AT_ONCE)
        return vstack([_nearest_of_dense(distances[batch], k) for batch in batches], "coo")
    pairs = coo_array(distances)
    apart = _ascending(_chosen(pairs, pairs.data > 0))
    is_among_first = np.arange(apart.nnz) - apart.row.searchsorted(apart.row) < k
    reach = np.zeros(pairs.shape[0])
    np.maximum.at(reach, apart.row[is_among_first], apart.data[is_among_first])
    return _chosen(pairs, pairs.data <= reach[pairs.row])


def graph_weights(pairs: coo_array, sharpness: float) -> csr_array:
    """``exp(-sharpness · d² / (σ_i σ_j))`` wherever either end chose the other."""
    pairs = without_diagonal(pairs)
    sigma = _bandwidths(pairs)
    exponent = sharpness * (pairs.data / sigma[pairs.row]) * (pairs.data / sigma[pairs.col])
    chosen = _gaussian(exponent, pairs)
    return chosen.maximum(chosen.T)


def link_weights(pairs: coo_array, sharpness: float) -> csr_array:
    """With each row's own bandwidth. A row that equals fitted samples is linked only to those."""
    is_copy = pairs.data == 0
    has_copy = np.bincount(pairs.row[is_copy], minlength=pairs.shape[0]) > 0
    pairs = _chosen(pairs, is_copy | ~has_copy[pairs.row])
    return _gaussian(sharpness * (pairs.data / _bandwidths(pairs)[pairs.row]) ** 2, pairs)


def without_diagonal(pairs: coo_array) -> coo_array:
    return _chosen(pairs, pairs.row != pairs.col)


def _nearest_of_dense(distances: np.ndarray, k: int) -> coo_array:
    last = min(k, distances.shape[1]) - 1
    reach = np.partition(np.where(distances > 0, distances, np.inf), last)[:, last, None]
    kept = np.nonzero(distances <= reach)
    return coo_array((distances[kept], kept), distances.shape)


def _bandwidths(pairs: coo_array) -> np.ndarray:
    """Each row's root mean square distance, apart from zeros. A row with none gets the largest."""
    # Sums in a fixed order round alike, however the samples are numbered.
    apart, rows = _ascending(_chosen(pairs, pairs.data > 0)), pairs.shape[0]
    total, count = np.bincount(apart.row, apart.data**2, rows), np.bincount(apart.row, None, rows)
    sigma = np.sqrt(total / count.clip(min=1))
    return np.where(sigma > 0, sigma, sigma.max() or 1)


def _gaussian(exponent: np.ndarray, pairs: coo_array) -> csr_array:
    # Rounded, as torch's last digit can depend on a number's place in the array.
    weight = gaussian(torch.from_numpy(exponent)).float().double().numpy()
    return csr_array((weight, pairs.coords), pairs.shape)


def _ascending(pairs: coo_array) -> coo_array:
    return _chosen(pairs, np.lexsort((pairs.data, pairs.row)))


def _chosen(pairs: coo_array, which: np.ndarray) -> coo_array:
    return coo_array((pairs.data[which], (pairs.row[which], pairs.col[which])), pairs.shape)
