"""Transforms for PyTorch Geometric, on a Data or a Batch of undirected graphs."""

from rcf_torch._runtime.extras import require

require("pyg", "torch_geometric")

from rcf_torch.transforms.features import AddResistanceCurvature, AddRicciCurvature
from rcf_torch.transforms.rewiring import DGSLGraph, SparsifyByResistance
from rcf_torch.transforms.weights import ReweightByResistanceFlow, ReweightByRicciFlow

__all__ = [
    "AddResistanceCurvature",
    "AddRicciCurvature",
    "DGSLGraph",
    "ReweightByResistanceFlow",
    "ReweightByRicciFlow",
    "SparsifyByResistance",
]
