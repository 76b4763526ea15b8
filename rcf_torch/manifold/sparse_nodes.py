"""`Nodes` for sparse rows that are too wide to be made dense."""

import itertools
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from rcf_torch._runtime import progress
from rcf_torch.manifold import near_pairs

_DISTANCES_AT_ONCE = 1 << 21
_ROUNDING = 1e-13  # of a squared distance, against the squared lengths of its two rows


class SparseNodes:
    """The different rows in a fixed order, with the distances that `Nodes` would give them.

    Centring would fill the rows, so it is applied to their dot products.
    """

    def __init__(self, X: Any, is_cosine: bool) -> None:
        self._is_cosine = is_cosine
        rows = self._scaled(X)
        self._used_columns = np.unique(rows.indices)
        keys = [
            rows.indices[start:stop].tobytes() + rows.data[start:stop].tobytes()
            for start, stop in itertools.pairwise(rows.indptr)
        ]
        _, first, self.node_of = np.unique(np.array(keys, object), True, True)
        self.rows = self._narrowed(rows[first])
        self._transposed, self._squares = self.rows.T.tocsr(), row_norms(self.rows, squared=True)
        is_centred = is_cosine and len(first) > 2
        self._centre = self.rows.mean(0) if is_centred else np.zeros(self.rows.shape[1])
        self._from_centre = self._distances_from_centre(self.rows, self._squares)

    def neighbours(self, k: int) -> coo_array:
        """Distances from each node to itself and to its k nearest others."""
        return self._nearest(self.rows, self._squares, k)

    def nearest(self, X: Any, k: int) -> coo_array:
        """Distances from each new row to its k nearest nodes, and to one that it equals."""
        rows = self._scaled(X)
        return self._nearest(self._narrowed(rows), row_norms(rows, squared=True), k)

    def _nearest(self, rows: csr_array, squares: np.ndarray, k: int) -> coo_array:
        found = []
        for batch in gen_batches(len(squares), max(1, _DISTANCES_AT_ONCE // len(self._squares))):
            found.append(_first_of_ties(self._distances(rows[batch], squares[batch]), k))
            progress.report(batch.stop / len(squares))
        return vstack(found, "coo")

    def _distances(self, rows: csr_array, squares: np.ndarray) -> np.ndarray:
        lengths = squares[:, None] + self._squares
        square = lengths - 2 * (rows @ self._transposed).toarray()
        if self._is_cosine:  # The law of cosines, in the triangle of two rows and the centre.
            own, other = self._distances_from_centre(rows, squares)[:, None], self._from_centre
            square = (square - (own - other) ** 2) / (own * other)
        square[square <= _ROUNDING * lengths] = 0
        return np.sqrt(square)

    def _distances_from_centre(self, rows: csr_array, squares: np.ndarray) -> np.ndarray:
        square = squares - 2 * (rows @ self._centre) + self._centre @ self._centre
        return np.sqrt(square.clip(min=_ROUNDING))

    def _scaled(self, X: Any) -> csr_array:
        rows = csr_array(X, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return normalize(rows, copy=False) if self._is_cosine else rows

    def _narrowed(self, rows: csr_array) -> csr_array:
        """Only the columns that some node uses, so that the width costs no memory."""
        entries, width = rows.tocoo(), max(1, len(self._used_columns))
        is_used = np.isin(entries.col, self._used_columns, kind="sort")
        places = entries.row[is_used], self._used_columns.searchsorted(entries.col[is_used])
        return csr_array((entries.data[is_used], places), (rows.shape[0], width))


def _first_of_ties(distances: np.ndarray, k: int) -> coo_array:
    """Rows that share no column are all equally far apart, so keeping ties would fill the graph."""
    pairs = near_pairs.nearest(distances, k)
    order = np.lexsort((pairs.col, pairs.data, pairs.row))
    rows, is_apart = pairs.row[order], pairs.data[order] > 0
    copies = np.bincount(rows[~is_apart], minlength=len(distances))
    kept = order[np.arange(len(rows)) - rows.searchsorted(rows) < k + copies[rows]]
    return coo_array((pairs.data[kept], (pairs.row[kept], pairs.col[kept])), pairs.shape)
