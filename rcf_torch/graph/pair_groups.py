"""Queried pairs of a large sparse graph, in time that is linear in their number.

A pair is answered as an edge of weight 0. That adds fill, with which the work would grow as the
cube of the number of far pairs. So they are taken in groups, each with a plan of its own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.engines.sparse import planning
from rcf_torch.engines.sparse.engine import SparseEngine
from rcf_torch.graph.base import Quantity

_FEW_ANCHORS = 500  # Their fill costs less than planning twice.
_PLANNING_CYCLES_PER_EDGE = 300  # with the order given
# With so few different nodes in the pairs of so large a graph, solves beat the sweeps.
_FEW_SITES, _LARGE_GRAPH = 64, 20_000


def has_few_sites(pairs: Tensor, n: int) -> bool:
    return n >= _LARGE_GRAPH and 0 < len(pairs.unique()) <= _FEW_SITES


def stay_out_of_the_plan(pairs: Tensor, n: int) -> bool:
    """Whether these pairs are better off in `PairGroups` than among the graph's own edges."""
    has_many = pairs.shape[1] > _FEW_ANCHORS and len(_anchors(pairs).unique()) > _FEW_ANCHORS
    return has_many or has_few_sites(pairs, n)


def _anchors(pairs: Tensor) -> Tensor:
    """Each pair's end that is in more pairs. Eliminated last, an anchor adds one row to a front."""
    count = pairs.flatten().bincount()
    low, high = pairs.aminmax(dim=0)
    return torch.where(count[low] >= count[high], low, high)


class _Group(NamedTuple):
    engine: SparseEngine
    edge_of: Tensor  # for the graph's edges, and then for the group's pairs


class PairGroups:
    """Pairs (2, P), on the engine that was planned for the graph without them."""

    def __init__(self, engine: SparseEngine, pairs: Tensor) -> None:
        self.engine, self.pairs, self.anchors = engine, pairs, _anchors(pairs)
        self.order = planning.order_of(engine.plan, engine.n)
        self.positions = self._split()
        self.kept: list[_Group] = []

    def keep_plans(self) -> None:
        self.kept = list(self._groups())

    def evaluate(self, quantity: Quantity, weight: Tensor) -> Tensor:
        parts, edges = [], weight.shape[0]
        for engine, edge_of in self.kept or self._groups():
            placed = weight.new_zeros(engine.ends.shape[1]).scatter_add(0, edge_of[:edges], weight)
            parts.append(quantity(engine, placed).index_select(0, edge_of[edges:]))
        values = torch.cat(parts)
        return torch.empty_like(values).index_copy(0, torch.cat(self.positions), values)

    def _split(self) -> list[Tensor]:
        """The positions of each group's pairs."""
        engine, everything = self.engine, torch.arange(self.pairs.shape[1], device="cpu")
        overhead = native.cpu.plan_cycles(engine.plan)
        overhead += _PLANNING_CYCLES_PER_EDGE * (engine.ends.shape[1] + engine.n)
        # With s anchors a group costs about overhead + s³ / 6, which is least per anchor here.
        size = max(_FEW_ANCHORS, int(math.cbrt(3 * overhead)))
        # Anchors that are close in the elimination order share most of their fronts.
        anchors, number = self.order.argsort()[self.anchors].unique(return_inverse=True)
        count = math.ceil(len(anchors) / size)
        # Pairs that are edges, or nearly so, add little fill however many they are.
        if (
            count == 1
            or planning.cycles_of_a_sweep(self._with(self.pairs), engine.n) < count * overhead
        ):
            return [everything]
        group = number * count // len(anchors)
        return list(group.argsort(stable=True).split(group.bincount().tolist()))

    def _with(self, pairs: Tensor) -> Tensor:
        return torch.cat([self.engine.ends, pairs], 1)

    def _groups(self) -> Iterator[_Group]:
        n = self.engine.n
        for positions in self.positions:
            order = None
            if len(self.positions) > 1:
                is_anchor = torch.zeros_like(self.order).index_fill_(0, self.anchors[positions], 1)
                order = self.order[is_anchor[self.order].argsort(stable=True)]
            edge_of, ends, _, plan = planning.analyse(
                self._with(self.pairs[:, positions]), n, order
            )
            yield _Group(SparseEngine(ends, n, plan), edge_of)
