"""What the dense engines share: symmetric matrices (..., n, n) as edge values."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from rcf_torch._runtime import precision
from rcf_torch.engines.base import Engine
from rcf_torch.engines.iterative.matrices import DenseMatrix, Matrix

PANEL = 4  # The kernels eliminate this many nodes at a time, and pad to it.
MOST_NODES = 40_000  # They index one matrix with 32 bits.

WITHOUT_A_FACTOR = (
    "Coherence and its flow need no factor with method='sketch' (flow_method in dgsl_rcf), nor "
    "does laplacian_solve with method='iterative'"
)


def extent(matrices: Tensor) -> tuple[int, int]:
    """The number of graphs, and of nodes in each."""
    *batch, _, n = matrices.shape
    return math.prod(batch), n


def symmetric_part(matrix: Tensor) -> Tensor:
    return matrix / 2 + matrix.mT / 2


def are_apart(component: Tensor) -> Tensor:
    return component[..., :, None] != component[..., None, :]


class DenseEngine(Engine):
    entries_per_edge = 2
    name, most_nodes = "dense engine", MOST_NODES

    def check_size(self, n: int) -> None:
        if n > self.most_nodes:
            raise ValueError(
                f"the {self.name} holds at most {self.most_nodes:,} nodes, not {n:,}. "
                + WITHOUT_A_FACTOR
            )

    def node_shape(self, weight: Tensor) -> tuple[int, ...]:
        return weight.shape[:-1]

    def from_edges(self, values: Tensor, n: int) -> Tensor:
        upper = values.view(n, n)
        return upper + upper.mT

    def without_loops(self, weight: Tensor) -> Tensor:
        return symmetric_part(weight).masked_fill(self.are_loops(weight), 0)

    def are_loops(self, values: Tensor) -> Tensor:
        return torch.eye(values.shape[-1], dtype=torch.bool, device=values.device)

    def as_multiplier(self, values: Tensor) -> Matrix:
        return DenseMatrix(values)

    def with_loops(self, weight: Tensor, original: Tensor) -> Tensor:
        return symmetric_part(weight) + torch.diag_embed(original.diagonal(0, -2, -1))

    def as_matrix(self, values: Tensor) -> Tensor:
        return values

    def from_matrix(self, matrix: Tensor) -> Tensor:
        return matrix

    def sum_at_nodes(self, values: Tensor) -> Tensor:
        return values.sum(-1)

    def max_at_nodes(self, values: Tensor) -> Tensor:
        return values.detach().amax(-1) if values.shape[-1] else values.detach().sum(-1)

    def at_ends(self, node_values: Tensor) -> tuple[Tensor, Tensor]:
        return node_values[..., :, None], node_values[..., None, :]

    def at_one_end(self, node_values: Tensor) -> Tensor:
        return node_values[..., None]

    def difference_products(self, x: Tensor, y: Tensor, scale: float) -> Tensor:
        # Differences ignore an offset, which would only drown them in the product.
        dtype = x.dtype
        x, y = (precision.for_exact_products(v - v.mean(-2, keepdim=True)) for v in (x, scale * y))
        own = (x * y).sum(-1, keepdim=True)
        ones = torch.ones_like(own)
        with precision.without_autocast(x):
            products = torch.cat([x, y, own, ones], -1) @ torch.cat([-y, -x, ones, own], -1).mT
        products.diagonal(0, -2, -1).zero_()
        return products.to(dtype)

    def dot_products(self, x: Tensor) -> Tensor:
        with precision.without_autocast(x):
            return symmetric_part(x @ x.mT)

    def components(self, weight: Tensor, resistance: Tensor | None = None) -> Tensor:
        n = weight.shape[-1]
        resistance = self.resistance(weight.detach()) if resistance is None else resistance
        reached = torch.arange(n, device=weight.device) * (resistance != torch.inf)
        return reached.amax(-1) if n else reached.sum(-1)

    def empty_shares(self, weight: Tensor) -> Tensor:
        size = (weight.shape[-1] + PANEL - 1) // PANEL * PANEL
        return weight.new_empty(*weight.shape[:-2], size, size)

    def green_sandwich(
        self, weight: Tensor, ground: Tensor, green: Tensor, on_edges: Tensor, diagonal: Tensor
    ) -> tuple[Tensor, Tensor]:
        outer = precision.for_exact_products(green)
        inner = (symmetric_part(on_edges) + torch.diag_embed(diagonal)).to(outer.dtype)
        with precision.without_autocast(green):
            sandwich = (outer @ inner @ outer).to(green.dtype)
        return sandwich, sandwich.diagonal(0, -2, -1)

    def grounded_resistance(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        extended = pad(weight, (0, 1, 0, 1))
        extended[..., -1, :-1] = extended[..., :-1, -1] = ground
        resistance = self.resistance(extended)
        return resistance[..., :-1, :-1], resistance[..., -1, :-1]
