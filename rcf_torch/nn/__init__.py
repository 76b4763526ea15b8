"""Modules: the flow layer, the flow on a given graph, and the curvature loss."""

from rcf_torch.nn.insert import flow_layers, insert_flow_layer, remove_flow_layers
from rcf_torch.nn.layer import GeometricFlowLayer
from rcf_torch.nn.modules import CurvatureLoss, ResistanceFlow

__all__ = [
    "CurvatureLoss",
    "GeometricFlowLayer",
    "ResistanceFlow",
    "flow_layers",
    "insert_flow_layer",
    "remove_flow_layers",
]
