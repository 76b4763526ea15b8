"""Recognising a batch of graphs in PyG's manner, whose samples are graphs and not nodes."""

from typing import Any

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.nn.calls import CannotMix


def is_pyg_data(value: Any) -> bool:
    return not isinstance(value, Tensor) and hasattr(value, "edge_stores")


def has_row_per_graph(arguments: dict[str, Any], rows: int) -> bool:
    """False if `arguments` are no batch of graphs. A batch with other `rows` is refused."""
    for name, value in arguments.items():
        if is_pyg_data(value) and hasattr(value, "num_graphs"):
            fits = rows == value.num_graphs
        elif "batch" in name and _is_index(value, dims=1) and len(value):
            # Compiled code cannot count the graphs, but it can count the nodes.
            fits = rows == int(value.max()) + 1 if native.can_read(value) else rows < len(value)
        else:
            continue
        if not fits:
            raise CannotMix(
                f"the input is a batch of graphs, and the output's {rows} rows are not one for "
                "each graph. Insert the layer after the pooling, or pass batch_dim=0 to mix the "
                "nodes of different graphs"
            )
        return True
    # Under another name, (2, m) integers could be the tokens of two samples.
    candidates = [value for name, value in arguments.items() if name == "edge_index" or rows != 2]
    if any(_is_index(v, dims=2) and len(v) == 2 and _looks_collated(v) for v in candidates):
        raise CannotMix(
            "edge_index looks like several graphs, one after another. Pass the model their "
            "`batch` vector and insert the layer after the pooling, or pass batch_dim=0 if the "
            "output's rows are the samples"
        )
    return False


def _is_index(value: Any, dims: int) -> bool:
    is_integer = isinstance(value, Tensor) and value.dtype in (torch.int32, torch.int64)
    return is_integer and value.dim() == dims


def _looks_collated(edge_index: Any) -> bool:
    """Whether some node id splits the edges into those below it and those from it on."""
    if not native.can_read(edge_index):
        return False
    low, high = edge_index[:, edge_index[0] != edge_index[1]].aminmax(dim=0)
    order = low.argsort()
    return bool((high[order].cummax(0).values[:-1] < low[order][1:]).any())
