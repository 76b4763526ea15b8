"""Graphs given as lists of edges."""

import math

import torch
from torch import Tensor

from rcf_torch.engines import listing, native, precision
from rcf_torch.engines.geometry import FlowOptions
from rcf_torch.engines.operator import is_traced, needs_tape
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph
from rcf_torch.graph.plan import Plan
from rcf_torch.graph.storage import SparseStorage


class EdgeListGraph(Graph):
    """Entries may list an edge once, in both directions, or repeatedly as parallel conductors."""

    _symmetric_fix = "torch_geometric.utils.to_undirected(edge_index, edge_weight, reduce='mean')"
    _needs_both_ways = False

    def __init__(
        self, plan: Plan, edge_weight: Tensor, backend: native.Backend, eliminates: bool = True
    ) -> None:
        self.storage = storage = plan.storage(backend, eliminates)
        self.is_sound = storage.ids_are_nodes
        self.layout, self.dtype, self.device = storage.layout, edge_weight.dtype, edge_weight.device
        self.edge_index, count = plan.edge_index.to(storage.device), edge_weight.shape[0]
        self.place = storage.places if plan.pairs is None else storage.places[:count]
        self.pair_places = None if plan.pairs is None else storage.places[count:]

        readable = native.can_read(edge_weight)
        self.entries = precision.at_least_float32(edge_weight).to(storage.device)
        self.ways, self.smallest, self.largest = (
            self._inspect(backend) if readable else (0, math.inf, 0)
        )
        if not readable:
            self.entries = self.entries.double()  # It suits whatever the weights turn out to be.
            self.require(checks.are_weights(self.entries))
        elif not self.ways or self.largest > checks.HEAVIEST:
            self._check_values()
            self.smallest, self.largest = checks.positive_range(self.entries)
        if not precision.fits_float32(self.smallest, self.largest, precision.FLOAT32_SPAN):
            self.entries = self.entries.double()
        if plan.pairs is not None and isinstance(storage, SparseStorage):
            self.entries = self.entries.double()  # Rounding adds up between far pairs.
        if self.ways:
            return

        source, target = self.edge_index[0], self.edge_index[1]
        self.is_loop = source == target
        self.way = self.place + storage.size * (source > target)
        conductors = self.entries.masked_fill(self.is_loop, 0)
        self.by_way = conductors.new_zeros(2 * storage.size).scatter_add(0, self.way, conductors)
        self._check_directions()

    def _inspect(self, backend: native.Backend) -> tuple[int, float, float]:
        if not (self.entries.is_cpu and native.cpu and backend != "torch") or is_traced():
            return 0, 0, 0
        ways, smallest, largest = listing.inspect(
            self.edge_index, self.place, self.entries, self.storage.size, self.dtype
        )
        return 0 if ways == 1 and self._needs_both_ways else ways, smallest, largest

    def _check_values(self) -> None:
        checks.weights("edge_weight", self.entries)

    def _check_directions(self) -> None:
        there, back = self.by_way.detach().view(2, -1)
        faulty = checks.disagree(there, back, precision.rounding_tolerance(self.dtype))
        if not self._needs_both_ways:
            faulty &= torch.minimum(there, back) > 0
        if not native.can_read(there):
            self.require(~faulty.any())
        elif faulty.any():
            (entry,) = checks.first_where(faulty[self.place])
            pair, place = sorted(self.edge_index[:, entry].tolist()), self.place[entry]
            checks.refuse_direction(pair, there[place], back[place], self._symmetric_fix)

    def weight(self) -> Tensor:
        if self.ways:
            parts = self.entries if self.ways == 1 else self.entries / 2
            by_place = parts.new_zeros(self.storage.size).scatter_add_(0, self.place, parts)
            return self.storage.arrange(by_place)
        there, back = self.by_way.view(2, self.storage.size)
        ways = there.detach().sign() + back.detach().sign()
        if needs_tape(self.by_way):
            # An edge of weight 0 that is listed both ways still shares its gradient.
            listed = torch.zeros_like(self.by_way).scatter(0, self.way, 1)
            ways = torch.where(ways > 0, ways, listed.view(2, self.storage.size).sum(0))
        ways = ways.clamp(min=1)
        return self.storage.arrange(there / ways + back / ways)

    def resistance(self) -> Tensor:
        if self.ways and self.pair_places is None:  # Every entry is an edge.
            return self.per_edge(self.layout.edge_resistance(self.weight()))
        resistance = self.layout.connected_resistance(self.weight())
        if self.pair_places is None:
            return self.per_edge(resistance)
        return self.returned(resistance.flatten().index_select(0, self.pair_places))

    def flow(self, options: FlowOptions) -> Tensor:
        flowed = self.flowed(options).flatten().index_select(0, self.place)
        if self.ways:
            return self._as_entries(flowed)
        parallel = self.by_way.index_select(0, self.way)
        absent = parallel == 0
        share = (self.entries / parallel.masked_fill(absent, 1)).masked_fill(absent, 0)
        return self._as_entries(torch.where(self.is_loop, self.entries, flowed * share))

    def per_edge(self, values: Tensor) -> Tensor:
        return self._as_entries(values.flatten().index_select(0, self.place))

    def _as_entries(self, values: Tensor) -> Tensor:
        return self.returned(values)
