"""Modules: the flow layer, the flow on a given graph, and the losses."""

from rcf_torch.nn.flow_loss import FlowLoss
from rcf_torch.nn.insert import flow_layers, insert_flow_layer, remove_flow_layers
from rcf_torch.nn.layer import GeometricFlowLayer
from rcf_torch.nn.modules import CurvatureLoss, ResistanceFlow

__all__ = [
    "CurvatureLoss",
    "FlowLoss",
    "GeometricFlowLayer",
    "ResistanceFlow",
    "flow_layers",
    "insert_flow_layer",
    "remove_flow_layers",
]
