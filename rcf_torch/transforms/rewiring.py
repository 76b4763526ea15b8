"""Building a graph, and thinning one out."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform

from rcf_torch._runtime import memory
from rcf_torch.edge_coherence import LEAK, CoherenceMethod
from rcf_torch.flow_rules import Rule
from rcf_torch.graph import checks, merge
from rcf_torch.knn import Metric, dgsl_rcf
from rcf_torch.resistance import effective_resistance
from rcf_torch.transforms.base import Transform, edges_of, features, numbers, positions_by_graph
from rcf_torch.transforms.edge_attributes import edge_keys, select_entries

_CERTAIN = 1 - 1e-4  # A bridge has w R = 1 only up to rounding.


@functional_transform("dgsl_graph")
@dataclass(eq=False)
class DGSLGraph(Transform):
    """Sets ``edge_index`` and ``edge_weight`` to the `dgsl_rcf` graph of the nodes.

    ``points`` names their attribute: by default ``pos``, or else ``x``. Attributes of any earlier
    edges are removed; see `SparsifyByResistance` for which those are, and for ``edge_attrs``.
    Unless ``flow_method`` is ``"exact"``, a batch is taken one graph at a time, since a sketch
    depends on the numbering of the nodes.
    """

    k: int = 10
    n_iter: int | None = None
    eta: float | None = None
    points: str | None = None
    metric: Metric = "euclidean"
    edge_attrs: Sequence[str] | None = None
    _: KW_ONLY
    rule: Rule = "stable"
    leak: float = LEAK
    flow_method: CoherenceMethod = "exact"

    def forward(self, data: Data) -> Data:
        name = self.points or ("pos" if "pos" in data else "x")
        if name not in data:
            raise ValueError(f"the data have no attribute {self.points or 'pos or x'}")
        points = checks.as_weights(features(data, name))
        if points.layout != torch.strided:
            memory.check_like(points, points.numel(), f"a dense copy of {name}")
            points = points.to_dense()
        if "edge_index" in data:
            for key in edge_keys(data, edges_of(data).shape[1], self.edge_attrs, weight=None):
                del data[key]
        if self.flow_method == "exact" or data.batch is None or not len(points):
            data.edge_index, data.edge_weight = self._graph(points, data.batch)
        else:
            data.edge_index, data.edge_weight = self._graphs_one_by_one(points, data.batch)
        return data

    def _graph(self, points: Tensor, batch: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return dgsl_rcf(
            points,
            self.k,
            n_iter=self.n_iter,
            eta=self.eta,
            rule=self.rule,
            leak=self.leak,
            flow_method=self.flow_method,
            batch=batch,
            metric=self.metric,
        )

    def _graphs_one_by_one(self, points: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        edges, weights = [], []
        for nodes in positions_by_graph(batch):
            own_edges, weight = self._graph(points[nodes])
            edges.append(nodes[own_edges])
            weights.append(weight)
        return torch.cat(edges, 1), torch.cat(weights)


@functional_transform("sparsify_by_resistance")
@dataclass(eq=False)
class SparsifyByResistance(Transform):
    """Spielman and Srivastava's spectral sparsifier, on exact resistances.

    Each edge stays with chance ``min(1, edges_per_node · w R)``, and its ``edge_weight`` is divided
    by that, so the Laplacian is unchanged on average. Bridges and self-loops always stay, the two
    directions of an edge stay together, and all edge attributes follow. On average no more than
    ``edges_per_node`` edges per node are left; their theorem needs a multiple of ``log n``, and
    with fewer the graph may fall apart. The draws come from torch's generator.

    An edge attribute has an entry for each edge, and "edge" in its name. ``edge_attrs`` lists any
    others. Without that list another name counts too, unless it speaks of nodes, graphs, faces or
    indices, or there are as many nodes as edges; a ``y`` that fits the edges is refused. Other
    lists of pairs and their attributes, such as ``edge_label_index`` and ``edge_label``, are kept.
    """

    edges_per_node: float = 4.0
    weight: str | None = "edge_weight"
    edge_attrs: Sequence[str] | None = None

    def forward(self, data: Data) -> Data:
        checks.finite("edges_per_node", self.edges_per_node, least=1)
        edges = edges_of(data).long()
        weight = numbers(data, self.weight, edges)
        resistance = effective_resistance(edges, weight.detach())
        leverage = (weight.detach() * resistance).masked_fill_(weight == 0, 0)
        edge_of, ends = merge.simple_edges(edges, None)
        edge_count = ends.shape[1]  # It is also the number that the self-loops share.
        directions = merge.Directions(edges, edge_of, edge_count + 1)
        chance = directions.reduce(leverage).amax(0).mul_(self.edges_per_node)
        chance[edge_count] = 1
        chance.masked_fill_(chance > _CERTAIN, 1)
        draws = torch.nn.functional.pad(torch.rand(edge_count, device=edges.device), (0, 1))
        (kept,) = (draws < chance).index_select(0, edge_of).nonzero(as_tuple=True)
        for key in edge_keys(data, edges.shape[1], self.edge_attrs, self.weight):
            data[key] = select_entries(data, key, kept)
        data.edge_index = edges.index_select(1, kept)
        data.edge_weight = weight.index_select(0, kept) / chance.take(edge_of.take(kept))
        return data
