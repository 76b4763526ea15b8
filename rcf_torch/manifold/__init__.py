"""Manifold learning on the flowed graph, as scikit-learn estimators."""

from rcf_torch._runtime.extras import require

require("manifold", "sklearn")

from rcf_torch.manifold.clustering import FlowClustering
from rcf_torch.manifold.estimators import CurvatureFlowEmbedding, CurvatureFlowGraph
from rcf_torch.manifold.label_spreading import FlowLabelSpreading

__all__ = ["CurvatureFlowEmbedding", "CurvatureFlowGraph", "FlowClustering", "FlowLabelSpreading"]
