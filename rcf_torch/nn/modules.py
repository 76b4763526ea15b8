"""The flow and the curvature loss as modules."""

from torch import Tensor, nn

from rcf_torch._runtime.native import Backend
from rcf_torch.engines.base import FlowOptions
from rcf_torch.engines.dense import mixing
from rcf_torch.flow import flow_options, resistance_flow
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
        n_iter: int = 1,
        eta: float = 0.2,
        rule: Rule = "stable",
        center: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        flow_options(n_iter, eta, rule, center)
        self.n_iter, self.eta, self.center = n_iter, eta, center
        self.rule: Rule = rule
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
            num_nodes=num_nodes,
            backend=self.backend,
        )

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
        n_iter: int = 1,
        eta: float = 0.2,
        target: float | None = None,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        checks.count("k", k, least=1)
        if target is not None:
            checks.finite("target", target)
        _, self.n_iter, self.eta, _ = flow_options(n_iter, eta)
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
        options = FlowOptions("stable", self.n_iter, self.eta)
        _, graph = mixing.mix(embeddings, self.k, 0.0, options, self.backend)
        # A non-finite batch can have no edges at all, and must not pass for a sound one.
        return batch_graph_loss(graph, self.target, self.backend) + (embeddings.detach() * 0).sum()

    def extra_repr(self) -> str:
        return f"k={self.k}, n_iter={self.n_iter}, eta={self.eta}, target={self.target}"
