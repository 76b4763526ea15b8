"""Launching the sparse kernels, once it is known that they fit in memory."""

import torch
from torch import Tensor

from rcf_torch._runtime import blas, memory, native, progress
from rcf_torch._runtime.operator import empty_like
from rcf_torch.engines.sparse import planning

_ARRAYS_OF_EDGES = 4  # the result, and what a flow step makes of it
_BYTES_PER_THREAD = 1 << 26  # its stack, its heap and BLAS's buffers


def share_count(plan: Tensor) -> int:
    return native.cpu.plan_sizes(plan)[0]


def launch(kernel: str, plan: Tensor, first: Tensor, *rest: object, planes: int = 0) -> None:
    """Run a kernel on contiguous tensors. It holds `planes` numbers for each entry of a front."""
    shares, largest_front = native.cpu.plan_sizes(plan)
    threads, size = torch.get_num_threads(), planes * first.element_size()
    with blas.lent_to(native.cpu, largest_front):  # Loading it takes memory too, so it comes first.
        if 4 * size * shares > memory.ALWAYS_FITS:
            matrices = native.cpu.plan_footprint(plan, threads, kernel != "sparse_factorise")
            numbers = shares + matrices + _ARRAYS_OF_EDGES * len(first)
            planning.check_memory(size * numbers + threads * _BYTES_PER_THREAD)
        native.typed(kernel, first)(plan, first, *rest, threads, progress.report)


def planes_for(*inputs: Tensor) -> int:
    """A backward pass needs twice the memory, and should not be refused after the forward pass."""
    return 2 if any(x.requires_grad for x in inputs) else 1


def resistance(weight: Tensor, tangent: Tensor | None, plan: Tensor) -> Tensor:
    """The resistances, or with a tangent their derivative along it."""
    result = empty_like(weight)
    result[-1] = 0
    planes = planes_for(weight) if tangent is None else 2
    tangent = None if tangent is None else tangent.contiguous()
    launch("sparse_resistance", plan, weight.contiguous(), tangent, result, planes=planes)
    return result


def green(
    weight: Tensor, ground: Tensor, tangents: tuple[Tensor, Tensor] | None, plan: Tensor
) -> tuple[Tensor, Tensor]:
    """Green's function on the edges and on the diagonal, or their derivatives.

    The tangents are those of the weights, and of the whole diagonal of ``L + diag(ground)``.
    """
    on_edges, diagonal = empty_like(weight), empty_like(ground)
    planes = planes_for(weight, ground) if tangents is None else 2
    directions = (None, None) if tangents is None else (t.contiguous() for t in tangents)
    inputs = weight.contiguous(), ground.contiguous(), *directions
    launch("sparse_green", plan, *inputs, on_edges, diagonal, planes=planes)
    on_edges[-1] = diagonal[0]  # The entry for self-loops joins node 0 to itself.
    return on_edges, diagonal
