"""Ordering and symbolic analysis for the sparse engine."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rcf_torch.engines import dense, memory, native
from rcf_torch.engines.operator import define

MOST_NODES = 100_000_000
MOST_PAIRS = 1_000_000_000
_BYTES_PER_NODE, _BYTES_PER_PAIR = 200, 80

# Nested dissection takes about 4,000 cycles an edge, and at best halves each of a few sweeps.
_CYCLES_PER_EDGE_WORTH_DISSECTING = 3000

FACTOR = "the exact factor of this graph, which has no small separators,"


class Analysis(NamedTuple):
    """For P pairs that name U different edges among n nodes. All are on the CPU."""

    edge_of: Tensor  # (P,); self-loops have the extra edge U
    ends: Tensor  # (2, U + 1)
    nodes: Tensor  # (n, 0): only its length matters
    fronts: Tensor  # see csrc/sparse/plan.h
    costs: Tensor  # cycles of one sweep, the least numbers held at once, size of the largest front


def analyse(pairs: Tensor, num_nodes: int | None, eliminates: bool = True) -> Analysis:
    """Unless the work `eliminates` nodes, the edges are only numbered, and there are no fronts."""
    return Analysis(*_analyse_op(pairs.cpu(), -1 if num_nodes is None else num_nodes, eliminates))


def _analyse(
    pairs: Tensor, n: int, eliminates: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    pairs, count = pairs.long().contiguous(), pairs.shape[1]
    if n < 0:
        n = int(pairs.max()) + 1 if count else 1
    if n > MOST_NODES or count > MOST_PAIRS:
        raise ValueError(
            f"the sparse engine holds at most {MOST_NODES:,} nodes and {MOST_PAIRS:,} entries, not "
            f"{n:,} and {count:,}; node ids must count from 0"
        )
    memory.check(n * _BYTES_PER_NODE + count * _BYTES_PER_PAIR, f"planning for {n:,} nodes")
    if not eliminates:
        return _numbered(native.cpu.Pattern(pairs.data_ptr(), count, n), n)
    found = native.cpu.SmallComponents(pairs.data_ptr(), count, n)
    if not found.are_all:
        found = _front_tree(native.cpu.Pattern(pairs.data_ptr(), count, n), n)
    memory.check(4 * found.least_numbers, FACTOR)
    dense.check_size(found.largest_front, is_native=True)

    fronts = torch.empty(found.plan_size, dtype=torch.int32, device="cpu")
    ends, edge_of = pairs.new_empty(2, found.edges + 1), pairs.new_empty(count)
    found.write_plan(fronts.data_ptr(), ends.data_ptr(), edge_of.data_ptr())
    costs = pairs.new_tensor([int(found.cycles), int(found.least_numbers), found.largest_front])
    return edge_of, ends, pairs.new_empty(n, 0), fronts, costs


def _numbered(pattern: Any, n: int) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    ends = torch.from_numpy(np.pad([pattern.low, pattern.high], ((0, 0), (0, 1)))).long()
    edge_of = torch.from_numpy(pattern.edge_of.astype(np.int64))
    return edge_of, ends, ends.new_empty(n, 0), ends.new_empty(0).int(), ends.new_zeros(3)


def _front_tree(pattern: Any, n: int) -> Any:
    tree = pattern.by_minimum_degree()
    if tree.cycles <= _CYCLES_PER_EDGE_WORTH_DISSECTING * (pattern.edges + n):
        return tree
    return min(tree, _by_nested_dissection(pattern), key=lambda option: option.cycles)


def _by_nested_dissection(pattern: Any) -> Any:
    import pymetis

    index = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(pattern.starts.astype(index), pattern.neighbours.astype(index))
    order, _ = pymetis.nested_dissection(graph)
    return pattern.in_order(np.asarray(order, dtype=np.int32))


def _fake(pairs: Tensor, n: Any, eliminates: bool) -> tuple[Tensor, ...]:
    unknown = torch.library.get_ctx().new_dynamic_size
    shapes: Any = pairs.shape[1], (2, unknown(min=1)), (unknown(min=1) if n < 0 else n, 0), 3
    edge_of, ends, nodes, costs = (pairs.new_empty(shape, dtype=torch.int64) for shape in shapes)
    return edge_of, ends, nodes, pairs.new_empty(unknown(), dtype=torch.int32), costs


_analyse_op = define("sparse_analysis", _analyse, _fake)
