"""The engine that gives each matrix of a batch to one call of a kernel."""

import math

from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import empty_like, operator
from rcf_torch.engines.base import Elimination, FlowOptions
from rcf_torch.engines.dense import fused_coherence, fused_curvature, fused_flow, fused_loss
from rcf_torch.engines.dense.base import DenseEngine, extent
from rcf_torch.engines.dense.blocked_engine import TWIN

_MOST_COLUMNS_WITHOUT_BLAS = 32


class KernelEngine(DenseEngine):
    kind = "kernel"

    def resistance(self, weight: Tensor) -> Tensor:
        return _resistance(weight)[0]

    def coherence(self, weight: Tensor, leak: float) -> Tensor:
        return fused_coherence.measure(weight, leak)[0]

    def components(self, weight: Tensor, resistance: Tensor | None = None) -> Tensor:
        if resistance is not None:
            return super().components(weight, resistance)
        return _resistance(weight.detach())[1].long()

    def eliminate(self, weight: Tensor, ground: Tensor) -> Elimination:
        (graphs, n), shares, component = (
            extent(weight),
            self.empty_shares(weight),
            empty_like(ground),
        )
        inputs = weight.contiguous(), ground.contiguous()
        native.launch("factorise", graphs, n, *inputs, shares, component, n)
        return Elimination(shares, shares.diagonal(0, -2, -1)[..., :n].clone(), component)

    def substitute(self, shares: Tensor, sources: Tensor, overwrite: bool = False) -> Tensor:
        sources, (n, columns) = sources.contiguous(), sources.shape[-2:]
        potentials = sources if overwrite else empty_like(sources)
        native.launch("substitute", extent(shares)[0], n, shares, sources, potentials, n, columns)
        return potentials

    def difference_products(self, x: Tensor, y: Tensor, scale: float) -> Tensor:
        *batch, n, columns = x.shape
        if columns > _MOST_COLUMNS_WITHOUT_BLAS:
            return super().difference_products(x, y, scale)
        products, inputs = x.new_empty(*batch, n, n), (x.contiguous(), y.contiguous())
        native.launch(
            "difference_products_of_all", math.prod(batch), n, *inputs, products, n, columns, scale
        )
        return products

    def green(self, weight: Tensor, ground: Tensor) -> tuple[Tensor, Tensor]:
        (graphs, n), green = extent(weight), empty_like(weight)
        native.launch("green", graphs, n, weight.contiguous(), ground.contiguous(), green, n)
        return green, green.diagonal(0, -2, -1).clone()

    def fused_curvature(self, weight: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
        return fused_curvature.measure(weight)[:3] if weight.shape[-1] else None

    def fused_loss(self, weight: Tensor, target: float | None) -> Tensor | None:
        return fused_loss.loss(weight, target)[0] if weight.shape[-1] else None

    def fused_flow(self, weight: Tensor, options: FlowOptions) -> Tensor | None:
        return fused_flow.flow(weight, options) if fused_flow.has_kernel(options) else None


KERNEL = KernelEngine()


def _outputs(weight: Tensor) -> tuple[Tensor, Tensor]:
    return empty_like(weight), weight.new_empty(weight.shape[:-1])


def _forward(weight: Tensor) -> tuple[Tensor, Tensor]:
    (graphs, n), (resistance, component) = extent(weight), _outputs(weight)
    native.launch("resistance", graphs, n, weight.contiguous(), resistance, component, n)
    return resistance, component


def _backward(weight: Tensor, component: Tensor, incoming: Tensor) -> Tensor:
    (graphs, n), gradient = extent(weight), empty_like(weight)
    inputs = weight.contiguous(), component.contiguous(), incoming.contiguous()
    native.launch("resistance_backward", graphs, n, *inputs, gradient, n)
    return gradient


# weight -> all resistances, and for each node the last node of its component.
_resistance = operator(
    "dense_resistance",
    forward=_forward,
    fake=_outputs,
    backward=_backward,
    twin=lambda weight: (TWIN.traceable_resistance(weight), TWIN.components(weight)),
)
