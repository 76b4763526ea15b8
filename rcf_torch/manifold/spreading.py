"""Labels spread along a diffusion, and how well the other labels support each one."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csgraph, csr_array
from sklearn.preprocessing import normalize

from rcf_torch._runtime import memory
from rcf_torch.diffusion import Diffusion
from rcf_torch.manifold.diffusing import across_gaps, flowed_weights

_POLYNOMIAL_ERROR = 1e-4
# A node whose potential is below this share of the usual one has received little but that error.
_FAINT = 1e-3
_COLUMNS_FOR_DOUBT, _FEWEST_FOLDS = 1024, 10


class Labels(NamedTuple):
    """The different pairs of a node and a class, sorted by class and then by node."""

    node: np.ndarray
    class_of: np.ndarray
    copies: np.ndarray  # how many samples have that node and class


def distributions(diffusion: Diffusion, labels: Labels, alpha: float, points: Any) -> np.ndarray:
    """Each node's shares (n, classes). They are zeros where neither a path nor `points` lead."""
    given = _sources(diffusion, labels, labels.class_of)
    spread = _spread(diffusion, given, alpha)
    density = spread * _class_weights(spread.sum(0), labels)
    potential = density.sum(1) / np.sqrt(_degree(diffusion))
    is_settled = potential > _FAINT * np.median(potential[labels.node])
    is_settled[labels.node], density[labels.node] = True, given[labels.node]
    return _filled(_shares(density), is_settled, diffusion, alpha, points)


def doubts(diffusion: Diffusion, labels: Labels, alpha: float) -> np.ndarray:
    """For each label, the share of the other classes in what the other labels send to its node.

    A class's labels are dealt into folds, which spread apart. Each label ignores its own fold.
    """
    sizes = np.bincount(labels.class_of)
    folds = sizes.clip(max=max(_FEWEST_FOLDS, _COLUMNS_FOR_DOUBT // len(sizes)))
    first_fold, each = folds.cumsum() - folds, np.arange(len(labels.node))
    fold = first_fold[labels.class_of] + each % folds[labels.class_of]
    received = _spread(diffusion, _sources(diffusion, labels, fold), alpha)
    weight = _class_weights(np.add.reduceat(received.sum(0), first_fold), labels)
    received = received[labels.node]
    received[each, fold] *= 1 - 1 / labels.copies  # Equal samples are other labels too.
    support = _shares(np.add.reduceat(received, first_fold, axis=1) * weight)
    return np.where(support.any(1), 1 - support[each, labels.class_of], np.nan)


def _sources(diffusion: Diffusion, labels: Labels, column: np.ndarray) -> np.ndarray:
    """A row for each node, with each label's copies in its given column."""
    n, columns = diffusion.n, int(column.max()) + 1
    memory.check(48 * n * columns, f"spreading {columns:,} sets of labels over {n:,} samples")
    sources = np.zeros((n, columns))
    sources[labels.node, column] = labels.copies
    return sources


def _spread(diffusion: Diffusion, sources: np.ndarray, alpha: float) -> np.ndarray:
    spread = diffusion.apply(torch.from_numpy(sources), alpha, _POLYNOMIAL_ERROR)
    return spread.clamp_(min=0).double().numpy()


def _class_weights(mass: np.ndarray, labels: Labels) -> np.ndarray:
    """They give each class a mass of the root of its number of labels, wherever those lie.

    That number may be a sample of the class's size, or say nothing. The root serves both cases.
    """
    return np.sqrt(np.bincount(labels.class_of)) / mass


def _filled(
    shares: np.ndarray, is_settled: np.ndarray, diffusion: Diffusion, alpha: float, points: Any
) -> np.ndarray:
    """A node that walks hardly reached copies a settled one, along a path or across a gap."""
    if is_settled.all():
        return shares
    weights = flowed_weights(diffusion)
    source = _likeliest_source(weights, is_settled, alpha)
    if points is not None and (source < 0).any():
        source = source[across_gaps(weights, points, source < 0)]
    return np.where((source >= 0)[:, None], shares[source.clip(min=0)], 0)


def _shares(amounts: np.ndarray) -> np.ndarray:
    """Zeros stay zeros. scikit-learn's `normalize` would leave tiny amounts as they are too."""
    return amounts / amounts.sum(1, keepdims=True).clip(min=np.finfo(float).tiny)


def _degree(diffusion: Diffusion) -> np.ndarray:
    degree = diffusion.degree.double().numpy()
    return np.where(degree > 0, degree, degree.max() or 1)


def _likeliest_source(weights: csr_array, is_settled: np.ndarray, alpha: float) -> np.ndarray:
    """The settled node at the end of each node's likeliest walk to one, or a negative number."""
    steps_back = normalize(weights, "l1").T.tocsr()
    steps_back.data = -np.log(alpha * steps_back.data)
    starts = np.flatnonzero(is_settled)
    return csgraph.dijkstra(steps_back, indices=starts, return_predecessors=True, min_only=True)[2]
