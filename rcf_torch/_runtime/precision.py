"""The floating-point type that work is done in."""

import contextlib

import torch
from torch import Tensor

# Beyond these, a share w/d or a gradient 1/R² leaves the range of float32.
_FLOAT32_EXTREME = 1e18
FLOAT32_SPAN = 1e31
# An edge's curvature is off by the rounding of its weight, which here reaches 2e-4 of the lightest.
FLOAT32_SPAN_FOR_CURVATURE = 1e3


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def near_float64(tensor: Tensor) -> Tensor:
    """`tensor`, on a device that has float64. Apple's GPUs do not, and leave it to the CPU."""
    return tensor.cpu() if tensor.is_mps else tensor


def in_float64(tensor: Tensor) -> Tensor:
    return near_float64(tensor).double()


def fits_float32(smallest: float, largest: float, span: float) -> bool:
    """Whether float32 can work with positive weights between these, which may be `span` apart."""
    return smallest >= 1 / _FLOAT32_EXTREME and largest < min(_FLOAT32_EXTREME, smallest * span)


def for_exact_products(tensor: Tensor) -> Tensor:
    """`tensor`, in float64 if the user has let float32 products drop to TF32 or bfloat16."""
    library = torch.backends.cuda if tensor.is_cuda else torch.backends.mkldnn
    reduced = tensor.device.type != "mps" and library.matmul.fp32_precision in ("tf32", "bf16")
    return tensor.double() if reduced else tensor


def without_autocast(tensor: Tensor) -> contextlib.AbstractContextManager[object]:
    device = tensor.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return contextlib.nullcontext()
    return torch.autocast(device, enabled=False)


def rounding_tolerance(dtype: torch.dtype) -> float:
    """How far, relatively, two directions of one edge may differ: half of the type's digits."""
    return float(torch.finfo(dtype).eps ** 0.5)
