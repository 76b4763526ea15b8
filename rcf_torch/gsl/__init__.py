"""Graph structure learning: SLAPS (Fatemi, El Asri and Kazemi, 2021) with the flow."""

from rcf_torch.extras import require

require(
    "gsl",
    "matplotlib",
    "omegaconf",
    "pandas",
    "sklearn",
    "tensorboard",
    "torch_geometric",
    "webencodings",
)

from rcf_torch.gsl.adjacency import Adjacency, Pattern  # noqa: E402
from rcf_torch.gsl.gcn import GCN  # noqa: E402
from rcf_torch.gsl.generators import (  # noqa: E402
    DiagonalGenerator,
    FullGenerator,
    MLPGenerator,
    NeighbourGenerator,
)
from rcf_torch.gsl.slaps import SLAPS, Denoiser, LearnedGraph  # noqa: E402

__all__ = [
    "GCN",
    "SLAPS",
    "Adjacency",
    "Denoiser",
    "DiagonalGenerator",
    "FullGenerator",
    "LearnedGraph",
    "MLPGenerator",
    "NeighbourGenerator",
    "Pattern",
]
