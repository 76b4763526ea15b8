"""Ordering and symbolic analysis for the sparse engine."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime import memory, native
from rcf_torch._runtime.operator import define
from rcf_torch.engines.dense.base import WITHOUT_A_FACTOR
from rcf_torch.engines.dense.kernel_engine import KERNEL
from rcf_torch.engines.sparse.edge_engine import checked_node_count, fake_numbering

# Nested dissection takes about 4,000 cycles an edge, and at best halves each of a few sweeps.
_CYCLES_PER_EDGE_WORTH_DISSECTING = 3000

# What the sketch of coherence costs at its defaults. Exact values are worth some more.
_SKETCH_CYCLES_PER_EDGE, _EXACT_IS_WORTH, _ALWAYS_AFFORDABLE = 1500, 3, 2e9


class Analysis(NamedTuple):
    """The results of `number_edges` and a plan, all on the CPU."""

    edge_of: Tensor
    ends: Tensor
    nodes: Tensor
    plan: Tensor  # see csrc/sparse/plan.h


def analyse(pairs: Tensor, num_nodes: int | None, order: Tensor | None = None) -> Analysis:
    """Plan the elimination of a list of node pairs, in a given `order` or else in a good one."""
    return Analysis(*_analyse_op(pairs.cpu(), -1 if num_nodes is None else num_nodes, order))


def order_of(plan: Tensor, n: int) -> Tensor:
    """The nodes in the order of their elimination."""
    order = plan.new_empty(n, dtype=torch.int64)
    native.cpu.plan_order(plan, order)
    return order


def cycles_of_a_sweep(pairs: Tensor, n: int) -> float:
    """Roughly what a sweep would cost. Finding that takes linear time, however large the factor."""
    pairs = pairs.contiguous()
    return (
        native.cpu.SimpleGraph(pairs, pairs.shape[1], n)
        .by_minimum_degree(torch.get_num_threads())
        .cycles
    )


def _analyse(pairs: Tensor, n: int, order: Tensor | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    pairs, count, n = pairs.long().contiguous(), pairs.shape[1], checked_node_count(pairs, n)
    fronts = native.cpu.SmallComponents(pairs, count, n)
    if not fronts.are_all:
        graph = native.cpu.SimpleGraph(pairs, count, n)
        fronts = _best_tree(graph, n) if order is None else graph.in_order(order.int().numpy())
    return _written(fronts, pairs, n)


def check_memory(needed: float) -> None:
    purpose = "the exact factor of this graph, which has no small separators,"
    memory.check(needed, purpose, WITHOUT_A_FACTOR)


def analyse_if_affordable(pairs: Tensor, n: int) -> Analysis | None:
    """None where exact coherence would cost far more than its sketch, or would not fit."""
    pairs, count, n = pairs.cpu().long().contiguous(), pairs.shape[1], checked_node_count(pairs, n)
    graph = native.cpu.SimpleGraph(pairs, count, n)
    tree = graph.by_minimum_degree(torch.get_num_threads())
    sketch_cycles = _SKETCH_CYCLES_PER_EDGE * (graph.edges + n)
    if tree.cycles > max(_ALWAYS_AFFORDABLE, _EXACT_IS_WORTH * sketch_cycles):
        return None
    needed = 16 * tree.least_numbers
    if needed > memory.ALWAYS_FITS and needed > memory.available():
        return None
    return Analysis(*_written(tree, pairs, n))


def _written(fronts: Any, pairs: Tensor, n: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    check_memory(4 * fronts.least_numbers)
    KERNEL.check_size(fronts.largest_front)

    plan = pairs.new_empty(fronts.plan_size, dtype=torch.int32)
    ends, edge_of = pairs.new_empty(2, fronts.edges + 1), pairs.new_empty(pairs.shape[1])
    fronts.write_plan(plan, ends, edge_of)
    return edge_of, ends, pairs.new_empty(n, 0), plan


def _best_tree(graph: Any, n: int) -> Any:
    tree = graph.by_minimum_degree(torch.get_num_threads())
    if tree.cycles <= _CYCLES_PER_EDGE_WORTH_DISSECTING * (graph.edges + n):
        return tree
    return min(tree, _by_nested_dissection(graph), key=lambda option: option.cycles)


def _by_nested_dissection(graph: Any) -> Any:
    import pymetis

    index = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(graph.starts.astype(index), graph.neighbours.astype(index))
    order, _ = pymetis.nested_dissection(adjacency)
    return graph.in_order(np.asarray(order, dtype=np.int32))


def _fake(pairs: Tensor, n: Any, order: Tensor | None) -> tuple[Tensor, ...]:
    plan = pairs.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int32)
    return *fake_numbering(pairs, n), plan


_analyse_op = define("sparse_analysis", _analyse, _fake)
