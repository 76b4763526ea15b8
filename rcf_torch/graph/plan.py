"""A topology, with the engine that suits it and that engine's preparation."""

import torch
from torch import Tensor

from rcf_torch.engines import native, planning, precision
from rcf_torch.graph import checks
from rcf_torch.graph.storage import DenseStorage, SparseStorage, Storage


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
        self.storage("auto")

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
        self._analysis: planning.Analysis | None = None

    def storage(self, backend: native.Backend, eliminates: bool = True) -> Storage:
        """The rule that picks an engine for an edge list."""
        n, pairs = self.num_nodes, precision.near_float64(self._all_pairs())
        is_native, device = native.is_chosen(backend, pairs), pairs.device
        # Up to here one fused dense kernel beats planning, however few the edges.
        is_small = n is not None and n <= (384 if device.type == "cuda" else 256)
        # A device without kernels of its own can still hand a large graph to those of the CPU.
        if not is_small and native.is_chosen_on_cpu(backend):
            analysis = self._analysis or planning.analyse(pairs, n, eliminates)
            if eliminates:
                self._analysis = analysis
            return SparseStorage(analysis, device if is_native and device.type == "cuda" else None)
        if n is None:
            raise ValueError("pass num_nodes: the fallback cannot find it under compile or vmap")
        return DenseStorage(pairs, n, is_native)

    def _all_pairs(self) -> Tensor:
        if self.pairs is None:
            return self.edge_index
        return torch.cat([self.edge_index, self.pairs], 1)
