"""The teacher of `FlowLoss`: a diffusion along the graph of some remembered rows.

`Nodes` and `Diffusion` do the same work on sparse graphs, whose shapes depend on the values. Here
every array is dense and no value is read, so nothing waits on a GPU. A row of zeros is absent: it
has no edges, and no row links to it.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from rcf_torch._runtime import memory
from rcf_torch.engines import choice
from rcf_torch.engines.points.local_bandwidth import gaussian, inverse_bandwidth

_EDGE_SHARPNESS = 2
_LINKS, _LINK_SHARPNESS = 10, 4
_COPY_DISTANCE = 1e-3  # squared, between unit rows
_NEGLIGIBLE = 1e-12  # Products of smaller entries would be subnormal, and slow.


class Teacher(NamedTuple):
    """The rows of ``G = (I - α S)⁻¹`` are coordinates in which each group lies close together."""

    centre: Tensor  # (d,)
    points: Tensor  # (m, d): the rows, centred and scaled to length 1 again
    coordinates: Tensor  # (m, m): the rows of G, scaled to length 1

    @classmethod
    def of(cls, rows: Tensor, k: int, alpha: float, refine: Callable[[Tensor], Tensor]) -> Self:
        """From unit rows (m, d). `refine` maps their graph's weights (m, m) to better ones."""
        memory.check_like(rows, 8 * len(rows) ** 2, "the graph of the remembered rows")
        centre = rows.sum(0) / is_present(rows).sum().clamp(min=1)
        points, weight = _neighbour_graph(_centred(rows, centre), k)
        return cls(centre, points, _diffused(refine(weight), alpha) * is_present(points)[:, None])

    def place(self, rows: Tensor) -> Tensor:
        """The coordinates (n, m) of new unit rows: a weighted mean over their nearest points."""
        distance = _distances(_centred(rows, self.centre), self.points)
        distance, nearest, inverse_sigma = _nearest(distance, _LINKS)
        share = gaussian(_LINK_SHARPNESS * distance * inverse_sigma[:, None] ** 2)
        share = share * distance.isfinite()
        return unit(embedding_bag(nearest, self.coordinates, mode="sum", per_sample_weights=share))


def unit(rows: Tensor) -> Tensor:
    """Rows of length 1, at any scale. Zeros stay zeros, with a finite gradient."""
    largest = rows.detach().abs().amax(1, keepdim=True)
    rows = rows / largest.masked_fill(largest == 0, 1)
    return rows / torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp(min=0.5)


def is_present(rows: Tensor) -> Tensor:
    return rows.any(1)


def _centred(rows: Tensor, centre: Tensor) -> Tensor:
    return unit(rows - centre) * is_present(rows)[:, None]


def _distances(rows: Tensor, points: Tensor) -> Tensor:
    """Squared, between unit rows, and infinite where either is absent."""
    first, second = (torch.where(is_present(x), 1, torch.inf).to(x) for x in (rows, points))
    return (first[:, None] + second).addmm_(rows, points.mT, alpha=-2).clamp_(min=0)


def _nearest(distance: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's k least distances, their columns, and 1/σ from those that are finite."""
    distance, nearest = distance.topk(min(k, distance.shape[1]), largest=False, sorted=False)
    total, count = distance.nan_to_num(posinf=0).sum(1), distance.isfinite().sum(1)
    return distance, nearest, inverse_bandwidth(total, count, torch.ones_like(total))


def _neighbour_graph(points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The points without their later copies, and the weights (m, m) of their k-NN graph.

    A sample returns in every epoch, and its copies would otherwise take its neighbours' places.
    """
    distance = _distances(points, points)
    is_copy = (distance < _COPY_DISTANCE).tril_(-1).any(1)
    distance.masked_fill_(is_copy[:, None] | is_copy, torch.inf).diagonal().fill_(torch.inf)
    near, nearest, inverse_sigma = _nearest(distance, k)
    chosen = gaussian(_EDGE_SHARPNESS * near * inverse_sigma[:, None] * inverse_sigma[nearest])
    weight = torch.zeros_like(distance).scatter_(1, nearest, chosen * near.isfinite())
    return points * ~is_copy[:, None], torch.maximum(weight, weight.mT)


def _diffused(weight: Tensor, alpha: float) -> Tensor:
    """The unit rows of G, which is a multiple of ``D^½ (L + (1/α - 1) D)⁻¹ D^½``."""
    degree = weight.sum(1)
    degree = degree.masked_fill(degree == 0, 1)
    engine = choice.for_matrices(weight, len(weight), "auto")
    green, _ = engine.green(weight, (1 / alpha - 1) * degree)
    coordinates = unit(green * degree.sqrt())
    return coordinates.masked_fill_(coordinates < _NEGLIGIBLE, 0)
