"""From values on the entries of an edge list to values on its nodes."""

import torch
from torch import Tensor


def node_means(edge_index: Tensor, values: Tensor, num_nodes: int) -> Tensor:
    """The mean over each node's entries that are no self-loops, or 0 if it has none."""
    counted = edge_index[0] != edge_index[1]
    ends, terms = edge_index[:, counted].flatten().long(), values[counted].repeat(2)
    total = values.new_zeros(num_nodes).index_add(0, ends, terms)
    return total / torch.bincount(ends, minlength=num_nodes).clamp(min=1)
