"""Curvature as node and edge features."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform

from rcf_torch.graph.node_means import node_means
from rcf_torch.resistance import resistance_and_curvature
from rcf_torch.ricci import lly_curvature, ollivier_curvature
from rcf_torch.transforms.base import Transform, edges_of, features, numbers


def _append(data: Data, name: str | None, *columns: Tensor) -> None:
    if name is None:
        return
    added = torch.stack(columns, 1)
    if data.get(name) is None:
        data[name] = added
        return
    old = features(data, name)
    if len(old) != len(added):
        raise ValueError(f"{name} must have {len(added)} rows to be appended to, not {len(old)}")
    added = added.to(old.dtype) if old.is_floating_point() else added
    if old.layout == torch.strided:
        data[name] = torch.cat([old, added], 1)
    else:  # Of the sparse layouts only COO can be joined.
        joined = torch.cat([old.to_sparse_coo().to(added.dtype), added.to_sparse_coo()], 1)
        data[name] = joined.coalesce().to_sparse(layout=old.layout)


@functional_transform("add_resistance_curvature")
@dataclass(eq=False)
class AddResistanceCurvature(Transform):
    """Appends two columns each: the edges' ``R`` and ``κ``, and the nodes' mean ``R`` and ``p``.

    Args:
        node_attr: The attribute to append to or create, or None for no node features.
        edge_attr: The same for the edges.
        weight: The attribute that holds the weights, or None to ignore them.

    Self-loops and entries of weight 0 get zeros, and isolated nodes ``(0, 1)``. Sparse features
    stay sparse.

    >>> AddResistanceCurvature()(Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=3)).x
    tensor([[1.0000, 0.5000],
            [1.0000, 0.5000],
            [0.0000, 1.0000]])
    """

    node_attr: str | None = "x"
    edge_attr: str | None = "edge_attr"
    weight: str | None = "edge_weight"

    changes_graph = False

    def forward(self, data: Data) -> Data:
        edges, n = edges_of(data), data.num_nodes
        weight = numbers(data, self.weight, edges)
        resistance, (node, edge) = resistance_and_curvature(edges, weight, n)
        mean = node_means(edges, weight, resistance, n)
        _append(data, self.node_attr, mean, node)
        _append(data, self.edge_attr, resistance, edge)
        return data


@functional_transform("add_ricci_curvature")
@dataclass(eq=False)
class AddRicciCurvature(Transform):
    """Appends the edges' Lin-Lu-Yau curvature, and its mean at each node.

    With ``alpha`` it is Ollivier's curvature. ``length`` names the attribute that holds the
    lengths. The other arguments are those of `AddResistanceCurvature`.
    """

    alpha: float | None = None
    node_attr: str | None = "x"
    edge_attr: str | None = "edge_attr"
    weight: str | None = "edge_weight"
    length: str | None = "edge_length"

    changes_graph = False

    def forward(self, data: Data) -> Data:
        edges = edges_of(data)
        weight, length = numbers(data, self.weight, edges), numbers(data, self.length, edges)
        if self.alpha is None:
            curvature = lly_curvature(edges, length, edge_weight=weight)
        else:
            curvature = ollivier_curvature(edges, length, edge_weight=weight, alpha=self.alpha)
        mean = node_means(edges, weight, curvature, data.num_nodes)
        _append(data, self.node_attr, mean)
        _append(data, self.edge_attr, curvature)
        return data
