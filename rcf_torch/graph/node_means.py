"""From values on the entries of an edge list to values on its nodes."""

import torch
from torch import Tensor


def node_means(edge_index: Tensor, weight: Tensor | None, values: Tensor, num_nodes: int) -> Tensor:
    """The mean over each node's edges, or 0 if it has none. Off the edges `values` must be 0."""
    source, target = edge_index.long()
    is_edge = source != target if weight is None else (source != target) & (weight > 0)
    zeros = values.new_zeros(num_nodes, dtype=torch.promote_types(values.dtype, torch.float32))
    total, count = (
        zeros.scatter_add(0, source, terms).scatter_add_(0, target, terms)
        for terms in (values.to(zeros.dtype), is_edge.to(zeros.dtype))
    )
    return (total / count.clamp(min=1)).to(values.dtype)
