"""Reading an edge list whose edges have lengths."""

import math

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime import memory, native, precision
from rcf_torch.engines.sparse.edge_engine import MOST_NODES, label_components
from rcf_torch.graph import checks, merge
from rcf_torch.ricci import transport

_LONGEST = math.sqrt(torch.finfo(torch.float64).max)  # Sums of lengths stay finite.
_BYTES_PER_NODE = 400  # mostly the searches of two threads


class Edges:
    """A checked edge list as a simple graph, in float64 on the CPU, with gradients.

    Of parallel entries the shortest length counts, and their weights add. Self-loops and entries
    of weight 0 are no edges.
    """

    is_edge: Tensor | None  # for each entry; None if all are

    def __init__(
        self,
        edge_index: Tensor,
        edge_length: Tensor | None,
        edge_weight: Tensor | None = None,
        num_nodes: int | None = None,
    ) -> None:
        if num_nodes is not None:
            checks.count("num_nodes", num_nodes)
        n = checks.node_pairs("edge_index", edge_index, num_nodes)
        if n is None or native.in_transform():
            raise RuntimeError(
                "Ricci curvature runs eagerly, not under torch.compile or torch.func"
            )
        if n > MOST_NODES:
            raise ValueError(f"at most {MOST_NODES:,} nodes, not {n:,}; ids count from 0")
        memory.check(_BYTES_PER_NODE * n, f"a graph of {n:,} nodes, whose ids count from 0,")
        lengths = checks.per_entry("edge_length", edge_length, edge_index)
        weights = checks.per_entry("edge_weight", edge_weight, edge_index)
        # The values of those that were given, or else of the ones that stand for both.
        given = {} if edge_weight is None else {"weight": weights}
        if edge_length is not None or not given:
            given = {"length": lengths} | given
        self.n, self.device, self.dtype = n, edge_index.device, next(iter(given.values())).dtype
        self.entry_length, self.entries = lengths.cpu().double(), edge_index.cpu().long()
        if not self._read_plain(given):
            self._read_any(edge_length, lengths, edge_weight, weights)

    def _read_plain(self, given: dict[str, Tensor]) -> bool:
        """Whether the list is sound and has each edge once, or each both ways. If so, reads it."""
        entries = self.entries.contiguous()
        if not native.cpu or not entries.numel():
            return False
        pattern = native.cpu.SimpleGraph(entries, entries.shape[1], self.n)
        edge_of, count = torch.from_numpy(pattern.edge_of.astype(np.int64)), pattern.edges
        merged = dict.fromkeys(("length", "weight"), self.entry_length.new_ones(count))
        for name, values in given.items():
            wide = self.entry_length if name == "length" else values.cpu().double()
            plain = merge.plain_listing(entries, edge_of, count + 1, wide, values.dtype)
            if not (plain and plain.largest < _LONGEST):
                return False
            merged[name] = plain.merged(wide, edge_of, count)
        self.is_edge, self.edge_of, (self.length, self.weight) = None, edge_of, merged.values()
        self.ends = torch.from_numpy(np.array([pattern.low, pattern.high], np.int64))
        return True

    def _read_any(
        self,
        edge_length: Tensor | None,
        lengths: Tensor,
        edge_weight: Tensor | None,
        weights: Tensor,
    ) -> None:
        checks.weights("edge_weight", weights)
        n = self.n
        source, target = self.entries
        self.is_edge = is_edge = (source != target) & (weights.detach().cpu() > 0)
        _check_lengths(self.entry_length.detach(), is_edge)
        source, target = source[is_edge], target[is_edge]
        keys = torch.minimum(source, target) * n + torch.maximum(source, target)
        keys, self.edge_of = map(torch.from_numpy, np.unique(keys.numpy(), return_inverse=True))
        self.ends = torch.stack([keys // max(n, 1), keys % max(n, 1)])
        self._way = self.edge_of + len(keys) * (source > target)
        self.length = self._merged("edge_length", edge_length, lengths, "amin")
        self.weight = self._merged("edge_weight", edge_weight, weights, "sum")

    def _merged(self, name: str, given: Tensor | None, values: Tensor, parallel: str) -> Tensor:
        count = self.ends.shape[1]
        ones = self.entry_length.new_ones(count)
        if given is None and (parallel == "amin" or self._way.bincount(minlength=1).max() <= 1):
            return ones
        entries = values.cpu().double()[self.is_edge]
        by_way = ones.new_zeros(2 * count).scatter_reduce(
            0, self._way, entries, parallel, include_self=False
        )
        there, back = by_way.view(2, count)
        ways = there.detach().sign() + back.detach().sign()
        faulty = (ways == 2) & checks.disagree(
            there, back, precision.rounding_tolerance(values.dtype)
        )
        if faulty.any():
            (edge,) = checks.first_where(faulty)
            fix = f"torch_geometric.utils.to_undirected(edge_index, {name}, reduce='mean')"
            checks.refuse_direction(
                self.ends[:, edge].tolist(), there[edge], back[edge], fix, name[5:]
            )
        return (there + back) / ways

    def edge_ids(self) -> Tensor:
        return torch.arange(len(self.length), device="cpu")

    def metric(self, length: Tensor | None = None) -> transport.Metric:
        length = self.length if length is None else length
        return transport.Metric(self.n, self.ends.numpy(), length.detach().contiguous().numpy())

    def node_components(self, kept: Tensor | None = None) -> Tensor:
        """For each node, a number below n that names its component over the kept edges."""
        present = self.length.detach() if kept is None else kept.double()
        return label_components(present, self.ends, self.n, native.cpu is not None)

    def components(self) -> Tensor:
        """The same for each edge."""
        return self.node_components().index_select(0, self.ends[0])

    def per_entry(self, values: Tensor, otherwise: Tensor | None = None) -> Tensor:
        """Per-edge values in the caller's order, with 0 or `otherwise` off the edges."""
        if self.is_edge is None:
            return values.index_select(0, self.edge_of)
        result = values.new_zeros(len(self.is_edge)) if otherwise is None else otherwise
        return result.masked_scatter(self.is_edge, values[self.edge_of])

    def returned(self, values: Tensor) -> Tensor:
        """Rounded before they move, so that no float64 reaches a device that lacks it."""
        return values.to(self.dtype).to(self.device)

    def returned_in_full(self, values: Tensor) -> Tensor:
        """In float64 on the caller's device, or in float32 on MPS, which has nothing wider."""
        return (values.float() if self.device.type == "mps" else values).to(self.device)


def _check_lengths(length: Tensor, is_edge: Tensor) -> None:
    if (faulty := is_edge & ~((length > 0) & (length < _LONGEST))).any():
        (entry,) = checks.first_where(faulty)
        raise ValueError(
            f"edge_length[{entry}] is {float(length[entry]):g}, but lengths must be positive "
            "and finite"
        )
