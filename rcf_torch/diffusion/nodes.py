"""Rows of embeddings as the nodes of a graph, and the links from new rows to those nodes."""

from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch.engines.points import row_order
from rcf_torch.engines.points.keys import Keys
from rcf_torch.engines.points.local_bandwidth import gaussian, inverse_bandwidth
from rcf_torch.engines.points.search import Method
from rcf_torch.graph import checks
from rcf_torch.knn import knn_graph

NodeMetric = Literal["auto", "cosine", "euclidean"]

# In so few dimensions rows are coordinates, whose directions alone would lose most of their shape.
_MOST_DIMENSIONS_OF_COORDINATES = 8


class Nodes:
    """The different rows, sorted by their coordinates, so that their order leaves no trace.

    Under the cosine metric, rows are scaled to length 1, centred and scaled again. Centring removes
    the direction that all embeddings of a model share.
    """

    def __init__(self, rows: Tensor, node_of: Tensor, is_cosine: bool) -> None:
        """From what `of` found: the different rows (n, d), and the node of each given row."""
        self.rows, self.node_of, self.is_cosine = rows, node_of, is_cosine
        # Two rows would become opposite, and one would vanish.
        self.centre = rows.mean(0) if is_cosine and len(rows) > 2 else rows.new_zeros(rows.shape[1])
        self.points = self.centred(rows)

    @classmethod
    def of(cls, x: Tensor, metric: NodeMetric = "auto", name: str = "embeddings") -> Self:
        """`name` is what errors call x."""
        if metric not in ("auto", "cosine", "euclidean"):
            raise ValueError(f"metric must be 'auto', 'cosine' or 'euclidean', not {metric!r}")
        x = _checked(name, x)
        if 0 in x.shape:
            raise ValueError(f"{name} needs at least one row and one column, not {tuple(x.shape)}")
        is_coordinates = x.shape[1] <= _MOST_DIMENSIONS_OF_COORDINATES
        is_cosine = metric == "cosine" or (metric == "auto" and not is_coordinates)
        return cls._of_scaled(unit(x) if is_cosine else x, is_cosine)

    @classmethod
    def _of_scaled(cls, x: Tensor, is_cosine: bool) -> Self:
        rows = row_order.sort_rows(x, None, native.cpu is not None)
        is_first = rows.earlier_copies == 0
        node_of = torch.empty_like(rows.order).index_copy_(0, rows.order, is_first.cumsum(0) - 1)
        return cls(rows.x[is_first] if rows.most_earlier_copies else rows.x, node_of, is_cosine)

    def __len__(self) -> int:
        return len(self.rows)

    def extended(self, x: Tensor, name: str = "embeddings") -> Self:
        """The nodes of the given rows followed by these."""
        return self._of_scaled(
            torch.cat([self.rows[self.node_of], self.scaled(x, name)]), self.is_cosine
        )

    def neighbour_graph(
        self, k: int, sharpness: float, method: Method = "auto"
    ) -> tuple[Tensor, Tensor]:
        """`knn_graph` with each edge once, and its bandwidth divided by `sharpness`."""
        edge_index, weight = knn_graph(self.points, k, method=method)
        is_upward = edge_index[0] < edge_index[1]
        return edge_index[:, is_upward], gaussian(-sharpness * weight[is_upward].log())

    def placed(self, x: Tensor, name: str = "queries") -> Tensor:
        """New rows, prepared as `points` were."""
        return self.centred(self.scaled(x, name))

    def centred(self, scaled: Tensor) -> Tensor:
        return unit(scaled - self.centre) if self.is_cosine else scaled

    def links(self, placed: Tensor, k: int, sharpness: float) -> tuple[Tensor, Tensor]:
        """Each placed row's k nearest nodes (m, k), nearest first, and weights that sum to 1."""
        distance, nearest = self._keys.nearest(placed, min(k, len(self)))
        total = distance.sum(1, keepdim=True)
        inverse = inverse_bandwidth(total, torch.full_like(total, distance.shape[1]), total)
        return nearest, (-sharpness * distance * inverse * inverse).softmax(1)

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.points)

    def scaled(self, x: Tensor, name: str = "queries") -> Tensor:
        """New rows, prepared as `rows` were."""
        x, width = _checked(name, x), self.rows.shape[1]
        if x.shape[1] != width:
            raise ValueError(
                f"{name} must have {width} columns, as the rows before, not {x.shape[1]}"
            )
        return (unit(x) if self.is_cosine else x).to(self.rows)


def _checked(name: str, x: Tensor) -> Tensor:
    checks.points(name, x)
    x = precision.at_least_float32(x.detach())
    if not (is_finite := x.isfinite()).all():
        place = checks.first_where(~is_finite)
        raise ValueError(f"{name}{place} is {float(x[tuple(place)]):g}, but must be finite")
    return x


def unit(rows: Tensor) -> Tensor:
    """Rows of length 1, at any scale. Zeros stay zeros, with a finite gradient."""
    largest = rows.detach().abs().amax(1, keepdim=True)
    rows = rows / largest.masked_fill(largest == 0, 1)
    return rows / torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp(min=0.5)
