"""The one graph and the one diffusion behind search, label spreading, clustering and `FlowLoss`."""

from rcf_torch.diffusion.graph import Diffusion
from rcf_torch.diffusion.nodes import NodeMetric, Nodes

__all__ = ["Diffusion", "NodeMetric", "Nodes"]
