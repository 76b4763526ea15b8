"""The flow and the curvature loss as modules."""

from typing import Any

from torch import Tensor, nn

from rcf_torch._runtime.native import Backend
from rcf_torch.edge_coherence import LEAK, SKETCH_SIZE, CoherenceMethod
from rcf_torch.engines.dense import mixing
from rcf_torch.flow import FlowSettings, resistance_flow
from rcf_torch.flow_rules import Rule
from rcf_torch.graph import Plan, checks
from rcf_torch.nn.layer import batch_graph_loss


class ResistanceFlow(nn.Module):
    """`resistance_flow` with stored options, to refine a graph inside a model.

    >>> import torch
    >>> ResistanceFlow(n_iter=2)(torch.tensor([[0, 1], [1, 2]]), torch.ones(2))
    tensor([1., 1.])
    """

    def __init__(
        self,
        n_iter: int | None = None,
        eta: float | None = None,
        rule: Rule = "stable",
        center: bool = True,
        backend: Backend = "auto",
        *,
        leak: float = LEAK,
        method: CoherenceMethod = "exact",
        sketch_size: int = SKETCH_SIZE,
        seed: int = 0,
    ) -> None:
        super().__init__()
        flow = FlowSettings.checked(rule, n_iter, eta, center, leak, method, sketch_size, seed)
        self.rule, self.n_iter, self.eta, self.center = (
            flow.rule,
            flow.n_iter,
            flow.eta,
            flow.center,
        )
        self.leak, self.method, self.sketch_size, self.seed = leak, flow.method, sketch_size, seed
        self.backend: Backend = backend

    def forward(
        self, graph: Tensor | Plan, edge_weight: Tensor | None = None, num_nodes: int | None = None
    ) -> Tensor:
        return resistance_flow(
            graph,
            edge_weight,
            n_iter=self.n_iter,
            eta=self.eta,
            rule=self.rule,
            center=self.center,
            leak=self.leak,
            method=self.method,
            sketch_size=self.sketch_size,
            seed=self.seed,
            num_nodes=num_nodes,
            backend=self.backend,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(FlowSettings._field_defaults | state)  # 0.2.0 stored fewer options.

    def extra_repr(self) -> str:
        return f"n_iter={self.n_iter}, eta={self.eta}, rule={self.rule!r}, center={self.center}"


class CurvatureLoss(nn.Module):
    """`curvature_loss` of a mini-batch's DGSL-RCF graph: ``L_RCF`` in Eq. 14 of the RCF paper.

    Takes embeddings ``(n, d)`` and returns a scalar in at least float32. It is called like a
    pytorch-metric-learning loss, and ignores the labels and mined tuples. The graph is built as in
    `GeometricFlowLayer`, so non-finite embeddings give a non-finite loss.

    >>> import torch
    >>> CurvatureLoss(k=5)(torch.randn(32, 16, requires_grad=True)).backward()
    """

    def __init__(
        self,
        k: int = 10,
        n_iter: int | None = None,
        eta: float | None = None,
        target: float | None = None,
        backend: Backend = "auto",
        *,
        rule: Rule = "stable",
        leak: float = LEAK,
    ) -> None:
        super().__init__()
        checks.count("k", k, least=1)
        if target is not None:
            checks.finite("target", target)
        flow = FlowSettings.checked(rule, n_iter, eta, leak=leak)
        self.rule, self.n_iter, self.eta, self.leak = flow.rule, flow.n_iter, flow.eta, flow.leak
        self.k, self.target = int(k), target
        self.backend: Backend = backend

    def forward(
        self,
        embeddings: Tensor,
        labels: Tensor | None = None,
        indices_tuple: tuple[Tensor, ...] | None = None,
        ref_emb: Tensor | None = None,
        ref_labels: Tensor | None = None,
    ) -> Tensor:
        checks.points("embeddings", embeddings)
        flow = FlowSettings(self.rule, self.n_iter, self.eta, leak=self.leak)
        options = flow.for_engines(embeddings.dtype)
        _, graph = mixing.mix(embeddings, self.k, 0.0, options, self.backend)
        # A non-finite batch can have no edges at all, and must not pass for a sound one.
        return batch_graph_loss(graph, self.target, self.backend) + (embeddings.detach() * 0).sum()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"rule": "stable", "leak": LEAK} | state)  # 0.2.0 had no others.

    def extra_repr(self) -> str:
        return f"k={self.k}, n_iter={self.n_iter}, eta={self.eta}, target={self.target}"
