"""SLAPS: a learned graph that a classifier and a denoiser share."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rcf_torch.graph import Plan, checks
from rcf_torch.gsl.adjacency import Adjacency, Propagation
from rcf_torch.gsl.gcn import GCN
from rcf_torch.nn import ResistanceFlow
from rcf_torch.resistance import curvature_loss


class LearnedGraph(nn.Module):
    """A generator, then the flow: maps features to an `Adjacency` and its curvature loss.

    Args:
        generator: One of this package's, or any module with their call.
        flow: Refines the weights, with gradients flowing through it.
        with_loss: Whether training also gives the curvature loss of the result (Eq. 14); else 0.
        refresh_every: For large graphs, where a search and a factorisation take seconds: do them in
            only one training call of this many. The calls between weigh the same edges again, apply
            the flow's last factors, and have no curvature loss.
    """

    def __init__(
        self,
        generator: nn.Module,
        flow: ResistanceFlow | None = None,
        *,
        with_loss: bool = False,
        target: float | None = None,
        refresh_every: int = 1,
    ) -> None:
        super().__init__()
        checks.count("refresh_every", refresh_every, least=1)
        self.generator, self.flow, self.with_loss, self.target = generator, flow, with_loss, target
        self.refresh_every, self._age = refresh_every, 0
        self._factor: Tensor | None = None

    def forward(self, x: Tensor) -> tuple[Adjacency, Tensor]:
        refresh = not self.training or self._age % self.refresh_every == 0
        self._age = self._age + 1 if self.training else 0
        graph: Adjacency = self.generator(x, search=refresh)
        weight, loss = graph.weight, x.new_zeros(())
        if not refresh:
            weight = weight if self._factor is None else weight * self._factor
            return graph._replace(weight=weight), loss
        if self.flow is None and not self.with_loss:
            return graph, loss
        edges: Tensor | Plan | None = None if graph.pattern is None else graph.pattern.edges
        # A plan analyses the factor, which a sketch has no use for and which may not fit.
        if isinstance(edges, Tensor) and self._needs_factor():
            edges = Plan(edges, len(x))
        if self.flow is not None:
            weight = self.flow(weight) if edges is None else self.flow(edges, weight)
            if self.refresh_every > 1:
                self._factor = (weight / graph.weight).detach().nan_to_num(1)
        if self.with_loss and self.training:
            measure = partial(curvature_loss, target=self.target)
            loss = measure(weight) if edges is None else measure(edges, weight)
        return graph._replace(weight=weight), loss

    def _needs_factor(self) -> bool:
        return self.with_loss or getattr(self.flow, "method", "exact") == "exact"


class Denoiser(nn.Module):
    """The self-supervised loss: hide features, and restore them from the neighbours.

    Each entry is hidden with probability ``1 / ratio``. For sparse features, ``zeros`` is how many
    zeros are hidden for each other entry. ``binary`` takes cross-entropy for the squared error.
    """

    def __init__(
        self, network: GCN, ratio: float = 5, zeros: float | None = None, binary: bool = False
    ) -> None:
        super().__init__()
        self.network, self.ratio, self.zeros, self.binary = network, ratio, zeros, binary

    def forward(self, x: Tensor, graph: Propagation) -> Tensor:
        chance: Tensor | float = 1 / self.ratio
        if self.zeros is not None:
            present = x.count_nonzero()
            chance = chance * torch.where(x != 0, 1, self.zeros * present / (x.numel() - present))
        hidden = torch.rand_like(x).lt_(chance)
        restored = self.network(x * (1 - hidden), graph)
        if self.binary:
            error = nn.functional.binary_cross_entropy_with_logits(restored, x, reduction="none")
        else:
            error = nn.functional.mse_loss(restored, x, reduction="none")
        return (error * hidden).sum() / hidden.sum().clamp(min=1)


class Output(NamedTuple):
    logits: Tensor
    denoising_loss: Tensor
    curvature_loss: Tensor
    graph: Adjacency | None  # before normalisation


class SLAPS(nn.Module):
    """Maps features ``(n, d)`` to ``(logits, denoising_loss, curvature_loss, graph)``.

    Both losses are 0 in ``eval()``. With no denoiser and a generator that has no parameters this
    is kNN-GCN, and with no graph an MLP.

    >>> from rcf_torch.gsl import DiagonalGenerator
    >>> graph = LearnedGraph(DiagonalGenerator(8, k=5), ResistanceFlow(), with_loss=True)
    >>> model = SLAPS(GCN(8, 32, 3), graph, Denoiser(GCN(8, 512, 8)))
    >>> model(torch.randn(100, 8)).logits.shape
    torch.Size([100, 3])
    """

    def __init__(
        self, classifier: GCN, graph: LearnedGraph | None, denoiser: Denoiser | None = None
    ) -> None:
        super().__init__()
        self.classifier, self.graph, self.denoiser = classifier, graph, denoiser

    def forward(self, x: Tensor) -> Output:
        denoising = x.new_zeros(())
        if self.graph is None:
            return Output(self.classifier(x), denoising, denoising, None)
        graph, curvature = self.graph(x)
        normalised = graph.normalised()
        if self.denoiser is not None and self.training:
            denoising = self.denoiser(x, normalised)
        return Output(self.classifier(x, normalised), denoising, curvature, graph)
