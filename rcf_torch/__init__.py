"""Differentiable effective resistance, curvature and curvature flow on graphs."""

import importlib
from typing import Any

from rcf_torch import ricci
from rcf_torch.edge_coherence import coherence
from rcf_torch.flow import resistance_flow
from rcf_torch.graph import Plan
from rcf_torch.knn import dgsl_rcf, knn_graph
from rcf_torch.laplacian import Factor, laplacian_solve, log_spanning_trees, total_resistance
from rcf_torch.networks.convert import from_networkx, from_scipy
from rcf_torch.networks.network import Network
from rcf_torch.nn import (
    CurvatureLoss,
    FlowLoss,
    GeometricFlowLayer,
    ResistanceFlow,
    flow_layers,
    insert_flow_layer,
    remove_flow_layers,
)
from rcf_torch.resistance import (
    Curvature,
    curvature_loss,
    effective_resistance,
    resistance_curvature,
)
from rcf_torch.retrieval import Gallery, smooth_embeddings
from rcf_torch.ricci import dgsl_ocf, lly_curvature, ollivier_curvature, ricci_flow

__all__ = [
    "Curvature",
    "CurvatureLoss",
    "Factor",
    "FlowLoss",
    "Gallery",
    "GeometricFlowLayer",
    "Network",
    "Plan",
    "ResistanceFlow",
    "coherence",
    "curvature_loss",
    "dgsl_ocf",
    "dgsl_rcf",
    "effective_resistance",
    "flow_layers",
    "from_networkx",
    "from_scipy",
    "insert_flow_layer",
    "knn_graph",
    "laplacian_solve",
    "lly_curvature",
    "log_spanning_trees",
    "ollivier_curvature",
    "remove_flow_layers",
    "resistance_curvature",
    "resistance_flow",
    "ricci",
    "ricci_flow",
    "smooth_embeddings",
    "total_resistance",
]


def __getattr__(name: str) -> Any:
    """The parts that need an extra are imported when they are first used."""
    if name in ("gsl", "manifold", "plots", "transforms"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "read_graph":
        return importlib.import_module(f"{__name__}.files.graphs").read_graph
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
