"""The geometric flow layer."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from rcf_torch import ranks
from rcf_torch.engines import dense_loss, mixing, native
from rcf_torch.engines.native import Backend
from rcf_torch.graph import checks
from rcf_torch.resistance import flow_options


class GeometricFlowLayer(nn.Module):
    """Mix each sample of a mini-batch with its neighbours in the batch's DGSL-RCF graph.

    ``y_j = (x_j + λ Σ_l w_jl x_l) / (1 + λ Σ_l w_jl)`` (Eq. 13 of the RCF paper), where ``w`` is
    `dgsl_rcf` of the flattened samples, except that samples tied with the k-th are all chosen.

    Args:
        k: Neighbours per sample; fewer in a small batch.
        n_iter: Flow steps. 0 is the paper's "+Static".
        eta: The size of a flow step.
        lam: λ, the strength of the mixing.
        mix_in_eval: By default the layer is the identity in ``eval()``, like dropout. Mixing at
            test time makes a sample's output depend on its batch, which leaks labels whenever
            the test set is sorted by class.
        across_ranks: In training under ``torch.distributed``, build one graph over the samples of
            all ranks, which must have equally many, and pass the gradients back to them.
        backend: As in `effective_resistance`.

    Takes ``(n, ...)`` and returns the same shape, type and memory layout, computing in at least
    float32. Gradients pass through the mixing, the flow and the weights. It has no parameters,
    never waits on the GPU, and passes non-finite input on as non-finite output.

    >>> GeometricFlowLayer(k=5)(torch.randn(16, 8, 4, 4)).shape
    torch.Size([16, 8, 4, 4])
    """

    def __init__(
        self,
        k: int = 20,
        n_iter: int = 3,
        eta: float = 0.8,
        lam: float = 0.1,
        mix_in_eval: bool = False,
        *,
        across_ranks: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        checks.count("k", k, least=1)
        checks.finite("lam", lam, least=0)
        self.n_iter, self.eta, *_ = flow_options(n_iter, eta)
        self.k, self.lam, self.mix_in_eval = int(k), float(lam), mix_in_eval
        self.across_ranks = across_ranks
        self.backend: Backend = backend
        self.graph: Tensor | None = None  # The weights (n, n) that the last call mixed with.

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training or self.mix_in_eval):
            self._remember(None)
            return x
        if x.dim() < 2 or not x.is_floating_point():
            raise ValueError(
                f"the flow layer takes floating (n, ...) input, not {x.dtype} {tuple(x.shape)}"
            )
        mixed, graph = self._mix(x)
        self._remember(graph)
        return mixed

    def _mix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Distances do not depend on the order of the features, so they stay in memory order.
        channels_last = x.dim() > 2 and x.stride(1) == 1 and not x.is_contiguous()
        ordered = x.movedim(1, -1) if channels_last else x
        rows = x if x.dim() == 2 else ordered.reshape(x.shape[0], math.prod(x.shape[1:]))
        shared = self.across_ranks and self.training
        rows = ranks.gather(rows) if shared else rows
        mixed, graph = mixing.mix(rows, self.k, self.n_iter, self.eta, self.lam, self.backend)
        mixed = ranks.own_part(mixed) if shared else mixed
        mixed = (mixed if x.dim() == 2 else mixed.view(ordered.shape)).to(x.dtype)
        mixed = mixed.movedim(-1, 1) if channels_last else mixed
        if not (ordered.is_contiguous() or native.in_transform()):
            mixed = torch.empty_like(x).copy_(mixed)
        return mixed, graph

    def _remember(self, graph: Tensor | None) -> None:
        if not (native.in_transform() or torch.compiler.is_exporting()):
            self.graph = graph

    def curvature_loss(self, target: float | None = None) -> Tensor:
        """`curvature_loss` of the graph that the last forward pass built, with its gradients."""
        if self.graph is None:
            raise RuntimeError("the flow layer has no graph: run a forward pass in train() first")
        return batch_graph_loss(self.graph, target, self.backend)

    def __getstate__(self) -> dict[str, Any]:
        # The graph is part of an autograd history, which cannot be copied or pickled.
        return {**super().__getstate__(), "graph": None}

    def extra_repr(self) -> str:
        return (
            f"k={self.k}, n_iter={self.n_iter}, eta={self.eta}, lam={self.lam}, "
            f"mix_in_eval={self.mix_in_eval}"
        )


def batch_graph_loss(graph: Tensor, target: float | None, backend: Backend) -> Tensor:
    """The curvature loss of a graph that `mixing.mix` built, which needs no checks."""
    return dense_loss.loss(graph, target, native.is_chosen(backend, graph))
