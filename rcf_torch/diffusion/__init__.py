"""The one graph and the one diffusion behind search, label spreading and clustering."""

from rcf_torch.diffusion.graph import MOST_ALPHA, Diffusion, check_alpha
from rcf_torch.diffusion.nodes import NodeMetric, Nodes, unit

__all__ = ["MOST_ALPHA", "Diffusion", "NodeMetric", "Nodes", "check_alpha", "unit"]
