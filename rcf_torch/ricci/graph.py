"""Reading an edge list into the simple graph that the Ricci functions work on."""

import math
from typing import Literal

import torch
from torch import Tensor

from rcf_torch._runtime import memory, native
from rcf_torch.engines.sparse.edge_engine import MOST_NODES, label_components
from rcf_torch.graph import checks, merge
from rcf_torch.ricci.transport_types import LengthGraph

_LONGEST = math.sqrt(torch.finfo(torch.float64).max)  # Sums of lengths stay finite.
_BYTES_PER_NODE = 400  # mostly the searches of two threads


Role = Literal["length", "weight"]


class RicciGraph:
    """A checked edge list of E entries as a simple graph of U edges, in float64 on the CPU.

    Of parallel entries the shortest length counts, and their weights add. Self-loops and entries
    of weight 0 are no edges. Gradients flow back to the entries.
    """

    ends: Tensor  # (2, U), the lower end first
    length: Tensor  # (U,)
    weight: Tensor  # (U,)
    entry_length: Tensor  # (E,), as given
    is_edge: Tensor | None  # (E,); None if every entry is an edge
    edge_of: Tensor  # the edge of each entry that is one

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
        length = checks.per_entry("edge_length", edge_length, edge_index)
        given: dict[Role, Tensor] = {}
        if edge_length is not None or edge_weight is None:
            given["length"] = length
        if edge_weight is not None:
            given["weight"] = checks.per_entry("edge_weight", edge_weight, edge_index)
        self.n, self.device = n, edge_index.device
        self.dtype = given["length" if "length" in given else "weight"].dtype
        self.entry_length, entries = length.cpu().double(), edge_index.cpu().long()
        if not self._merge_plain_listing(entries, given):
            weight = checks.per_entry("edge_weight", edge_weight, edge_index)
            self._merge_any_listing(entries, length, weight)

    def _merge_plain_listing(self, entries: Tensor, given: dict[Role, Tensor]) -> bool:
        """Whether the list is sound and has each edge once, or each both ways. If so, merges it."""
        if not native.cpu or not entries.numel():
            return False
        edge_of, ends = merge.simple_edges(entries, self.n)
        edge_count, merged = ends.shape[1], {}
        for role, values in given.items():
            in_float64 = self.entry_length if role == "length" else values.cpu().double()
            # One more than the edges, for the number that self-loops have.
            plain = merge.plain_listing(entries, edge_of, edge_count + 1, in_float64, values.dtype)
            if not (plain and plain.largest < _LONGEST):
                return False
            merged[role] = plain.merged(in_float64, edge_of, edge_count)
        self.is_edge, self.edge_of, self.ends = None, edge_of, ends
        self.length = merged["length"] if "length" in merged else torch.ones_like(merged["weight"])
        self.weight = merged["weight"] if "weight" in merged else torch.ones_like(self.length)
        return True

    def _merge_any_listing(self, entries: Tensor, length: Tensor, weight: Tensor) -> None:
        checks.weights("edge_weight", weight)
        self.is_edge = (entries[0] != entries[1]) & (weight.detach().cpu() > 0)
        _check_lengths(self.entry_length.detach(), self.is_edge)
        entries = entries[:, self.is_edge]
        self.edge_of, self.ends = merge.simple_edges(entries, self.n)
        directions = merge.Directions(entries, self.edge_of, self.ends.shape[1])
        self.length = _merged(directions, "length", length.cpu()[self.is_edge])
        self.weight = _merged(directions, "weight", weight.cpu()[self.is_edge])

    def edge_ids(self) -> Tensor:
        return torch.arange(len(self.length), device="cpu")

    def for_transport(self, length: Tensor | None = None) -> LengthGraph:
        """The graph as the transport engine takes it, with its own lengths or with these."""
        length = (self.length if length is None else length).detach().contiguous()
        return LengthGraph(self.n, self.ends.numpy(), length.numpy())

    def node_components(self, kept: Tensor | None = None) -> Tensor:
        """For each node, a number below n that names its component over the kept edges."""
        present = self.length.detach() if kept is None else kept.double()
        return label_components(present, self.ends, self.n, native.cpu is not None)

    def edge_components(self) -> Tensor:
        """The same for each edge."""
        return self.node_components().index_select(0, self.ends[0])

    def per_entry(self, values: Tensor, otherwise: Tensor | None = None) -> Tensor:
        """Per-edge values in the caller's order, with 0 or `otherwise` off the edges."""
        if self.is_edge is None:
            return values.index_select(0, self.edge_of)
        result = values.new_zeros(len(self.is_edge)) if otherwise is None else otherwise
        return result.masked_scatter(self.is_edge, values[self.edge_of])

    def returned(self, values: Tensor) -> Tensor:
        """In the caller's type and on their device. Rounding comes first, as MPS has no float64."""
        return values.to(self.dtype).to(self.device)

    def returned_in_full(self, values: Tensor) -> Tensor:
        """In float64 on the caller's device, or in float32 on MPS, which has nothing wider."""
        return (values.float() if self.device.type == "mps" else values).to(self.device)


def _merged(directions: merge.Directions, role: Role, values: Tensor) -> Tensor:
    """One value for each edge. Directions that disagree are an error."""
    by_direction = directions.reduce(values.double(), "amin" if role == "length" else "sum")
    fix = f"torch_geometric.utils.to_undirected(edge_index, edge_{role}, reduce='mean')"
    directions.refuse(directions.disagree(by_direction, values.dtype), by_direction, fix, role)
    return directions.mean(by_direction)


def _check_lengths(length: Tensor, is_edge: Tensor) -> None:
    if (faulty := is_edge & ~((length > 0) & (length < _LONGEST))).any():
        (entry,) = checks.first_where(faulty)
        raise ValueError(
            f"edge_length[{entry}] is {float(length[entry]):g}, but lengths must be positive "
            "and finite"
        )
