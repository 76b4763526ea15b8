"""Every private name of torch that rcf_torch uses. None of these has a public equivalent."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch._C._dynamo import eval_frame

Function = TypeVar("Function", bound=Callable[..., Any])
Hook = Callable[..., Any]

# Whether vmap, grad or another torch.func transform is running. Only twins run under them.
in_transform = torch._C._are_functorch_transforms_active

# The number of active dispatch modes, such as those of make_fx and opcheck.
dispatch_modes = torch._C._len_torch_dispatch_stack

# Whether a gradient comes from torch.autograd.grad(..., is_grads_batched=True).
is_batched_gradient = torch._C._functorch.is_legacy_batchedtensor

FakeTensor = torch._subclasses.FakeTensor

# The number that the next autograd node of this thread will get. They rise in order of creation.
next_node_number = torch.autograd._get_sequence_nr

# Whether forward-mode differentiation is on, which it is not inside an autograd.Function.
is_forward_mode_enabled = torch._C._is_fwd_grad_enabled

# As torch.compiler.disable, whose import of the compiler would add seconds to that of rcf_torch.
never_compiled = torch._disable_dynamo


def is_mapped(tensor: Tensor) -> bool:
    """Whether a tensor differs between the calls of a vmap."""
    functorch = torch._C._functorch
    while functorch.is_gradtrackingtensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    return functorch.is_batchedtensor(tensor)


def running_node_number() -> int:
    """The number of the autograd node that the backward pass is running."""
    return torch._C._current_autograd_node()._sequence_nr()


def saved_attributes(node: torch.autograd.graph.Node) -> list[str]:
    """The attributes in which a built-in autograd node holds what it saved for backward."""
    return [name for name in dir(node) if name.startswith("_saved_")]


def constant_when_compiled(function: Function) -> Function:
    """torch.compile calls the function for real, and keeps its answer.

    This mark is all that torch.compiler.assume_constant_result sets, after an import of seconds.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def not_compiled_alone(function: Function) -> Function:
    """torch.compile still traces through it, but beside a graph break it is run as Python."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def is_compiled_wrapper(module: nn.Module) -> bool:
    """Whether this is what torch.compile returns for a module."""
    return "_orig_mod" in module._modules


def forward_hooks(module: nn.Module) -> dict[int, Hook]:
    """The module's own table, from which a hook can be deleted when its handle is lost."""
    return module._forward_hooks


def forward_pre_hooks(module: nn.Module) -> dict[int, Hook]:
    """The same for the hooks that run before forward."""
    return module._forward_pre_hooks


class ReplicatedModule(nn.Module):
    """A module with state that the shallow copies made by DataParallel must not share."""

    def _detach_replica(self) -> None:
        """Called on each new replica, to give it state of its own."""
        raise NotImplementedError

    def _replicate_for_data_parallel(self) -> Self:
        replica = super()._replicate_for_data_parallel()
        replica._detach_replica()
        return replica
