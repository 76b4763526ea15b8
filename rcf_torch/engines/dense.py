"""The dense engine: all resistances in a batch of weight matrices (..., n, n)."""

import math

import torch
from torch import Tensor

from rcf_torch.engines import blocked, native, precision
from rcf_torch.engines.operator import define, empty_like, operator

# The kernels index one matrix with 32 bits; the twin takes minutes beyond its limit.
MOST_NODES = {True: 40_000, False: 12_000}


def check_size(n: int, is_native: bool) -> None:
    if n > MOST_NODES[is_native]:
        engine = "dense engine" if is_native else "PyTorch fallback"
        raise ValueError(f"the {engine} holds at most {MOST_NODES[is_native]:,} nodes, not {n:,}")


def extent(matrices: Tensor) -> tuple[int, int]:
    """The number of graphs, and of nodes in each."""
    *batch, _, n = matrices.shape
    return math.prod(batch), n


def fits_one_team(weight: Tensor, n: int, graphs: int = 1) -> bool:
    """Whether a whole graph is best left to one kernel call, which on a GPU is one thread block."""
    return not weight.is_cuda or n <= 512 or (graphs >= 32 and n <= 1024)


def symmetric_part(matrix: Tensor) -> Tensor:
    return matrix / 2 + matrix.mT / 2


def _connected(component: Tensor) -> Tensor:
    return component[..., :, None] == component[..., None, :]


def _sweeps(is_native: bool) -> blocked.Sweeps:
    return blocked.NativeSweeps if is_native else blocked.TorchSweeps


def last_plane(planes: list[Tensor], is_native: bool) -> tuple[Tensor, Tensor]:
    """By the blocked path: the resistances of [weight], or their tangent for [weight, tangent]."""
    stacked = precision.for_exact_products(symmetric_part(torch.stack(planes)))
    result, component = blocked.resistance(stacked, _sweeps(is_native))
    return result[-1].to(planes[0].dtype), component


def _forward(weight: Tensor, is_native: bool) -> tuple[Tensor, Tensor]:
    graphs, n = extent(weight)
    if n == 0 or (is_native and fits_one_team(weight, n, graphs)):
        resistance, component = _fake(weight, is_native)
        native.launch("resistance", graphs, n, weight.contiguous(), resistance, component, n)
        return resistance, component
    resistance, component = last_plane([weight], is_native)
    resistance = resistance.masked_fill(~_connected(component), torch.inf)
    return resistance, component.to(weight.dtype).contiguous()


def _fake(weight: Tensor, is_native: bool) -> tuple[Tensor, Tensor]:
    return empty_like(weight), weight.new_empty(weight.shape[:-1])


def _backward(weight: Tensor, component: Tensor, incoming: Tensor, is_native: bool) -> Tensor:
    # R is the gradient of log(spanning-tree sum), so its Jacobian is symmetric, and the
    # vector-Jacobian product is the derivative along the incoming gradient.
    graphs, n = extent(weight)
    if n == 0 or (is_native and fits_one_team(weight, n, graphs)):
        gradient = empty_like(weight)
        inputs = weight.contiguous(), component.contiguous(), incoming.contiguous()
        native.launch("resistance_backward", graphs, n, *inputs, gradient, n)
        return gradient
    apart = ~_connected(component)
    return last_plane([weight, incoming.masked_fill(apart, 0)], is_native)[0].masked_fill(apart, 0)


def twin(weight: Tensor, is_native: bool) -> tuple[Tensor, Tensor]:
    if weight.shape[-1] == 0:
        return weight.clone(), weight.sum(-1)
    planes = symmetric_part(weight)[None]
    # Masking first keeps the meaningless entries between components out of the gradient.
    component = blocked.components(planes.detach(), blocked.TorchSweeps)
    apart = ~_connected(component)
    resistance, _ = blocked.resistance(planes.masked_fill(apart, 0), blocked.TorchSweeps)
    return resistance[0].masked_fill(apart, torch.inf), component.to(weight.dtype)


# (weight, is_native) -> all resistances, and for each node the last node of its component.
resistance = operator(
    "dense_resistance", forward=_forward, fake=_fake, backward=_backward, twin=twin
)


def _components(weight: Tensor, is_native: bool) -> Tensor:
    n = weight.shape[-1]
    if n == 0 or (is_native and fits_one_team(weight, n)):
        return _forward(weight, is_native)[1].long()
    return blocked.components(weight[None], _sweeps(is_native)).contiguous()


_components_op = define(
    "dense_components", _components, lambda w, _: w.new_empty(w.shape[:-1], dtype=torch.int64)
)


def components(weight: Tensor, is_native: bool) -> Tensor:
    """For each node, the last node of its component."""
    run = _components if native.in_transform() else _components_op
    return run(weight.detach(), is_native)
