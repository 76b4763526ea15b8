"""Reading the forms that a graph can take."""

import torch
from torch import Tensor

from rcf_torch.engines import native
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph
from rcf_torch.graph.edge_list import EdgeListGraph
from rcf_torch.graph.matrix import MatrixGraph
from rcf_torch.graph.matrix_entries import MatrixEntriesGraph
from rcf_torch.graph.plan import Plan


def read(
    graph: Tensor | Plan,
    edge_weight: Tensor | None,
    num_nodes: int | None,
    backend: native.Backend,
    pairs: Tensor | None = None,
    zeros_matter: bool = False,
    eliminates: bool = True,
) -> Graph:
    """Check a graph, and hand it to the engine that suits it.

    `zeros_matter` says that a dense matrix needs results or gradients off its edges too, and
    `eliminates` that the work needs a factor.
    """
    checked = _in_its_form(graph, edge_weight, num_nodes, backend, pairs, zeros_matter, eliminates)
    if eliminates:
        checked.check_faint_links()
    return checked


def _in_its_form(
    graph: Tensor | Plan,
    edge_weight: Tensor | None,
    num_nodes: int | None,
    backend: native.Backend,
    pairs: Tensor | None,
    zeros_matter: bool,
    eliminates: bool,
) -> Graph:
    if isinstance(graph, Plan):
        if pairs is not None or num_nodes not in (None, graph.num_nodes):
            raise ValueError("a Plan fixes num_nodes and pairs: give them when you make it")
        return EdgeListGraph(
            graph,
            checks.per_entry("edge_weight", edge_weight, graph.edge_index),
            backend,
            eliminates,
        )
    if not isinstance(graph, Tensor):
        raise TypeError(f"graph must be a torch.Tensor or a Plan, not {type(graph).__name__}")
    if graph.layout == torch.strided and not graph.is_floating_point():
        if graph.dim() >= 2 and graph.shape[0] != 2 and graph.shape[-1] == graph.shape[-2]:
            raise TypeError(f"a weight matrix must be floating, not {graph.dtype}: use .float()")
        plan = Plan.for_one_call(graph, num_nodes, pairs)
        return _in_its_form(plan, edge_weight, None, backend, None, False, eliminates)

    n, is_native = _matrix_size(graph, edge_weight, num_nodes), native.is_chosen(backend, graph)
    if graph.layout != torch.strided or (
        is_native and not zeros_matter and _is_mostly_zeros(graph)
    ):
        return MatrixEntriesGraph(graph, pairs, backend, eliminates)
    return MatrixGraph(graph, checks.queried_pairs(pairs, n, graph.device), backend)


def _is_mostly_zeros(matrix: Tensor) -> bool:
    """Whether a large matrix is better off as a list. A sample of its rows is enough to tell."""
    if matrix.dim() != 2 or not native.can_read(matrix) or len(matrix) < 768:
        return False
    sample = matrix[:: len(matrix) // 64]
    return bool(sample.count_nonzero() < 0.03 * sample.numel())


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
