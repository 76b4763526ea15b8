"""Coherence: how well two nodes hold together, whatever their degrees."""

from functools import partial
from typing import Literal

from torch import Tensor

from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.progress import shown
from rcf_torch.engines.base import Need, Sketch
from rcf_torch.engines.coherence import measure
from rcf_torch.engines.iterative.sketch import coherence_of_any_pairs
from rcf_torch.graph import Graph, Plan, checks, read

CoherenceMethod = Literal["exact", "sketch", "auto"]

LEAK = 0.03
SKETCH_SIZE = 192
NEEDS: dict[str, Need] = {"exact": "factor", "sketch": "products", "auto": "the cheaper"}
# Z_ij can be as small as the weakest weight over the square of the largest, and smaller off the
# edges.
_FLOAT32_SPAN_ON_EDGES, _FLOAT32_SPAN = 1e16, 1e8


def coherence(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    leak: float = LEAK,
    method: CoherenceMethod = "exact",
    sketch_size: int = SKETCH_SIZE,
    seed: int = 0,
    num_nodes: int | None = None,
    pairs: Tensor | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """The geometric mean of the chances that a leaky walk from either node reaches the other.

    ``c_ij = Z_ij / √(Z_ii Z_jj)`` with ``Z = (L + leak · D)⁻¹``. It lies in [0, 1], is 0 between
    components, and does not change when a component's weights are rescaled. It is high on the edges
    inside a group of nodes, and low on those between groups.

    Args:
        leak: Each node's conductance to the ground, as a share of its weighted degree. A walk lasts
            about ``1 / leak`` steps.
        method: ``"sketch"`` estimates it in linear time and memory, on the tensor's own device, for
            graphs whose factor is too large. Its error is a share of the larger coherences, so it
            suits edges and near pairs. ``"auto"`` is exact unless that costs far more.
        sketch_size: The sketch's random vectors. Its error falls as their square root.
        seed: Fixes them.

    The other arguments and the shape of the result are those of `effective_resistance`.

    Differentiable in the weights; the sketch only once. Exact values have a small relative error
    whatever the weights, and cost and fail as `effective_resistance` does. The sketch takes about
    ``3 / √leak`` sparse products with ``sketch_size`` columns. A lone node's coherences grow as the
    root of its first weight, so the gradient at its zero weights is finite but means nothing.

    >>> import torch
    >>> two_triangles = torch.tensor([[0, 1, 2, 2, 3, 4, 5], [1, 2, 0, 3, 4, 5, 3]])
    >>> int(coherence(two_triangles).argmin())  # The bridge
    3
    """
    check_options(leak, method, sketch_size, seed)
    zeros_matter = pairs is None or (isinstance(graph, Tensor) and graph.requires_grad)
    with shown(progress, "Coherence"):
        given = read(graph, edge_weight, num_nodes, backend, pairs, zeros_matter, NEEDS[method])
        is_on_edges = given.has_only_edges and given.pairs is None
        weight = given.weight(_FLOAT32_SPAN_ON_EDGES if is_on_edges else _FLOAT32_SPAN)
        sketch = sketch_for(given, method, sketch_size, seed)
        quantity = partial(measure, leak=float(leak), sketch=sketch)
        if sketch and not is_on_edges:
            quantity = partial(coherence_of_any_pairs, leak=float(leak), sketch=sketch)
        if given.pairs is None:
            return given.per_entry(quantity(given.engine, weight))
        return given.per_pair(quantity, weight)


def check_options(leak: float, method: str, sketch_size: int, seed: int) -> None:
    checks.finite("leak", leak)
    if not 1e-12 <= leak <= 1e6:
        raise ValueError(f"leak must be positive, from 1e-12 to 1e6, not {leak}")
    if method not in NEEDS:
        raise ValueError(f"method must be 'exact', 'sketch' or 'auto', not {method!r}")
    checks.count("sketch_size", sketch_size, least=1)
    checks.count("seed", seed)


def sketch_for(given: Graph, method: str, size: int, seed: int) -> Sketch | None:
    """None where the coherence is to be exact."""
    is_sketched = method == "sketch" or given.engine.kind == "edges"
    return Sketch(int(size), int(seed)) if is_sketched else None
