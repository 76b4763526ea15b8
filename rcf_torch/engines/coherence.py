"""Coherence on any engine: Green's function of a leaking graph, scaled by its diagonal."""

from collections.abc import Callable

from torch import Tensor

from rcf_torch.engines.base import Engine, Sketch
from rcf_torch.engines.iterative import sketch as sketching


def measure(engine: Engine, weight: Tensor, leak: float, sketch: Sketch | None = None) -> Tensor:
    """Exact at every entry, or else sketched, and sound on the edges."""
    if sketch is not None:
        return sketching.coherence(engine, weight, leak, sketch)
    return engine.coherence(weight, leak)


def from_green(
    engine: Engine,
    green: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    weight: Tensor,
    leak: float,
) -> tuple[Tensor, Tensor]:
    """The coherences, and √Z_ii. The twin of the kernels in csrc."""
    weight = engine.without_loops(weight)
    on_edges, diagonal = green(weight, leak * engine.sum_at_nodes(weight))
    # A lone node has no ground, and Z_ii = 0 in place of infinity.
    root = diagonal.masked_fill(diagonal == 0, 1).sqrt()
    first, second = engine.at_ends(root)
    coherence = on_edges / first / second
    coherence = coherence - (coherence.detach() - 1).clamp(min=0)  # Rounding may pass 1.
    return coherence.masked_fill(engine.are_loops(weight), 1), root * (diagonal != 0)
