"""The sparse engine: multifrontal elimination of a planned list of edges, on the CPU."""

import torch
from torch import Tensor

from rcf_torch import flow_rules
from rcf_torch._runtime import progress
from rcf_torch._runtime.operator import empty_like, is_traced, operator
from rcf_torch.engines import curvature
from rcf_torch.engines.base import Elimination, FlowOptions, Key
from rcf_torch.engines.dense.blocked_engine import TWIN
from rcf_torch.engines.sparse import fused, planning, sweeps
from rcf_torch.engines.sparse.edge_engine import EdgeEngine


class SparseEngine(EdgeEngine):
    kind = "sparse"

    def __init__(self, ends: Tensor, n: int, plan: Tensor) -> None:
        super().__init__(ends, n)
        self.plan = plan

    @property
    def key(self) -> Key:
        return self.kind, self.ends, self.plan

    def edge_resistance(self, weight: Tensor) -> Tensor:
        return _resistance(weight, self.ends, self.plan, self.n)

    def resistance(self, weight: Tensor) -> Tensor:
        first, second = self.at_ends(self.components(weight))
        apart = first != second
        return self.edge_resistance(weight.masked_fill(apart, 0)).masked_fill(apart, torch.inf)

    def coherence(self, weight: Tensor, leak: float) -> Tensor:
        return _coherence(weight, self.ends, self.plan, self.n, leak)[0]

    def empty_shares(self, weight: Tensor) -> Tensor:
        if is_traced() or type(weight) is not Tensor:
            return weight.new_empty(torch.library.get_ctx().new_dynamic_size())
        planning.check_memory(sweeps.share_count(self.plan) * weight.element_size())
        return weight.new_empty(sweeps.share_count(self.plan))

    def eliminate(self, weight: Tensor, ground: Tensor) -> Elimination:
        shares, inverse_pivots = self.empty_shares(weight), empty_like(ground)
        inputs = weight.contiguous(), ground.contiguous()
        sweeps.launch("sparse_factorise", self.plan, *inputs, shares, inverse_pivots, planes=1)
        return Elimination(shares, inverse_pivots, None)

    def substitute(self, shares: Tensor, sources: Tensor, overwrite: bool = False) -> Tensor:
        sources = sources.contiguous()
        potentials = sources if overwrite else empty_like(sources)
        sweeps.launch("sparse_substitute", self.plan, shares, sources, potentials, sources.shape[1])
        return potentials

    def green(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        result = sweeps.green(weight, ground, None, self.plan)
        progress.finish_call()
        return result

    def green_sandwich(
        self, weight: Tensor, ground: Tensor, green: Tensor, on_edges: Tensor, diagonal: Tensor
    ) -> tuple[Tensor, Tensor]:
        # It is the derivative of Z where its inverse moves along -M. Weights enter that negated.
        diagonal = diagonal.clone()
        diagonal[0] += 2 * on_edges[-1]
        return sweeps.green(weight, ground, (on_edges, -diagonal), self.plan)

    def grounded_resistance(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        n, nodes = self.n, self.ends.new_ones(self.n).cumsum(0) - 1
        pairs = torch.cat([self.ends, torch.stack([nodes, torch.full_like(nodes, n)])], 1)
        order = torch.cat([planning.order_of(self.plan, n), nodes.new_tensor([n])])
        edge_of, ends, _, plan = planning.analyse(pairs, n + 1, order)
        extended = weight.new_zeros(ends.shape[1]).index_add_(
            0, edge_of, torch.cat([weight, ground])
        )
        resistance = SparseEngine(ends, n + 1, plan).resistance(extended)[edge_of]
        return resistance[:-n], resistance[-n:]

    def fused_loss(self, weight: Tensor, target: float | None) -> Tensor:
        return _loss(weight, self.components(weight), self.ends, self.plan, target)[0]

    def fused_flow(self, weight: Tensor, options: FlowOptions) -> Tensor | None:
        if options.rule != "stable":
            return None
        graph = self.components(weight), self.ends, self.plan
        for _ in range(options.steps):
            weight = _stable_step(weight, *graph, options.eta, options.center)[0]
        return weight


def _resistance_forward(weight: Tensor, ends: Tensor, plan: Tensor, n: int) -> Tensor:
    resistance = sweeps.resistance(weight, None, plan)
    progress.finish_call()
    return resistance


def _resistance_backward(
    weight: Tensor, incoming: Tensor, ends: Tensor, plan: Tensor, n: int
) -> Tensor:
    return sweeps.resistance(weight, incoming, plan)


def _resistance_twin(weight: Tensor, ends: Tensor, plan: Tensor, n: int) -> Tensor:
    engine = SparseEngine(ends, n, plan)
    return engine.from_matrix(TWIN.traceable_resistance(engine.as_matrix(weight)))


def _coherence_twin(
    weight: Tensor, ends: Tensor, plan: Tensor, n: int, leak: float
) -> tuple[Tensor, Tensor]:
    engine = SparseEngine(ends, n, plan)
    coherence, root = TWIN.traceable_coherence(engine.as_matrix(weight), leak)
    return engine.from_matrix(coherence), root


def _stable_step_twin(
    weight: Tensor, label: Tensor, ends: Tensor, plan: Tensor, eta: float, center: bool
) -> Tensor:
    engine = SparseEngine(ends, len(label), plan)
    return flow_rules.unfused_flow(engine, weight, FlowOptions("stable", 1, eta, center))


def _loss_twin(
    weight: Tensor, label: Tensor, ends: Tensor, plan: Tensor, target: float | None
) -> Tensor:
    return curvature.unfused_loss(SparseEngine(ends, len(label), plan), weight, target)


# Entries of weight 0 between components are finite but meaningless, and must get no gradient.
_resistance = operator(
    "sparse_resistance",
    forward=_resistance_forward,
    fake=lambda weight, *_: empty_like(weight),
    backward=_resistance_backward,
    twin=_resistance_twin,
)
_coherence = operator(
    "sparse_coherence",
    forward=fused.coherence,
    fake=lambda weight, ends, plan, n, _: (empty_like(weight), weight.new_empty(n)),
    backward=fused.coherence_backward,
    twin=_coherence_twin,
    saved_from=0,
)
_stable_step = operator(
    "sparse_stable_step",
    forward=fused.stable_step,
    fake=lambda weight, *_: (empty_like(weight), empty_like(weight)),
    backward=fused.stable_step_backward,
    twin=_stable_step_twin,
    saved_from=0,
)
_loss = operator(
    "sparse_loss",
    forward=fused.loss,
    fake=lambda weight, *_: (weight.new_empty(()), empty_like(weight)),
    backward=fused.loss_backward,
    twin=_loss_twin,
)
