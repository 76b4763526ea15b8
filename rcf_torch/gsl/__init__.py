"""Graph structure learning: SLAPS (Fatemi, El Asri and Kazemi, 2021) with the flow."""

from rcf_torch._runtime.extras import require

require(
    "gsl",
    "matplotlib",
    "omegaconf",
    "pyarrow",
    "sklearn",
    "tensorboard",
    "torch_geometric",
    "webencodings",
)

from rcf_torch.gsl.adjacency import Adjacency, Pattern
from rcf_torch.gsl.gcn import GCN
from rcf_torch.gsl.generators import (
    DiagonalGenerator,
    FullGenerator,
    MLPGenerator,
    NeighbourGenerator,
)
from rcf_torch.gsl.slaps import SLAPS, Denoiser, LearnedGraph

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
