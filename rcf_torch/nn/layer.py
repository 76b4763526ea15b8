"""The geometric flow layer."""

import math
from typing import Any

import torch
from torch import Tensor

from rcf_torch._runtime import native, precision, ranks
from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.torch_private import ReplicatedModule
from rcf_torch.edge_coherence import LEAK
from rcf_torch.engines import choice, curvature
from rcf_torch.engines.dense import mixing
from rcf_torch.flow import FlowSettings
from rcf_torch.flow_rules import Rule
from rcf_torch.graph import checks
from rcf_torch.nn.graph_log import GraphLog, is_recomputing

_STABLE_ETA = 0.8  # the RCF paper's, for its layer


class GeometricFlowLayer(ReplicatedModule):
    """Mix each sample of a mini-batch with its neighbours in the batch's DGSL-RCF graph.

    ``y_j = (x_j + λ Σ_l w_jl x_l) / (1 + λ Σ_l w_jl)`` (Eq. 13 of the RCF paper), where ``w`` is
    `dgsl_rcf` of the flattened samples, except that samples tied with the k-th are all chosen.

    Args:
        k: Neighbours per sample; fewer in a small batch.
        n_iter: Flow steps. 0 is the paper's "+Static".
        eta: The size of a flow step: by default 0.8 under the stable rule, and else the rule's own.
        lam: λ, the strength of the mixing.
        mix_in_eval: By default the layer is the identity in ``eval()``, like dropout. Mixing at
            test time makes a sample's output depend on its batch, which leaks labels whenever
            the test set is sorted by class.
        rule: As in `resistance_flow`, with ``leak``. The paper's rule waits on the GPU.
        across_ranks: In training under ``torch.distributed``, build one graph over the samples of
            all ranks, which must have equally many, and pass the gradients back to them.
        backend: As in `effective_resistance`.

    Takes ``(n, ...)`` and returns the same shape, type and memory layout, computing in at least
    float32. Gradients pass through the mixing, the flow and the weights. It has no parameters,
    never waits on the GPU, and passes non-finite input on as non-finite output.

    Padded sequences ``(n, tokens, ...)`` take a ``mask`` ``(n, tokens)`` that is true at the real
    tokens. Padding then counts as zeros in the distances, is left out of both sums, and is
    returned as it came, so neither its length nor its values change anything.

    >>> GeometricFlowLayer(k=5)(torch.randn(16, 8, 4, 4)).shape
    torch.Size([16, 8, 4, 4])
    """

    def __init__(
        self,
        k: int = 20,
        n_iter: int = 3,
        eta: float | None = None,
        lam: float = 0.1,
        mix_in_eval: bool = False,
        *,
        rule: Rule = "stable",
        leak: float = LEAK,
        across_ranks: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        checks.count("k", k, least=1)
        checks.finite("lam", lam, least=0)
        eta = _STABLE_ETA if eta is None and rule == "stable" else eta
        flow = FlowSettings.checked(rule, n_iter, eta, leak=leak)
        self.rule, self.n_iter, self.eta, self.leak = flow.rule, flow.n_iter, flow.eta, flow.leak
        self.k, self.lam, self.mix_in_eval = int(k), float(lam), mix_in_eval
        self.across_ranks = across_ranks
        self.backend: Backend = backend
        self.log = GraphLog()

    @property
    def graph(self) -> Tensor | None:
        """The weights ``(n, n)`` that the last call mixed with, or None if it did not mix."""
        graphs = self.log.last.graphs
        return graphs[-1] if graphs else None

    def forward(self, x: Tensor, mask: Tensor | None = None, *, same_pass: bool = False) -> Tensor:
        """With ``same_pass``, `curvature_loss` covers this call together with the one before."""
        if not (self.training or self.mix_in_eval):
            self.log.clear()
            return x
        if x.dim() < 2 or not x.is_floating_point():
            raise ValueError(
                f"the flow layer takes floating (n, ...) input, not {x.dtype} {tuple(x.shape)}"
            )
        mixed, graph = self._mix(x) if mask is None else self._mix_padded(x, mask)
        if not (native.in_transform() or torch.compiler.is_exporting() or is_recomputing()):
            self.log.record(graph, same_pass)
        return mixed

    def _mix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Distances do not depend on the order of the features, so they stay in memory order.
        channels_last = x.dim() > 2 and x.stride(1) == 1 and not x.is_contiguous()
        ordered = x.movedim(1, -1) if channels_last else x
        rows = x if x.dim() == 2 else ordered.reshape(x.shape[0], math.prod(x.shape[1:]))
        shared = self.across_ranks and self.training
        rows = ranks.gather(rows) if shared else rows
        options = FlowSettings(self.rule, self.n_iter, self.eta, leak=self.leak).for_engines(
            x.dtype
        )
        mixed, graph = mixing.mix(rows, self.k, self.lam, options, self.backend)
        mixed = ranks.own_part(mixed) if shared else mixed
        mixed = (mixed if x.dim() == 2 else mixed.view(ordered.shape)).to(x.dtype)
        mixed = mixed.movedim(-1, 1) if channels_last else mixed
        if not (ordered.is_contiguous() or native.in_transform()):
            mixed = torch.empty_like(x).copy_(mixed)
        return mixed, graph

    def _mix_padded(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        if mask.shape != x.shape[:2]:
            raise ValueError(
                f"the mask must be (n, tokens) = {tuple(x.shape[:2])}, not {tuple(mask.shape)}"
            )
        shared = self.across_ranks and self.training
        if shared and len(set(lengths := ranks.gather_objects(mask.shape[1]))) > 1:
            raise ValueError(f"across_ranks needs all ranks padded to one length, not to {lengths}")
        mask = mask.to(x.device, torch.bool)
        per_token = (*mask.shape, *[1] * (x.dim() - 2))
        is_real = mask.reshape(per_token)
        mixed, graph = self._mix(precision.at_least_float32(x).where(is_real, 0))
        # Mixing the mask gives the share of each token's weights that fell on real tokens.
        real = mask.to(graph.dtype)
        real = ranks.gather(real) if shared else real
        with precision.without_autocast(graph):
            share = (real + self.lam * graph @ real) / (1 + self.lam * graph.sum(1, keepdim=True))
        share = (ranks.own_part(share) if shared else share).where(mask, 1)
        return (mixed / share.reshape(per_token)).to(x.dtype).where(is_real, x), graph

    def curvature_loss(self, target: float | None = None) -> Tensor:
        """`curvature_loss` of the graph that the last forward pass built, with its gradients.

        An inserted layer that ran several times in that pass gives the sum over its graphs.

        Raises ``RuntimeError`` where part of the gradient would be missing: if the pass ran without
        gradients, as under reentrant checkpointing, or if the pass before it has had neither its
        loss taken nor a backward pass, as in a siamese network.
        """
        graphs = self.log.take_for_loss()
        first, *others = [batch_graph_loss(graph, target, self.backend) for graph in graphs]
        return sum(others, first)

    # The graphs are part of an autograd history, which copies and replicas must not share.
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "log": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"rule": "stable", "leak": LEAK, **state, "log": GraphLog()})

    def _detach_replica(self) -> None:
        self.log = GraphLog()

    def extra_repr(self) -> str:
        return (
            f"k={self.k}, n_iter={self.n_iter}, eta={self.eta}, lam={self.lam}, "
            f"mix_in_eval={self.mix_in_eval}, rule={self.rule!r}"
        )


def batch_graph_loss(graph: Tensor, target: float | None, backend: Backend) -> Tensor:
    """The curvature loss of a graph that `mixing.mix` built, which needs no checks."""
    engine = choice.for_matrices(graph, graph.shape[0], backend)
    return curvature.loss(engine, graph, None if target is None else float(target))
