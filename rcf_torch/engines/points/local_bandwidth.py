"""The local bandwidth σ of Gaussian weights. The kernel is in csrc/formulas/local_bandwidth.h."""

import torch
from torch import Tensor

_LARGEST_EXPONENT = 30  # Keeps a chosen edge from vanishing, however far an outlier lies.
_LEAST_SHARE_OF_VARIANCE = 1e-12


def inverse_bandwidth(total: Tensor, count: Tensor, variance: Tensor) -> Tensor:
    """1/σ of points whose `count` squared distances to their neighbours sum to `total`.

    σ² is the mean of those. Copies would make it zero, so it is at least a small share of the
    `variance` of all points.
    """
    mean = total / count.clamp(min=1)
    least = _LEAST_SHARE_OF_VARIANCE * variance.detach() + torch.finfo(variance.dtype).tiny
    # Not rsqrt, whose gradient overflows on the way.
    return torch.exp(torch.where(mean > least, mean, least).log() / -2)


def gaussian(exponent: Tensor) -> Tensor:
    return torch.exp(-exponent.clamp(max=_LARGEST_EXPONENT))
