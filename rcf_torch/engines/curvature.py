"""Resistance curvature and its loss, on any engine. The twin of csrc/formulas/edge_curvature.h."""

from torch import Tensor

from rcf_torch.engines.base import Engine
from rcf_torch.engines.components import Components


class Curvatures:
    """The resistances and curvatures of one set of weights, which have no self-loops."""

    def __init__(self, engine: Engine, weight: Tensor) -> None:
        no_edge = weight == 0
        self.is_edge = (~no_edge).to(weight.dtype)
        self.weight = weight * self.is_edge  # An absent edge gets no gradient.
        self.edge_resistance = engine.edge_resistance(self.weight)
        self.resistance = self.edge_resistance.masked_fill(no_edge, 1)
        self.node = 1 - engine.sum_at_nodes(self.weight * self.resistance) / 2
        self.twice_conductance = 2 * self.is_edge / self.resistance
        self.ends = engine.sum_of_ends(self.node)
        self.edge = self.ends * self.twice_conductance

    def stiffness(self) -> Tensor:
        """max(2 / R, |κ|) of each edge."""
        return self.twice_conductance * self.ends.abs().clamp(min=1)


def measure(engine: Engine, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The curvatures of the nodes and of the edges, and the resistances; 0 off the edges."""
    if fused := engine.fused_curvature(weight):
        return fused
    now = Curvatures(engine, engine.without_loops(weight))
    return now.node, now.edge, now.resistance * now.is_edge


def loss(engine: Engine, weight: Tensor, target: float | None) -> Tensor:
    """The curvature loss of each graph."""
    fused = engine.fused_loss(weight, target)
    return unfused_loss(engine, weight, target) if fused is None else fused


def unfused_loss(engine: Engine, weight: Tensor, target: float | None) -> Tensor:
    now = Curvatures(engine, engine.without_loops(weight))
    components = Components(engine, now.weight, now.edge_resistance)
    degree = engine.sum_at_nodes(now.weight)
    mean_degree = components.total(degree) / components.total(degree.new_ones(degree.shape))
    relative = now.edge / engine.at_one_end(mean_degree.masked_fill(mean_degree == 0, 1))
    goal = components.mean(relative, components.count(now.is_edge)) if target is None else target
    error = ((relative - goal) * now.is_edge).square()
    total, count = (engine.sum_at_nodes(values).sum(-1) for values in (error, now.is_edge))
    return total / count.clamp(min=1)
