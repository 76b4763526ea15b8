"""Every private name of torch that rcf_torch uses. None of these has a public equivalent."""

import torch
from torch import Tensor

# Whether vmap, grad or another torch.func transform is running. Only twins run under them.
in_transform = torch._C._are_functorch_transforms_active

# The number of active dispatch modes, such as those of make_fx and opcheck.
dispatch_modes = torch._C._len_torch_dispatch_stack

# Whether a gradient comes from torch.autograd.grad(..., is_grads_batched=True).
is_batched_gradient = torch._C._functorch.is_legacy_batchedtensor

FakeTensor = torch._subclasses.FakeTensor


def is_mapped(tensor: Tensor) -> bool:
    """Whether a tensor differs between the calls of a vmap."""
    functorch = torch._C._functorch
    while functorch.is_gradtrackingtensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    return functorch.is_batchedtensor(tensor)
