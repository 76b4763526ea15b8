"""Manifold learning on the flowed graph, as scikit-learn estimators."""

from rcf_torch._runtime.extras import require

require("manifold", "sklearn")

from rcf_torch.manifold.estimators import CurvatureFlowEmbedding, CurvatureFlowGraph

__all__ = ["CurvatureFlowEmbedding", "CurvatureFlowGraph"]
