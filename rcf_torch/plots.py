"""Pictures of curvature and its flow. Each draws on `axes` or anew, and returns the figure."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime.extras import require
from rcf_torch.ricci import RicciHistory

require("graphs", "matplotlib", "networkx")

import networkx
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from scipy.sparse import coo_array, csgraph

_MOST_NODES_ON_SPRINGS = 499  # Beyond this, networkx's layout takes many seconds.
_PIVOTS = 30


def graph(
    edge_index: Tensor, curvature: Tensor, pos: Any = None, *, axes: Axes | None = None
) -> Any:
    """The edges in colour: red for negative curvature, and blue for positive.

    ``pos`` ``(n, 2)`` places the nodes. Without it, a graph of 500 nodes or more is cut down to its
    largest component.
    """
    axes, segments, shown, _ = _canvas(edge_index, pos, axes)
    values = _array(curvature)[shown]
    reach = np.quantile(abs(values), 0.98) if values.any() else 1  # Hubs would pale the rest.
    order, scale = abs(values).argsort(), CenteredNorm(halfrange=reach or 1)
    return _coloured_edges(axes, segments[order], values[order], scale, "curvature")


def coherence(
    edge_index: Tensor, coherence: Tensor, pos: Any = None, *, axes: Axes | None = None
) -> Any:
    """The edges in colour: red for low coherence, on top, and blue for high. Else as `graph`."""
    axes, segments, shown, _ = _canvas(edge_index, pos, axes)
    values = _array(coherence)[shown]
    low, high = np.quantile(values, [0.02, 0.98]) if len(values) else (0, 1)
    scale = Normalize(0, 1) if np.isclose(low, high) else Normalize(low, high)
    order = (-values).argsort()
    return _coloured_edges(axes, segments[order], values[order], scale, "coherence")


def communities(
    edge_index: Tensor, community: Tensor, pos: Any = None, *, axes: Axes | None = None
) -> Any:
    """The nodes in the colours of their communities, of which twenty differ. Else as `graph`."""
    axes, segments, _, pos = _canvas(edge_index, pos, axes)
    width, colours = _line_width(len(segments)), _array(community)[: len(pos)] % 20
    axes.add_collection(LineCollection(list(segments), colors="0.8", linewidths=width, zorder=0))
    axes.scatter(pos[:, 0], pos[:, 1], 20 * width, colours, cmap="tab20", vmin=0, vmax=19)
    return _fitted(axes)


def before_and_after(
    before: Tensor, after: Tensor, *, label: str = "curvature", axes: Axes | None = None
) -> Any:
    """Histograms of the edges' curvature, or what `label` names, before a flow and after it."""
    axes, both = axes or _new_axes(), {"before": _array(before), "after": _array(after)}
    bins = np.histogram_bin_edges(np.concatenate(list(both.values())).round(9), 50)
    for name, values in both.items():
        axes.hist(values.round(9), bins.tolist(), alpha=0.6, label=name)
    axes.set(xlabel=label, ylabel="edges")
    axes.legend()
    return axes.figure


def convergence(history: RicciHistory, *, axes: Axes | None = None) -> Any:
    """The deviation of the curvature, weighted by length, at each step of `ricci_flow`."""
    axes = axes or _new_axes()
    axes.semilogy(_array(history.deviation).clip(min=1e-16), ".-")
    axes.set(xlabel="step", ylabel="deviation of curvature, weighted by length")
    axes.locator_params("x", integer=True)
    return axes.figure


def _array(values: Any) -> np.ndarray:
    return torch.as_tensor(values).detach().cpu().double().numpy()


def _new_axes() -> Axes:
    return Figure(layout="constrained").subplots()


def _line_width(edges: int) -> float:
    return float(np.clip(40 / (1 + edges) ** 0.5, 0.2, 2))


def _canvas(
    edge_index: Tensor, pos: Any, axes: Axes | None
) -> tuple[Axes, np.ndarray, np.ndarray, np.ndarray]:
    """The axes, the segments of the edges that are shown, which those are, and the positions."""
    axes, ends = axes or _new_axes(), edge_index.cpu().numpy()
    pos = _layout(ends) if pos is None else _array(pos)[:, :2]
    shown = np.isfinite(pos[ends[0], 0])
    if not shown.all():
        axes.set_title(f"The largest component: {shown.sum():,} of {len(shown):,} edges")
    return axes, pos[ends.T[shown]], shown, pos


def _coloured_edges(
    axes: Axes, segments: np.ndarray, values: np.ndarray, scale: Normalize, label: str
) -> Any:
    lines = LineCollection(list(segments), cmap="coolwarm_r", norm=scale)
    lines.set(array=values, linewidth=_line_width(len(values)))
    axes.figure.colorbar(axes.add_collection(lines), ax=axes, label=label, extend="both")
    return _fitted(axes)


def _fitted(axes: Axes) -> Any:
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()
    return axes.figure


def _layout(ends: np.ndarray) -> np.ndarray:
    n = ends.max(initial=-1) + 1
    pos = np.full((n, 2), np.nan)
    if n <= _MOST_NODES_ON_SPRINGS:
        for node, place in networkx.spring_layout(networkx.Graph(ends.T.tolist()), seed=0).items():
            pos[node] = place
        return pos
    # Pivot MDS (Brandes and Pich): classical scaling of the hop counts to a few nodes.
    matrix = coo_array((np.ones(ends.shape[1]), ends), (n, n)).tocsr()
    label = csgraph.connected_components(matrix, directed=False)[1]
    members = np.flatnonzero(label == np.bincount(label).argmax())
    pivots = np.random.default_rng(0).choice(members, _PIVOTS)
    hops = csgraph.dijkstra(matrix, False, pivots, unweighted=True)[:, members] ** 2
    hops -= hops.mean(0) + hops.mean(1, keepdims=True) - hops.mean()
    pos[members] = hops.T @ np.linalg.eigh(hops @ hops.T)[1][:, :-3:-1]
    return pos
