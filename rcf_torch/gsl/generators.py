"""SLAPS's generators, which turn node features into a graph."""

import torch
from torch import Tensor, nn

from rcf_torch._runtime import native, precision
from rcf_torch.engines.points import knn_edges
from rcf_torch.engines.points.distances import on_sphere, squared_distances
from rcf_torch.graph import checks
from rcf_torch.gsl.adjacency import Adjacency, Pattern


class NeighbourGenerator(nn.Module):
    """The graph of each row's ``k`` largest cosines after ``embedding``.

    Negative cosines become 0, and the result is averaged with its transpose. Gradients flow through
    the kept values. Memory grows as ``n (k + d)``. With ``search=False`` a call keeps the
    neighbours that the last one chose, and only weighs them again.

    >>> NeighbourGenerator(k=1)(torch.tensor([[1.0, 0], [3, 4], [0, 1]])).edges()
    (tensor([[0, 1],
            [1, 2]]), tensor([0.3000, 0.8000]))
    """

    def __init__(self, k: int, embedding: nn.Module | None = None) -> None:
        super().__init__()
        checks.count("k", k, least=1)
        self.k, self.embedding = k, nn.Identity() if embedding is None else embedding
        self._neighbours: tuple[Pattern, Tensor] | None = None

    def forward(self, x: Tensor, search: bool = True) -> Adjacency:
        checks.points("x", x)
        points = on_sphere(precision.at_least_float32(self.embedding(x)))
        if search or self._neighbours is None:
            graph = knn_edges.find(points, self.k)
            pattern = Pattern.of(graph.ends, graph.edge_index, graph.edge_of, len(x))
            self._neighbours = pattern, graph.votes.mean(0)
        pattern, share = self._neighbours
        distance = squared_distances(points, pattern.edges, native.cpu is not None)
        return Adjacency(pattern, share * (1 - distance / 2).relu())


class _Scaling(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(features))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale


class DiagonalGenerator(NeighbourGenerator):
    """MLP-D: two scalings of each feature, which start at 1, with an activation between them."""

    def __init__(self, features: int, k: int, activation: type[nn.Module] = nn.Tanh) -> None:
        super().__init__(k, nn.Sequential(_Scaling(features), activation(), _Scaling(features)))


class MLPGenerator(NeighbourGenerator):
    """MLP: two square layers, which start as the identity, with an activation between them."""

    def __init__(self, features: int, k: int, activation: type[nn.Module] = nn.Tanh) -> None:
        first, second = (nn.Linear(features, features) for _ in range(2))
        for layer in first, second:
            nn.init.eye_(layer.weight)
            nn.init.zeros_(layer.bias)
        super().__init__(k, nn.Sequential(first, activation(), second))


class FullGenerator(nn.Module):
    """FP: a free ``(n, n)`` matrix through ELU + 1, which starts as the kNN graph of ``x``."""

    MOST_NODES = 12_000
    _ABSENT = -6.0  # A weight of 0.002, which a gradient can still move.

    def __init__(self, x: Tensor, k: int) -> None:
        super().__init__()
        if len(x) > self.MOST_NODES:
            raise ValueError(f"FP is dense, and holds {self.MOST_NODES:,} nodes, not {len(x):,}")
        source, target = knn_edges.find(on_sphere(x), k).edge_index
        free = x.new_full((len(x), len(x)), self._ABSENT)
        free[source, target] = 0
        self.free = nn.Parameter(free)

    def forward(self, x: Tensor, search: bool = True) -> Adjacency:
        weight = nn.functional.elu(self.free) + 1
        return Adjacency(None, ((weight + weight.T) / 2).fill_diagonal_(0))
