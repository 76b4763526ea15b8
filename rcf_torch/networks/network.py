"""A graph whose nodes have names, and whose numbers say what they are."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from rcf_torch import edge_coherence, flow, resistance, ricci
from rcf_torch._runtime.errors import check, check_choice, notify
from rcf_torch.graph.node_means import node_means


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A simple undirected graph, from `from_networkx`, `from_scipy` or `read_graph`.

    A *weight* is a strength: a conductance, and the mass of Ricci curvature's walk. A *length* is a
    distance. Either may be None, which stands for 1; with lengths alone, conductances are their
    reciprocals. Where parallel edges without weights were merged, ``length`` is the shortest and
    ``conductance`` their sum. Each ``with_`` method returns a new network and passes its keywords
    on to the function that it is named after. Values are float64.

    >>> import networkx, rcf_torch as rcf
    >>> roads = networkx.Graph([("a", "b", {"km": 2}), ("b", "c", {"km": 5})])
    >>> rcf.from_networkx(roads, length="km").with_resistance_curvature().to_networkx()["a"]["b"]
    {'km': 2.0, 'resistance': 2.0, 'resistance_curvature': 0.5}
    """

    nodes: Sequence[Hashable]
    edge_index: Tensor  # (2, E) indices into `nodes`, each edge once
    weight: Tensor | None = None
    length: Tensor | None = None
    node_values: dict[str, Tensor] = field(default_factory=dict)
    edge_values: dict[str, Tensor] = field(default_factory=dict)
    history: ricci.RicciHistory | None = None
    origin: Any = None  # the networkx graph that it came from
    names: tuple[str, str] = "weight", "length"  # of those two attributes there
    renamed_nodes: dict[Hashable, Hashable] | None = None  # from their ids there to `nodes`
    conductance: Tensor | None = None
    edge_texts: dict[str, Any] = field(default_factory=dict)  # a file's other columns, in Arrow

    def __repr__(self) -> str:
        values = list(self.edge_columns() | self.node_values)
        return f"Network({len(self.nodes)} nodes, {self.edge_count} edges, values {values})"

    @property
    def edge_count(self) -> int:
        return self.edge_index.shape[1]

    def edge_columns(self) -> dict[str, Tensor]:
        given = {"weight": self.weight, "length": self.length, "conductance": self.conductance}
        return {name: v for name, v in given.items() if v is not None} | self.edge_values

    def with_resistance_curvature(self, **options: Any) -> Self:
        """Adds ``resistance`` to the edges, and ``resistance_curvature`` to edges and nodes."""
        _check_options(options, "effective_resistance")
        graph = self.edge_index, self._conductance()
        found, (node, edge) = resistance.resistance_and_curvature(
            *graph, len(self.nodes), **options
        )
        added = self._with({"resistance": found}, {})
        return added._with({"resistance_curvature": edge}, {"resistance_curvature": node})

    def with_ricci_curvature(self, alpha: float | None = None, **options: Any) -> Self:
        """Adds ``ricci_curvature``, and its mean at nodes: Lin-Lu-Yau's, or Ollivier's by alpha."""
        _check_options(options, "lly_curvature" if alpha is None else "ollivier_curvature")
        graph, options = (self.edge_index, self._lengths()), options | {"edge_weight": self.weight}
        if alpha is None:
            found = ricci.lly_curvature(*graph, **options)
        else:
            found = ricci.ollivier_curvature(*graph, alpha=alpha, **options)
        return self._with_node_means("ricci_curvature", found)

    def with_coherence(self, **options: Any) -> Self:
        """Adds ``coherence`` to the edges, and its mean to the nodes."""
        _check_options(options, "coherence")
        found = edge_coherence.coherence(self.edge_index, self._conductance(), **options)
        return self._with_node_means("coherence", found)

    def with_resistance_flow(self, **options: Any) -> Self:
        """Replaces the weights, and any lengths by their reciprocals. Other values are dropped."""
        _check_options(options, "resistance_flow")
        weight = flow.resistance_flow(self.edge_index, self._conductance(), **options)
        length = None if self.length is None else 1 / weight
        return replace(self._bare(), weight=weight, length=length)

    def with_ricci_flow(self, **options: Any) -> Self:
        """Replaces the lengths, and sets ``history`` and their ``ricci_curvature``."""
        _check_options(options, "ricci_flow")
        flowed = ricci.ricci_flow(self.edge_index, self.length, edge_weight=self.weight, **options)
        if not flowed.converged and options.get("tol") != 0:
            steps, deviation = len(flowed.history.mean) - 1, flowed.history.deviation[-1]
            notify(f"the flow has not converged in {steps} steps: the deviation is {deviation:.3g}")
        result = replace(self._bare(), length=flowed.length, history=flowed.history)
        return result._with_node_means("ricci_curvature", flowed.curvature)

    def with_communities(self, weight: Tensor | None = None) -> Self:
        """Adds ``community`` to the nodes, by cutting the long edges, or without lengths the weak.

        Call it after a flow. Modularity counts the edges by `weight`, or else by the network's.
        """
        length = 1 / self._conductance() if self.length is None else self.length
        weight = self.weight if weight is None else weight
        found = ricci.communities(
            self.edge_index, length, edge_weight=weight, num_nodes=len(self.nodes)
        )
        return self._with({}, {"community": found})

    def to_networkx(self) -> Any:
        """A new ``networkx.Graph`` with all values, and the attributes of any it came from."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.nodes)
        if self.origin is not None:  # Graph(origin) would go through each edge twice.
            origin = self.origin
            if self.renamed_nodes:
                origin = networkx.relabel_nodes(origin, self.renamed_nodes)
            graph.graph.update(origin.graph)
            graph.update(origin.edges(data=True), origin.nodes(data=True))
        renamed = dict(zip(("weight", "length"), self.names, strict=True))
        columns = self.edge_texts | self.edge_columns()
        names = [renamed.get(name, name) for name in columns]
        rows = zip(*self.edge_index.tolist(), *(v.tolist() for v in columns.values()), strict=True)
        graph.add_edges_from(
            (self.nodes[a], self.nodes[b], zip(names, row, strict=True)) for a, b, *row in rows
        )
        for name, values in self.node_values.items():
            by_node = dict(zip(self.nodes, values.tolist(), strict=True))
            networkx.set_node_attributes(graph, by_node, name)
        return graph

    def to_scipy(self, name: str) -> Any:
        """A symmetric ``csr_array`` of ``"weight"``, ``"length"`` or another value of the edges."""
        import scipy.sparse

        check_choice("the name", name, self.edge_columns())
        both = torch.cat([self.edge_index, self.edge_index.flip(0)], 1).int().numpy()
        values = self.edge_columns()[name].repeat(2).numpy()
        return scipy.sparse.csr_array((values, both), (len(self.nodes),) * 2)

    def _lengths(self) -> Tensor:
        ones = torch.ones(self.edge_count, dtype=torch.float64)
        return ones if self.length is None else self.length

    def _conductance(self) -> Tensor:
        if self.weight is not None:
            return self.weight
        return 1 / self._lengths() if self.conductance is None else self.conductance

    def _bare(self) -> Self:
        """Without what a flow outdates."""
        return replace(self, edge_values={}, node_values={}, history=None, conductance=None)

    def _with(self, edges: dict[str, Tensor], nodes: dict[str, Tensor]) -> Self:
        return replace(
            self, edge_values=self.edge_values | edges, node_values=self.node_values | nodes
        )

    def _with_node_means(self, name: str, on_edges: Tensor) -> Self:
        mean = node_means(self.edge_index, None, on_edges, len(self.nodes))
        return self._with({name: on_edges}, {name: mean})


def _check_options(options: dict[str, Any], function: str) -> None:
    for name in "edges", "pairs", "edge_weight", "edge_length":
        check(
            options.get(name) is None,
            f"a Network measures all its edges, by its own numbers. For {name}=, call "
            f"rcf_torch.{function} on its edge_index",
        )
