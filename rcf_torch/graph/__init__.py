"""Reading the forms that a graph can take."""

import torch
from torch import Tensor

from rcf_torch.engines import native
from rcf_torch.graph import checks, sparse_tensor
from rcf_torch.graph.base import Graph
from rcf_torch.graph.edge_list import EdgeListGraph
from rcf_torch.graph.matrix import MatrixGraph
from rcf_torch.graph.storage import Storage


def read(
    graph: Tensor,
    edge_weight: Tensor | None,
    num_nodes: int | None,
    backend: native.Backend,
    pairs: Tensor | None = None,
) -> Graph:
    """Check a graph, and hand it to the engine that suits it."""
    if not isinstance(graph, Tensor):
        raise TypeError(f"graph must be a torch.Tensor, not {type(graph).__name__}")
    if num_nodes is not None:
        checks.count("num_nodes", num_nodes)
    is_native = native.is_chosen(backend, graph)
    if graph.layout == torch.strided and not graph.is_floating_point():
        return _read_edge_list(graph, edge_weight, num_nodes, pairs, is_native)

    n = _matrix_size(graph, edge_weight, num_nodes)
    pairs = _checked_pairs(pairs, n, graph)
    if graph.layout == torch.strided:
        return MatrixGraph(graph, pairs, is_native)
    entries = sparse_tensor.entries_of(graph)
    checks.node_pairs("graph.indices()", entries.indices(), n)
    storage = Storage(entries.indices(), pairs, n, is_native)
    values = _as_weights(entries.values())
    return sparse_tensor.SparseTensorGraph(entries, values, graph.layout, storage)


def _read_edge_list(
    edge_index: Tensor,
    edge_weight: Tensor | None,
    num_nodes: int | None,
    pairs: Tensor | None,
    is_native: bool,
) -> Graph:
    is_square = edge_index.dim() >= 2 and edge_index.shape[-1] == edge_index.shape[-2]
    if edge_index.dim() >= 2 and edge_index.shape[0] != 2 and is_square:
        raise TypeError(f"a weight matrix must be floating, not {edge_index.dtype}: use .float()")
    n = checks.node_pairs("edge_index", edge_index, num_nodes)
    if n is None:
        raise ValueError("pass num_nodes: it cannot be read off edge_index under compile or vmap")
    edge_index = edge_index.long()
    storage = Storage(edge_index, _checked_pairs(pairs, n, edge_index), n, is_native)
    return EdgeListGraph(edge_index, _edge_weights(edge_weight, edge_index), storage)


def _matrix_size(matrix: Tensor, edge_weight: Tensor | None, num_nodes: int | None) -> int:
    if matrix.dim() < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(
            f"a weight matrix must have shape (..., n, n), not {tuple(matrix.shape)}; "
            "an edge_index must have an integer type"
        )
    if edge_weight is not None:
        raise ValueError("edge_weight goes with an edge_index; a matrix holds its own weights")
    if num_nodes is not None and num_nodes != matrix.shape[-1]:
        raise ValueError(f"num_nodes is {num_nodes}, but the matrix has {matrix.shape[-1]} nodes")
    return matrix.shape[-1]


def _checked_pairs(pairs: Tensor | None, n: int, graph: Tensor) -> Tensor | None:
    if pairs is None:
        return None
    checks.node_pairs("pairs", pairs, n)
    return pairs.to(graph.device, torch.int64)


def _edge_weights(edge_weight: Tensor | None, edge_index: Tensor) -> Tensor:
    count = edge_index.shape[1]
    if edge_weight is None:
        return torch.ones(count, device=edge_index.device)
    if not isinstance(edge_weight, Tensor):
        raise TypeError(f"edge_weight must be a torch.Tensor, not {type(edge_weight).__name__}")
    if edge_weight.dim() == 2 and edge_weight.shape[1] == 1:
        edge_weight = edge_weight[:, 0]
    if edge_weight.dim() != 1 or edge_weight.shape[0] != count:
        raise ValueError(f"edge_weight must have shape ({count},), not {tuple(edge_weight.shape)}")
    if edge_weight.device != edge_index.device:
        raise ValueError(
            f"edge_weight is on {edge_weight.device}, but edge_index is on {edge_index.device}"
        )
    return _as_weights(edge_weight)


def _as_weights(values: Tensor) -> Tensor:
    if values.is_complex():
        raise TypeError(f"weights must be real, not {values.dtype}")
    return values if values.is_floating_point() else values.to(torch.get_default_dtype())
