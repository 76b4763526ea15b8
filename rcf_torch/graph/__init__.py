"""Reading the forms that a graph can take."""

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.engines.base import Need
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph
from rcf_torch.graph.edge_list import EdgeListGraph
from rcf_torch.graph.matrix import MatrixGraph
from rcf_torch.graph.matrix_entries import MatrixEntriesGraph
from rcf_torch.graph.plan import Plan

__all__ = ["Graph", "Plan", "read"]


def read(
    graph: Tensor | Plan,
    edge_weight: Tensor | None,
    num_nodes: int | None,
    backend: native.Backend,
    pairs: Tensor | None = None,
    zeros_matter: bool = False,
    need: Need = "factor",
) -> Graph:
    """Check a graph, and hand it to the engine that suits it.

    `zeros_matter` says that a dense matrix needs results or gradients off its edges too.
    """
    checked: Graph
    if isinstance(graph, Plan) or _is_edge_index(graph):
        plan = _as_plan(graph, num_nodes, pairs)
        entries = checks.per_entry("edge_weight", edge_weight, plan.edge_index)
        checked = EdgeListGraph(plan, entries, backend, need)
    else:
        n = _matrix_size(graph, edge_weight, num_nodes)
        may_be_listed = not zeros_matter and _is_mostly_zeros(graph)
        if graph.layout != torch.strided or (may_be_listed and native.is_chosen(backend, graph)):
            checked = MatrixEntriesGraph(graph, pairs, backend, need)
        else:
            checked = MatrixGraph(graph, checks.queried_pairs(pairs, n, graph.device), backend)
    if need == "factor":
        checked.check_faint_links()
    return checked


def _is_edge_index(graph: Tensor) -> bool:
    if not isinstance(graph, Tensor):
        raise TypeError(f"graph must be a torch.Tensor or a Plan, not {type(graph).__name__}")
    if graph.layout != torch.strided or graph.is_floating_point():
        return False
    if graph.dim() >= 2 and graph.shape[0] != 2 and graph.shape[-1] == graph.shape[-2]:
        raise TypeError(f"a weight matrix must be floating, not {graph.dtype}: use .float()")
    return True


def _as_plan(graph: Tensor | Plan, num_nodes: int | None, pairs: Tensor | None) -> Plan:
    if not isinstance(graph, Plan):
        return Plan.for_one_call(graph, num_nodes, pairs)
    if pairs is not None or num_nodes not in (None, graph.num_nodes):
        raise ValueError("a Plan fixes num_nodes and pairs: give them when you make it")
    return graph


def _is_mostly_zeros(matrix: Tensor) -> bool:
    """Whether a large matrix is better off as a list. A sample of its rows is enough to tell."""
    if matrix.layout != torch.strided or matrix.dim() != 2:
        return False
    if not native.can_read(matrix) or len(matrix) < 768:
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
