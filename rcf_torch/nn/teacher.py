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
from rcf_torch.diffusion import unit
from rcf_torch.engines import choice
from rcf_torch.engines.points.local_bandwidth import gaussian, inverse_bandwidth

_LINKS, _LINK_SHARPNESS = 10, 8
_NEGLIGIBLE = 1e-12  # Products of smaller entries would be subnormal, and slow.


class Teacher(NamedTuple):
    """The rows of ``G = (I - α S)⁻¹`` are coordinates in which each group lies close together."""

    points: Tensor  # (m, d)
    coordinates: Tensor  # (m, m): the rows of G, scaled to length 1

    @classmethod
    def of(cls, rows: Tensor, k: int, alpha: float, refine: Callable[[Tensor], Tensor]) -> Self:
        """From unit rows (m, d). `refine` maps their graph's weights (m, m) to better ones."""
        memory.check_like(rows, 8 * len(rows) ** 2, "the graph of the remembered rows")
        return cls(rows, _diffused(refine(_neighbour_graph(rows, k)), alpha))

    def place(self, rows: Tensor) -> Tensor:
        """The coordinates (n, m) of new unit rows: a weighted mean over their nearest points."""
        distance, nearest, inverse_sigma = _nearest(_distances(rows, self.points), _LINKS)
        share = gaussian(_LINK_SHARPNESS * distance * inverse_sigma[:, None] ** 2)
        share = share * distance.isfinite()
        return unit(embedding_bag(nearest, self.coordinates, mode="sum", per_sample_weights=share))


def is_present(rows: Tensor) -> Tensor:
    return rows.any(1)


def _distances(rows: Tensor, points: Tensor) -> Tensor:
    """Squared, between unit rows, and infinite where either is absent."""
    first, second = (torch.where(is_present(x), 1, torch.inf).to(x) for x in (rows, points))
    return (first[:, None] + second).addmm_(rows, points.mT, alpha=-2).clamp_(min=0)


def _nearest(distance: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's k least distances, their columns, and 1/σ from those that are finite."""
    distance, nearest = distance.topk(min(k, distance.shape[1]), largest=False, sorted=False)
    total, count = distance.nan_to_num(posinf=0).sum(1), distance.isfinite().sum(1)
    return distance, nearest, inverse_bandwidth(total, count, torch.ones_like(total))


def _neighbour_graph(points: Tensor, k: int) -> Tensor:
    """The weights (m, m) of `knn_graph`, except that copies of a point may fill all its places."""
    distance = _distances(points, points).fill_diagonal_(torch.inf)
    near, nearest, inverse_sigma = _nearest(distance, k)
    chosen = gaussian(near * inverse_sigma[:, None] * inverse_sigma[nearest])
    weight = torch.zeros_like(distance).scatter_(1, nearest, chosen * near.isfinite())
    return torch.maximum(weight, weight.mT)


def _diffused(weight: Tensor, alpha: float) -> Tensor:
    """The unit rows of G, which is a multiple of ``D^½ (L + (1/α - 1) D)⁻¹ D^½``."""
    degree = weight.sum(1)
    degree = degree.masked_fill(degree == 0, 1)
    engine = choice.for_matrices(weight, len(weight), "auto")
    green, _ = engine.green(weight, (1 / alpha - 1) * degree)
    coordinates = unit(green * degree.sqrt())
    return coordinates.masked_fill_(coordinates < _NEGLIGIBLE, 0)
