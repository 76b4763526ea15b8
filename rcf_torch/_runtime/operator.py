"""Turning a forward kernel, a backward kernel and their twin into one differentiable operator."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from rcf_torch._runtime.torch_private import dispatch_modes, in_transform, is_batched_gradient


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
        return (kernel if _is_eager(x) and not in_transform() else registered)(x, *rest)

    return call


def operator(
    name: str,
    *,
    forward: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any],
    twin: Callable[..., Any],
    inputs: int = 1,
    results: int = 1,
    saved_from: int = 1,
) -> Callable[..., Any]:
    """Make `forward(*inputs, *options)` differentiable in its first `inputs` arguments.

    The first `results` outputs carry gradients. Unused ones have None for a gradient.

    `backward(*inputs, *outputs[saved_from:], *gradients, *options)` gives the input's gradient.
    With several inputs it also takes a list that says which of them need one, and gives a tuple
    with `no_gradient` for the others.

    `twin` takes what `forward` takes and gives the same results in plain PyTorch, for higher
    derivatives and for torch.func.
    """
    forward_op = define(name, forward, fake)
    backward_op = define(f"{name}_backward", backward, _fake_gradients(inputs))

    def save(ctx: Any, arguments: Sequence[Any], output: Any) -> None:
        outputs = _as_tuple(output)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*outputs[results:])
        ctx.save_for_backward(*arguments[:inputs], *outputs[saved_from:])
        ctx.options = arguments[inputs:]

    def differentiate(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        gradients, for_options = gradients[:results], (None,) * len(ctx.options)
        incoming = [gradient for gradient in gradients if gradient is not None]
        if not incoming:
            return (None,) * inputs + for_options
        saved = ctx.saved_tensors
        if torch.is_grad_enabled() or in_transform() or is_batched_gradient(incoming[0]):
            return _through_twin(twin, saved[:inputs], ctx.options, gradients) + for_options
        if inputs == 1:
            return backward_op(*saved, *gradients, *ctx.options), *for_options
        needed = list(ctx.needs_input_grad[:inputs])
        found = backward_op(*saved, *gradients, *ctx.options, needed)
        return *(g if need else None for g, need in zip(found, needed, strict=True)), *for_options

    torch.library.register_autograd(
        f"rcf_torch::{name}",
        differentiate,
        setup_context=lambda ctx, inputs, output: save(ctx, inputs, output),
    )

    # Only for eager calls: under export an autograd.Function loses its gradient.
    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            output = forward(*arguments)
            save(ctx, arguments, output)
            return output

        @staticmethod
        def backward(ctx: Any, *gradients: Any) -> Any:
            return differentiate(ctx, *gradients)

    def call(*arguments: Any) -> Any:
        if in_transform():
            return twin(*arguments)
        if not _is_eager(arguments[0]):
            return forward_op(*arguments)
        for x in arguments[:inputs]:
            # A forward-mode tangent must meet the Function, which refuses it, and not get lost.
            if (x.requires_grad and torch.is_grad_enabled()) or unpack_dual(x).tangent is not None:
                return Eager.apply(*arguments)
        return forward(*arguments)

    return call


def _fake_gradients(inputs: int) -> Callable[..., Any]:
    def several(*arguments: Any) -> tuple[Tensor, ...]:
        wanted = zip(arguments[:inputs], arguments[-1], strict=True)
        return tuple(empty_like(x) if need else no_gradient(x) for x, need in wanted)

    return several if inputs > 1 else lambda x, *_: empty_like(x)


def _through_twin(
    twin: Callable[..., Any],
    inputs: Sequence[Tensor],
    options: Sequence[Any],
    gradients: Sequence[Tensor | None],
) -> tuple[Tensor | None, ...]:
    """The gradients of the inputs, themselves differentiable."""
    with torch.enable_grad():
        # One input may be computed from another, and must not count that path as its own.
        own = [x.view_as(x) for x in inputs]
        outputs = _as_tuple(twin(*own, *options))
    used = [(y, g) for y, g in zip(outputs, gradients, strict=False) if g is not None]
    found = iter(
        torch.autograd.grad(
            [y for y, _ in used],
            [x for x in own if x.requires_grad],
            [g for _, g in used],
            create_graph=torch.is_grad_enabled(),
            materialize_grads=True,
        )
    )
    return tuple(next(found) if x.requires_grad else None for x in own)


def _is_eager(x: Tensor) -> bool:
    return not is_traced() and type(x) in (Tensor, torch.nn.Parameter) and not x.is_meta


def empty_like(x: Tensor) -> Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def no_gradient(x: Tensor) -> Tensor:
    """An operator cannot return None."""
    return x.new_empty(0)


def needs_tape(x: Tensor) -> bool:
    """Whether a backward pass may follow. A traced program can be run with gradients later."""
    return is_traced() or in_transform() or (x.requires_grad and torch.is_grad_enabled())


def is_traced() -> bool:
    return torch.compiler.is_compiling() or dispatch_modes() > 0 or torch.jit.is_tracing()


def _as_tuple(output: Any) -> tuple[Tensor, ...]:
    return (output,) if isinstance(output, Tensor) else tuple(output)
