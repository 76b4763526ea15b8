"""Graphs given as lists of edges."""

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.operator import is_traced
from rcf_torch.engines.base import Need
from rcf_torch.graph import checks, merge
from rcf_torch.graph.base import Graph, Quantity
from rcf_torch.graph.plan import Plan


class EdgeListGraph(Graph):
    """Entries may list an edge once, in both directions, or repeatedly as parallel conductors."""

    _symmetric_fix = "torch_geometric.utils.to_undirected(edge_index, edge_weight, reduce='mean')"
    _needs_both_directions = False

    def __init__(
        self, plan: Plan, edge_weight: Tensor, backend: native.Backend, need: Need
    ) -> None:
        self.dtype, self.device, self.pairs = edge_weight.dtype, edge_weight.device, plan.pairs
        self.arrangement = arrangement = plan.arrange(edge_weight, backend, need)
        self.engine, self.edge_of = arrangement.engine, arrangement.edge_of
        self.is_sound = arrangement.ids_are_nodes
        self.edge_index = plan.edge_index.to(self.edge_of.device)
        self.entries = precision.at_least_float32(edge_weight).to(self.edge_of.device)

        is_readable = native.can_read(edge_weight)
        self.plain = self._plain_listing() if is_readable and backend != "torch" else None
        if self.plain:
            _, self.smallest, self.largest = self.plain
            self.has_only_edges = True
        elif is_readable:
            self._check_values()
            self.smallest, self.largest = checks.positive_range(self.entries)
        if not (
            is_readable
            and precision.fits_float32(self.smallest, self.largest, precision.FLOAT32_SPAN)
        ):
            self.entries = self.entries.double()
        if not is_readable:
            self.require(checks.are_weights(self.entries))
        if not self.plain:
            self._merge_directions()

    def _plain_listing(self) -> merge.PlainListing | None:
        if not (self.entries.is_cpu and native.cpu) or is_traced():
            return None
        edge_count = self.arrangement.edge_count
        plain = merge.plain_listing(
            self.edge_index, self.edge_of, edge_count, self.entries, self.dtype
        )
        if plain is None or plain.largest > checks.HEAVIEST:
            return None
        return None if self._needs_both_directions and plain.entries_per_edge == 1 else plain

    def _check_values(self) -> None:
        checks.weights("edge_weight", self.entries)

    def _merge_directions(self) -> None:
        self.is_loop = self.edge_index[0] == self.edge_index[1]
        self.directions = merge.Directions(
            self.edge_index, self.edge_of, self.arrangement.edge_count
        )
        self.by_direction = self.directions.reduce(self.entries.masked_fill(self.is_loop, 0))
        faulty = self.directions.disagree(
            self.by_direction, self.dtype, self._needs_both_directions
        )
        if native.can_read(self.by_direction):
            self.directions.refuse(faulty, self.by_direction, self._symmetric_fix)
        else:
            self.require(~faulty.any())

    def stored_weight(self) -> Tensor:
        if self.plain:
            merged = self.plain.merged(self.entries, self.edge_of, self.arrangement.edge_count)
        else:
            merged = self.directions.mean(self.by_direction)
        return self.engine.from_edges(merged, self.arrangement.n)

    def per_entry(self, values: Tensor) -> Tensor:
        return self._in_callers_form(values.flatten().index_select(0, self.edge_of))

    def as_weights(self, weight: Tensor) -> Tensor:
        if self.plain:
            return self.per_entry(weight)
        parallel = self.directions.per_entry(self.by_direction)
        is_absent = parallel == 0
        share = (self.entries / parallel.masked_fill(is_absent, 1)).masked_fill(is_absent, 0)
        shared = weight.flatten().index_select(0, self.edge_of) * share
        return self._in_callers_form(torch.where(self.is_loop, self.entries, shared))

    def per_pair(self, quantity: Quantity, weight: Tensor) -> Tensor:
        if self.engine.kind == "sparse":
            weight = weight.double()  # Rounding adds up between far pairs.
        if groups := self.arrangement.pair_groups:
            return self.returned(groups.evaluate(quantity, weight))
        assert self.arrangement.edge_of_pair is not None
        values = quantity(self.engine, weight).flatten()
        return self.returned(values.index_select(0, self.arrangement.edge_of_pair))

    def _in_callers_form(self, values: Tensor) -> Tensor:
        return self.returned(values)
