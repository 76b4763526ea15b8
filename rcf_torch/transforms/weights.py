"""New weights for the same edges."""

from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform

from rcf_torch.edge_coherence import LEAK, CoherenceMethod
from rcf_torch.flow import resistance_flow
from rcf_torch.flow_rules import Rule
from rcf_torch.ricci import ricci_flow
from rcf_torch.transforms.base import Transform, edges_of, numbers, positions_by_graph


@functional_transform("reweight_by_resistance_flow")
@dataclass(eq=False)
class ReweightByResistanceFlow(Transform):
    """Sets ``edge_weight`` to the `resistance_flow` of the attribute ``weight``, or of ones.

    The other arguments are that function's. Unless ``method`` is ``"exact"``, a batch is taken one
    graph at a time, since a sketch depends on the numbering of the nodes.
    """

    n_iter: int | None = None
    eta: float | None = None
    weight: str | None = "edge_weight"
    _: KW_ONLY
    rule: Rule = "stable"
    leak: float = LEAK
    method: CoherenceMethod = "exact"

    def forward(self, data: Data) -> Data:
        edges = edges_of(data)
        weight = numbers(data, self.weight, edges)
        if self.method == "exact" or data.batch is None or not len(weight):
            data.edge_weight = self._flowed(edges, weight)
        else:
            data.edge_weight = self._flowed_one_by_one(edges, weight, data.batch)
        return data

    def _flowed(self, edges: Tensor, weight: Tensor) -> Tensor:
        return resistance_flow(
            edges,
            weight,
            n_iter=self.n_iter,
            eta=self.eta,
            rule=self.rule,
            leak=self.leak,
            method=self.method,
        )

    def _flowed_one_by_one(self, edges: Tensor, weight: Tensor, batch: Tensor) -> Tensor:
        own_number = torch.empty_like(batch)  # of each node, within its graph
        for nodes in positions_by_graph(batch):
            own_number[nodes] = torch.arange(len(nodes)).to(batch)
        entries = positions_by_graph(batch[edges[0]])
        flowed = [self._flowed(own_number[edges[:, own]], weight[own]) for own in entries]
        return torch.cat(flowed)[torch.cat(entries).argsort()]


@functional_transform("reweight_by_ricci_flow")
@dataclass(eq=False)
class ReweightByRicciFlow(Transform):
    """Sets ``edge_length`` to the lengths ``d`` after ``n_iter`` steps of `ricci_flow`.

    ``edge_weight`` becomes the attribute ``weight`` times ``2 / (1 + d)``: 1 for an edge of mean
    length, and at most 2 for one that has collapsed. There is no test of convergence, which would
    make a graph's result depend on its batch.
    """

    n_iter: int = 10
    weight: str | None = "edge_weight"
    length: str | None = "edge_length"

    def forward(self, data: Data) -> Data:
        edges = edges_of(data)
        weight, length = numbers(data, self.weight, edges), numbers(data, self.length, edges)
        flowed = ricci_flow(edges, length, edge_weight=weight, max_iter=self.n_iter, tol=0)
        data.edge_length = flowed.length.to(length.dtype)
        factor = torch.where(edges[0] == edges[1], 1, 2 / (1 + flowed.length))
        data.edge_weight = weight * factor.to(weight.dtype)
        return data
