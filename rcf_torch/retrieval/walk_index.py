"""Exact search among vectors that join a node's walk to its own point."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from rcf_torch._runtime import precision
from rcf_torch.diffusion import Nodes
from rcf_torch.engines.points.keys import Keys
from rcf_torch.retrieval.settings import Settings


class WalkIndex:
    """`coordinates` are the nodes' `Diffusion.coordinates`."""

    def __init__(self, nodes: Nodes, coordinates: Tensor, settings: Settings) -> None:
        self.nodes, self.coordinates, self._settings = nodes, coordinates, settings

    @cached_property
    def vectors(self) -> Tensor:
        return self._joined(self.coordinates, self.nodes.points)

    def locate(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The queries' vectors, and their nearest nodes (m, 1) by the plain metric."""
        scaled, rows = self.nodes.scaled(queries), self.nodes.rows
        placed = self.nodes.centred(scaled)
        linked, weight = self.nodes.links(
            placed, self._settings.query_links, self._settings.query_sharpness
        )
        with precision.without_autocast(placed):
            walks = embedding_bag(
                linked, self.coordinates, per_sample_weights=weight.float(), mode="sum"
            )
        # Centring may have changed the order of the links.
        distance = torch.stack([(rows[node] - scaled).norm(dim=1) for node in linked.mT], 1)
        nearest = linked.gather(1, distance.argmin(1, keepdim=True))
        return self._joined(normalize(walks), placed), nearest

    def search(self, queries: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """Scores and row numbers (m, top), for a `top` of at most the number of rows."""
        vectors, nearest = self.locate(queries)
        distance, found = self._keys.nearest(vectors, min(top, len(self.nodes)))
        # The nearest node moves to the front. If it was not found, the last one makes way.
        is_displaced = found == nearest
        is_displaced[:, -1] |= ~is_displaced.any(1)
        order = (~is_displaced).byte().argsort(dim=1, stable=True)
        scores, found = (1 - distance / 2).gather(1, order), found.gather(1, order)
        scores[:, 0], found[:, :1] = 1, nearest
        return self._with_copies(scores, found, top)

    def _with_copies(self, scores: Tensor, nodes: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """The first `top` rows, when each node stands for all its rows."""
        rows_by_node, first_row, copies = self._rows_of_nodes
        ends = copies[nodes].cumsum(1)
        places = torch.arange(top, device=nodes.device).repeat(len(nodes), 1)
        rank = torch.searchsorted(ends, places, right=True)
        node = nodes.gather(1, rank)
        copy = places - (ends.gather(1, rank) - copies[node])
        return scores.gather(1, rank), rows_by_node[first_row[node] + copy]

    @cached_property
    def _rows_of_nodes(self) -> tuple[Tensor, Tensor, Tensor]:
        copies = self.nodes.node_of.bincount()
        return self.nodes.node_of.argsort(stable=True), copies.cumsum(0) - copies, copies

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.vectors)

    def _joined(self, walks: Tensor, points: Tensor) -> Tensor:
        """The points tell apart the nodes of a tight group, whose walks are nearly alike."""
        if not self.nodes.is_cosine:
            centre, radius = self._extent
            points = (points - centre) / radius
        share = self._settings.direct_share
        return torch.cat([math.sqrt(1 - share) * walks, math.sqrt(share) * points.float()], 1)

    @cached_property
    def _extent(self) -> tuple[Tensor, Tensor]:
        """The points' mean, and their largest distance from it along an axis."""
        centre = self.nodes.points.mean(0)
        radius = (self.nodes.points - centre).abs().max()
        return centre, radius.masked_fill(radius == 0, 1)
