"""New weights for the same edges."""

from dataclasses import dataclass

import torch
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform

from rcf_torch.flow import resistance_flow
from rcf_torch.ricci import ricci_flow
from rcf_torch.transforms.base import Transform, edges_of, numbers


@functional_transform("reweight_by_resistance_flow")
@dataclass(eq=False)
class ReweightByResistanceFlow(Transform):
    """Sets ``edge_weight`` to the `resistance_flow` of the attribute ``weight``, or of ones."""

    n_iter: int = 1
    eta: float = 0.2
    weight: str | None = "edge_weight"

    def forward(self, data: Data) -> Data:
        edges = edges_of(data)
        weight = numbers(data, self.weight, edges)
        data.edge_weight = resistance_flow(edges, weight, n_iter=self.n_iter, eta=self.eta)
        return data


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
