"""Reading and writing a Data or a Batch."""

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from rcf_torch.graph import checks

_OPTIONAL = "edge_weight", "edge_length"


class Transform(BaseTransform):
    """Subclasses are dataclasses, so PyG notices a changed ``pre_transform`` from their repr."""

    def __call__(self, data: Data) -> Data:
        if not isinstance(data, Data):
            raise TypeError(
                f"{type(self).__name__} takes a Data or a Batch, not a {type(data).__name__}; "
                "a HeteroData has to_homogeneous()"
            )
        result = super().__call__(data)
        if isinstance(result, Batch):
            _index_anew(result, data)
        return result


def edges_of(data: Data) -> Tensor:
    if data.edge_index is None:
        raise ValueError("the data have no edge_index; DGSLGraph builds one from pos or x")
    return data.edge_index.as_tensor() if hasattr(data.edge_index, "as_tensor") else data.edge_index


def numbers(data: Data, name: str | None) -> Tensor:
    """One number per entry. Only the attributes with the usual names may be absent, and are 1."""
    if name not in (None, *_OPTIONAL) and name not in data:
        raise ValueError(f"the data have no attribute {name!r}")
    return checks.per_entry(str(name), getattr(data, name, None) if name else None, edges_of(data))


def edge_keys(data: Data) -> list[str]:
    """PyG goes by length, which mistakes other attributes where the counts happen to agree."""
    keys = data.edge_attrs() if "edge_index" in data else []
    is_unclear = data.num_edges in (data.num_nodes, getattr(data, "num_graphs", 1))
    return [key for key in keys if key != "edge_index" and ("edge" in key or not is_unclear)]


def _index_anew(batch: Batch, before: Batch) -> None:
    """Keep ``batch[i]`` and ``to_data_list()`` right for the attributes that have changed."""
    slices, shifts = (
        {key: value for key, value in old.items() if key in batch}
        for old in (batch._slice_dict, batch._inc_dict)
    )
    nodes, of_edges = batch.ptr.cpu(), {"edge_index", *edge_keys(batch)}
    counts = torch.bincount(batch.batch[edges_of(batch)[0]], minlength=batch.num_graphs)
    edges = torch.cat([counts.new_zeros(1), counts.cumsum(0)]).cpu()
    for key, value in batch:
        if key not in before or value is not before[key]:
            slices[key] = edges if key in of_edges else nodes
            shifts.setdefault(key, nodes[:-1] * (key == "edge_index"))
    batch._slice_dict, batch._inc_dict = slices, shifts
