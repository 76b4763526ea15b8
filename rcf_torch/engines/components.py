"""Statistics over each connected component."""

import torch
from torch import Tensor

from rcf_torch._runtime.operator import needs_tape
from rcf_torch.engines.base import Engine


class Components:
    """The components of one graph. A flow never changes them, so they serve all its steps."""

    def __init__(self, engine: Engine, weight: Tensor, resistance: Tensor | None = None) -> None:
        self.engine, self.label = engine, engine.components(weight, resistance)

    def total(self, node_values: Tensor) -> Tensor:
        """For each node, the sum over its component. Float32 would lose a million terms."""
        wide = node_values if node_values.is_mps else node_values.double()
        sums = torch.zeros_like(wide).scatter_add(-1, self.label, wide)
        return sums.to(node_values.dtype).gather(-1, self.label)

    def count(self, chosen: Tensor) -> Tensor:
        """What `mean` divides by, for the edges where `chosen` is 1."""
        return self.total(self.engine.sum_at_nodes(chosen)).clamp(min=1)

    def mean(self, values: Tensor, count: Tensor) -> Tensor:
        """At each edge, the mean over its component's counted edges; `values` is 0 elsewhere."""
        return self.engine.at_one_end(self.total(self.engine.sum_at_nodes(values)) / count)

    def max(self, values: Tensor) -> Tensor:
        """At each edge, its component's maximum, of values that are 0 off the edges.

        Values that equal it but for rounding share its gradient, so node order cannot matter.
        """
        limits = torch.finfo(values.dtype)
        by_node = self.engine.max_at_nodes(values)
        top = torch.zeros_like(by_node).scatter_reduce(-1, self.label, by_node, "amax")
        top = self.engine.at_one_end(top.gather(-1, self.label).clamp(min=limits.tiny))
        if not needs_tape(values):
            return top
        tied = (values >= top * (1 - 128 * limits.eps)).to(values.dtype)
        return top + self.mean(tied * (values - values.detach()), self.count(tied))

    def are_apart(self) -> Tensor:
        """Whether each entry of the edge values lies between two components."""
        first, second = self.engine.at_ends(self.label)
        return first != second


def divided_by_largest(engine: Engine, weight: Tensor) -> Tensor:
    return weight / Components(engine, weight).max(weight)
