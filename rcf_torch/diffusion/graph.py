"""Diffusion along a graph after the coherence flow."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rcf_torch._runtime import memory, precision, progress
from rcf_torch.edge_coherence import LEAK
from rcf_torch.engines.iterative import chebyshev, sketch
from rcf_torch.flow import resistance_flow
from rcf_torch.graph import read

MOST_ALPHA = 0.9999
_POLYNOMIAL_ERROR = 3e-3
_COLUMNS_AT_ONCE = 64


def check_alpha(alpha: float) -> None:
    if not 0 < alpha <= MOST_ALPHA:
        raise ValueError(f"alpha must be above 0 and at most {MOST_ALPHA}, not {alpha}")


class Diffusion:
    """``G = (1 - α) (I - α S)⁻¹`` with ``S = D^-½ W D^-½``, for the flowed weights W.

    A walk lasts about ``1 / (1 - α)`` steps. ``n_iter=0`` leaves the weights as they are.
    """

    def __init__(
        self,
        edge_index: Tensor,
        weight: Tensor,
        n: int,
        *,
        n_iter: int,
        leak: float = LEAK,
        seed: int = 0,
    ) -> None:
        self.n, self.seed, self.edge_index = n, seed, edge_index
        self.weight = resistance_flow(
            edge_index,
            weight.float(),
            rule="coherence",
            n_iter=n_iter,
            leak=leak,
            method="auto",
            seed=seed,
            num_nodes=n,
        )
        graph = read(edge_index, self.weight, n, "auto", need="products")
        merged = graph.stored_weight()
        self.degree = graph.engine.sum_at_nodes(merged).float()
        self._matrix = graph.engine.as_multiplier(sketch.normalised(graph.engine, merged).float())

    def apply(self, columns: Tensor, alpha: float, error: float = _POLYNOMIAL_ERROR) -> Tensor:
        """``G @ columns`` in float32, to this error relative to the length of each column."""
        check_alpha(alpha)
        degree = chebyshev.degree_for(1 / alpha - 1, error)
        series = chebyshev.coefficients(lambda s: (1 - alpha) / (1 - alpha * s), degree)
        result = self.degree.new_empty(columns.shape)
        for first in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
            part = slice(first, first + _COLUMNS_AT_ONCE)
            result[:, part] = chebyshev.apply(
                series, self._matrix, columns[:, part].float().contiguous()
            )
            progress.report(part.stop / columns.shape[1])
        progress.finish_call()
        return result

    def coordinates(self, dimensions: int, alpha: float) -> Tensor:
        """Unit rows (n, at most `dimensions`) whose cosines are nearly those of the rows of G.

        They are G's rows in an orthonormal basis of ``G Ω``, for random Ω. That basis holds what G
        amplifies most, and so adds less noise than Ω itself would.
        """
        memory.check_like(self.degree, 5 * self.n * dimensions, "the diffused coordinates")
        if self.n <= dimensions:
            progress.finish_call()
            return normalize(self.apply(torch.eye(self.n, device=self.degree.device), alpha))
        amplified = self.apply(sketch.random_signs(self.degree, dimensions, self.seed), alpha)
        return normalize(self.apply(_orthonormal(amplified), alpha))


def _orthonormal(columns: Tensor) -> Tensor:
    """G's condition number is a few hundred, so the Gram matrix in float64 loses nothing."""
    wide = precision.in_float64(columns)
    values, vectors = torch.linalg.eigh(wide.mT @ wide)
    return (wide @ (vectors * values.clamp(min=1e-12 * values[-1]).rsqrt())).to(columns)
