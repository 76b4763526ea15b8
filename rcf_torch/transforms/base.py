"""Reading and writing a Data or a Batch."""

from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from rcf_torch.graph import checks

_OPTIONAL = "edge_weight", "edge_length"
_MATRICES = "adj_t", "adj"
_BEFORE_MATRICES = "apply the transform before ToSparseTensor or ToDense"


class Transform(BaseTransform):
    """Subclasses are dataclasses, so PyG notices a changed ``pre_transform`` from their repr."""

    changes_graph: ClassVar[bool] = True

    def __call__(self, data: Data) -> Data:
        if not isinstance(data, Data):
            raise TypeError(
                f"{type(self).__name__} takes a Data or a Batch, not a {type(data).__name__}; "
                "a HeteroData has to_homogeneous()"
            )
        if self.changes_graph and (matrix := _matrix_key(data)):
            raise ValueError(
                f"{type(self).__name__} works on edge_index, and would leave the old graph in "
                f"{matrix}; {_BEFORE_MATRICES}, or delete {matrix}"
            )
        result = super().__call__(data)
        if isinstance(result, Batch) and hasattr(result, "_slice_dict"):  # It can be taken apart.
            _index_anew(result, data, getattr(self, "node_attr", None))
        return result


def _matrix_key(data: Data) -> str | None:
    attributes = data.to_dict()  # It is quicker than one `key in data`.
    for key in _MATRICES:
        if key in attributes:
            return key
    return None


def edges_of(data: Data) -> Tensor:
    """``edge_index`` as a plain integer tensor ``(2, E)``."""
    edges = data.edge_index
    if edges is None:
        if matrix := _matrix_key(data):
            raise ValueError(f"the data have {matrix} but no edge_index; {_BEFORE_MATRICES}")
        raise ValueError("the data have no edge_index; DGSLGraph builds one from pos or x")
    if not isinstance(edges, Tensor):
        raise TypeError(f"edge_index must be a torch.Tensor, not {type(edges).__name__}")
    if edges.layout != torch.strided:
        raise TypeError("edge_index is a sparse matrix; torch_geometric.utils has to_edge_index")
    if edges.numel() == 0:  # torch.tensor([]) is flat and floating.
        return torch.empty(2, 0, dtype=torch.int64, device=edges.device)
    if not checks.is_integer(edges):
        raise TypeError(f"edge_index must hold integers, not {edges.dtype}: use .long()")
    if edges.dim() != 2 or edges.shape[0] != 2:
        checks.node_pairs("edge_index", edges, None)  # It explains what is wrong with the shape.
    return edges.as_tensor() if hasattr(edges, "as_tensor") else edges


def positions_by_graph(graph_of: Tensor) -> tuple[Tensor, ...]:
    """For each graph that occurs in `graph_of`, the positions at which it does, in order."""
    graphs, order = graph_of.sort(stable=True)
    return order.split(graphs.unique_consecutive(return_counts=True)[1].tolist())


def numbers(data: Data, name: str | None, edges: Tensor) -> Tensor:
    """One number per entry of `edges`. Attributes with the usual names may be absent, and are 1."""
    if name not in (None, *_OPTIONAL) and name not in data:
        raise ValueError(f"the data have no attribute {name!r}")
    return checks.per_entry(str(name), getattr(data, name, None) if name else None, edges)


def features(data: Data, name: str) -> Tensor:
    """An attribute as a matrix, dense or sparse, with a row for each node or edge."""
    value = data[name]
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")
    if value.dim() not in (1, 2):
        raise ValueError(f"{name} must be a vector or a matrix, not of shape {tuple(value.shape)}")
    return value.unsqueeze(1) if value.dim() == 1 else value


def _index_anew(batch: Batch, before: Batch, node_key: str | None) -> None:
    """Keep ``batch[i]`` and ``to_data_list()`` right for the attributes that have changed.

    All of those but `node_key` belong to the edges.
    """
    slices, shifts = (
        {key: value for key, value in old.items() if key in batch}
        for old in (batch._slice_dict, batch._inc_dict)
    )
    nodes = batch.ptr.cpu()
    counts = torch.bincount(batch.batch[edges_of(batch)[0]], minlength=batch.num_graphs)
    edges = torch.cat([counts.new_zeros(1), counts.cumsum(0)]).cpu()
    for key, value in batch:
        if key not in before or value is not before[key]:
            boundaries = nodes if key == node_key else edges
            is_sparse = isinstance(value, Tensor) and value.layout != torch.strided
            slices[key] = boundaries[:, None] if is_sparse else boundaries
            shifts.setdefault(key, nodes[:-1] * (key == "edge_index"))
    batch._slice_dict, batch._inc_dict = slices, shifts
