"""Curvature, its flow and its loss in PyTorch, on any layout.

The twin of csrc/dense/flow.h and csrc/sparse/curvature.h.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch.engines import native
from rcf_torch.engines.layout import Layout
from rcf_torch.engines.operator import needs_tape

MATRICES_KEPT_BY_A_STEP = 12  # by autograd, for the backward pass of a dense flow


class FlowOptions(NamedTuple):
    steps: int
    eta: float
    paper: bool = False
    center: bool = True


class Components:
    """Statistics over each connected component, returned at each of its edges."""

    def __init__(self, layout: Layout, label: Tensor) -> None:
        self.layout, self.label = layout, label

    def total(self, node_values: Tensor) -> Tensor:
        """The sum over each node's component, per node. Float32 would lose a million terms."""
        wide = node_values if node_values.is_mps else node_values.double()
        sums = torch.zeros_like(wide).scatter_add(-1, self.label, wide)
        return sums.to(node_values.dtype).gather(-1, self.label)

    def count(self, chosen: Tensor) -> Tensor:
        """What `mean` divides by, for the edges where `chosen` is 1."""
        return self.total(self.layout.sum_at_nodes(chosen)).clamp(min=1)

    def mean(self, values: Tensor, count: Tensor) -> Tensor:
        """The mean over the counted edges; `values` is 0 elsewhere."""
        return self.layout.either_end(self.total(self.layout.sum_at_nodes(values)) / count)

    def max(self, values: Tensor) -> Tensor:
        """The maximum of values that are positive on the edges and 0 elsewhere.

        Values that equal it but for rounding share its gradient, so node order cannot matter.
        """
        limits = torch.finfo(values.dtype)
        by_node = self.layout.max_at_nodes(values)
        top = torch.zeros_like(by_node).scatter_reduce(-1, self.label, by_node, "amax")
        top = self.layout.either_end(top.gather(-1, self.label).clamp(min=limits.tiny))
        if not needs_tape(values):
            return top
        tied = (values >= top * (1 - 128 * limits.eps)).to(values.dtype)
        return top + self.mean(tied * (values - values.detach()), self.count(tied))


class Geometry:
    """The resistances and curvatures of one set of weights."""

    def __init__(self, layout: Layout, weight: Tensor) -> None:
        no_edge = weight == 0
        self.layout = layout
        self.is_edge = (~no_edge).to(weight.dtype)
        self.weight = weight * self.is_edge  # An absent edge gets no gradient.
        resistance, label = layout.resistance(self.weight)
        self.resistance = resistance = resistance.masked_fill(no_edge, 1)
        self.components = Components(layout, label)
        self.node = 1 - layout.sum_at_nodes(self.weight * resistance) / 2
        self.twice_conductance = 2 * self.is_edge / resistance
        self.ends = layout.sum_of_ends(self.node)
        self.edge = self.ends * self.twice_conductance

    def stiffest(self) -> Tensor:
        """max(2 / min R, max |κ|) in each edge's component."""
        return self.components.max(self.twice_conductance * self.ends.abs().clamp(min=1))


def measure(layout: Layout, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The curvatures of the nodes and of the edges, and the resistances; 0 off the edges."""
    now = Geometry(layout, weight)
    return now.node, now.edge, now.resistance * now.is_edge


def flow(layout: Layout, weight: Tensor, options: FlowOptions) -> Tensor:
    edges = None
    for step in range(options.steps):
        now = Geometry(layout, weight)
        excess = now.edge
        if options.center:
            edges = now.components.count(now.is_edge) if edges is None else edges
            excess = (excess - now.components.mean(excess, edges)) * now.is_edge
        if options.paper:
            weight = now.weight / _length_factor(excess, options.eta, step)
        else:
            weight = now.weight * torch.exp(excess / now.stiffest() * options.eta)
    return weight


def _length_factor(excess: Tensor, eta: float, step: int) -> Tensor:
    factor = 1 - eta * excess
    if native.can_read(factor) and (factor <= 0).any():
        safe = eta / float((eta * excess.detach()).max())
        raise ValueError(
            f"rule='paper' with eta={eta:g} makes a length non-positive in step {step + 1}; that "
            f"step needs eta closer to 0 than {safe:.6g}. rule='stable' is safe for any eta"
        )
    return factor.masked_fill(factor <= 0, torch.nan)


def divided_by_largest(layout: Layout, weight: Tensor) -> Tensor:
    return weight / Components(layout, layout.components(weight)).max(weight)


def loss(layout: Layout, weight: Tensor, target: float | None) -> Tensor:
    """The curvature loss of each graph."""
    now = Geometry(layout, weight)
    degree = layout.sum_at_nodes(now.weight)
    mean_degree = now.components.total(degree) / now.components.total(torch.ones_like(degree))
    relative = now.edge / layout.either_end(mean_degree.masked_fill(mean_degree == 0, 1))
    components = now.components
    goal = components.mean(relative, components.count(now.is_edge)) if target is None else target
    error = ((relative - goal) * now.is_edge).square()
    total, count = (layout.sum_at_nodes(v).sum(-1) for v in (error, now.is_edge))
    return total / count.clamp(min=1)
