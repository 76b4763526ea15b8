"""A topology, with the engine that suits it and that engine's preparation."""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch.engines import choice
from rcf_torch.engines.base import Engine, Kind, Need
from rcf_torch.engines.sparse import planning
from rcf_torch.engines.sparse.edge_engine import EdgeEngine
from rcf_torch.engines.sparse.engine import SparseEngine
from rcf_torch.graph import checks, pair_groups
from rcf_torch.graph.pair_groups import PairGroups


class Arrangement(NamedTuple):
    """Where the entries of an edge list are in an engine. Both directions have the same edge."""

    engine: Engine
    n: int
    edge_count: int
    edge_of: Tensor  # for each entry
    # Queried pairs are either edges of weight 0 here, or answered in groups.
    edge_of_pair: Tensor | None = None
    pair_groups: PairGroups | None = None
    ids_are_nodes: Tensor | None = None  # where they could not be checked


class Plan:
    """The ordering and symbolic analysis of an ``edge_index``, to reuse with any weights.

    Pass it wherever an ``edge_index`` goes. Every call plans once for all its steps and its
    backward pass; this saves that time when the topology stays the same over many calls.

    Args:
        edge_index: ``(2, E)``. The plan keeps its own copy.
        num_nodes: By default the largest id plus one.
        pairs: ``(2, P)`` node pairs that `effective_resistance` is then to return.

    A graph whose factor cannot fit in memory raises ``MemoryError`` with the size it would need.
    Plans can be copied, but are a cache and no format for storage.

    >>> import rcf_torch as rcf
    >>> plan = Plan(torch.tensor([[0, 1], [1, 2]]))
    >>> [rcf.effective_resistance(plan, torch.full((2,), w)).tolist() for w in (1.0, 2.0)]
    [[1.0, 1.0], [0.5, 0.5]]
    """

    edge_index: Tensor
    pairs: Tensor | None

    def __init__(
        self, edge_index: Tensor, num_nodes: int | None = None, *, pairs: Tensor | None = None
    ) -> None:
        self._describe(edge_index, num_nodes, pairs)
        self.edge_index = self.edge_index.clone()
        self.pairs = None if self.pairs is None else self.pairs.clone()
        groups = self.arrange(self.edge_index, "auto").pair_groups
        if groups and len(groups.positions) > 1:
            groups.keep_plans()

    @classmethod
    def for_one_call(cls, edge_index: Tensor, n: int | None, pairs: Tensor | None) -> "Plan":
        plan = cls.__new__(cls)
        plan._describe(edge_index, n, pairs)
        return plan

    def _describe(self, edge_index: Tensor, num_nodes: int | None, pairs: Tensor | None) -> None:
        if num_nodes is not None:
            checks.count("num_nodes", num_nodes)
        self.num_nodes = checks.node_pairs("edge_index", edge_index, num_nodes)
        self.edge_index = edge_index.long()
        self.pairs = checks.queried_pairs(pairs, self.num_nodes, edge_index.device)
        self._planned: Arrangement | None = None

    def arrange(
        self, weight: Tensor, backend: native.Backend, need: Need = "factor"
    ) -> Arrangement:
        """The engine for work on these weights, and the place of each entry in it."""
        weight = precision.near_float64(weight)
        kind = choice.choose(weight, self.num_nodes, backend, is_listed=True, need=need)
        if kind != "sparse":
            return self._arranged(kind, self.pairs, backend)
        if need == "the cheaper" and self._planned is None and native.can_read(self.edge_index):
            return self._cheaper(backend)
        planned = self._planned = self._planned or self._plan()
        if weight.is_cuda and native.can_read(weight) and native.is_chosen(backend, weight):
            assert isinstance(planned.engine, SparseEngine)
            if choice.is_faster_on_gpu(planned.engine, weight):
                return self._arranged("blocked", self.pairs, backend)
        return planned

    def _cheaper(self, backend: native.Backend) -> Arrangement:
        assert self.num_nodes is not None
        analysis = planning.analyse_if_affordable(self.edge_index, self.num_nodes)
        if analysis is None:
            return self._arranged("edges", self.pairs, backend)
        if self.pairs is not None:
            return self._plan()
        engine = SparseEngine(analysis.ends, self.num_nodes, analysis.plan)
        return Arrangement(engine, self.num_nodes, analysis.ends.shape[1], analysis.edge_of)

    def _plan(self) -> Arrangement:
        n, pairs = self.num_nodes, self.pairs
        if n is None or pairs is None or not native.can_read(pairs):
            return self._arranged("sparse", pairs, "native")
        if not pair_groups.stay_out_of_the_plan(pairs.cpu(), n):
            return self._arranged("sparse", pairs, "native")
        alone = self._arranged("sparse", None, "native")
        assert isinstance(alone.engine, SparseEngine)
        return alone._replace(pair_groups=PairGroups(alone.engine, pairs.cpu()))

    def _arranged(self, kind: Kind, pairs: Tensor | None, backend: native.Backend) -> Arrangement:
        n, count, are_nodes = self.num_nodes, self.edge_index.shape[1], None
        listed = self.edge_index if pairs is None else torch.cat([self.edge_index, pairs], 1)
        listed = precision.near_float64(listed)
        # The operators that number the edges check the ids themselves.
        if kind not in ("sparse", "edges") and n is not None and not native.can_read(listed):
            are_nodes, listed = checks.are_nodes(listed, n), listed.clamp(0, n - 1)
        engine, edge_of = choice.arrange(kind, listed, n, backend)
        if isinstance(engine, EdgeEngine):
            n, edge_count = engine.n, engine.ends.shape[1]
        else:
            assert n is not None
            edge_count = n * n
        if pairs is None:
            return Arrangement(engine, n, edge_count, edge_of, None, None, are_nodes)
        return Arrangement(engine, n, edge_count, edge_of[:count], edge_of[count:], None, are_nodes)
