"""Turning a forward kernel, a backward kernel and their twin into one differentiable operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from rcf_torch.engines import native


def define(name: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Callable[..., Any]:
    """Register `kernel` as torch.ops.rcf_torch.<name>; `fake` gives its outputs' shapes.

    The dispatcher costs more than a small graph's arithmetic, so eager calls go around it.
    """
    qualified = f"rcf_torch::{name}"
    torch.library.define(qualified, torch.library.infer_schema(kernel, mutates_args=()))
    torch.library.impl(qualified, "default", kernel)
    torch.library.register_fake(qualified, fake)
    registered = getattr(torch.ops.rcf_torch, name).default

    def call(x: Tensor, *rest: Any) -> Any:
        return (kernel if _is_eager(x) and not native.in_transform() else registered)(x, *rest)

    return call


def operator(
    name: str,
    *,
    forward: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Tensor],
    twin: Callable[..., Any],
    results: int = 1,
    saved_from: int = 1,
) -> Callable[..., Any]:
    """Make `forward(x, *options)` differentiable in `x`.

    The first `results` outputs carry gradients, which `backward(x, *outputs[saved_from:],
    *gradients, *options)` turns into that of `x`. Unused results have None for a gradient.
    `twin(x, *options)` gives the same results in plain PyTorch, for higher derivatives.
    """
    forward_op = define(name, forward, fake)
    backward_op = define(f"{name}_backward", backward, lambda x, *_: empty_like(x))

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = _as_tuple(output)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*outputs[results:])
        ctx.save_for_backward(inputs[0], *outputs[saved_from:])
        ctx.options = inputs[1:]

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        x, *saved = ctx.saved_tensors
        gradients, unused = gradients[:results], (None,) * len(ctx.options)
        used = [i for i, gradient in enumerate(gradients) if gradient is not None]
        if not used:
            return None, *unused
        is_batched = torch._C._functorch.is_legacy_batchedtensor(gradients[used[0]])
        if not (torch.is_grad_enabled() or native.in_transform() or is_batched):
            return backward_op(x, *saved, *gradients, *ctx.options), *unused
        with torch.enable_grad():
            outputs = _as_tuple(twin(x, *ctx.options))
        (gradient,) = torch.autograd.grad(
            [outputs[i] for i in used],
            x,
            [gradients[i] for i in used],
            create_graph=torch.is_grad_enabled(),
            materialize_grads=True,
        )
        return gradient, *unused

    torch.library.register_autograd(f"rcf_torch::{name}", differentiate, setup_context=save)

    # Only for eager calls: under export an autograd.Function loses its gradient.
    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = forward(*inputs)
            save(ctx, inputs, output)
            return output

        @staticmethod
        def backward(ctx: Any, *gradients: Any) -> Any:
            return differentiate(ctx, *gradients)

    def call(x: Tensor, *options: Any) -> Any:
        if native.in_transform():
            return twin(x, *options)
        if not _is_eager(x):
            return forward_op(x, *options)
        # Forward-mode derivatives must meet the Function, which refuses them, and not get lost.
        if (x.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
            return Eager.apply(x, *options)
        return forward(x, *options)

    return call


def _is_eager(x: Tensor) -> bool:
    return not is_traced() and type(x) in (Tensor, torch.nn.Parameter) and not x.is_meta


def empty_like(x: Tensor) -> Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def needs_tape(x: Tensor) -> bool:
    """Whether a backward pass may follow. A traced program can be run with gradients later."""
    return is_traced() or native.in_transform() or (x.requires_grad and torch.is_grad_enabled())


def is_traced() -> bool:
    return (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def _as_tuple(output: Any) -> tuple[Tensor, ...]:
    return (output,) if isinstance(output, Tensor) else tuple(output)
