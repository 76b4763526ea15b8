"""Gaussian weights from squared distances. The twin of csrc/dense/neighbours.h."""

import torch
from torch import Tensor

_LARGEST_EXPONENT = 30  # Keeps a chosen edge from vanishing, however far an outlier lies.
_LEAST_BANDWIDTH = 1e-12  # Relative to the mean squared norm. Duplicates would make σ zero.


def sharpness(mean_distance: Tensor, mean_norm: Tensor) -> Tensor:
    """1/σ, from a row's mean squared distance to its neighbours and the data's variance."""
    least = _LEAST_BANDWIDTH * mean_norm.detach() + torch.finfo(mean_norm.dtype).tiny
    # Not rsqrt, whose gradient overflows on the way.
    return torch.exp(torch.where(mean_distance > least, mean_distance, least).log() / -2)


def gaussian(exponent: Tensor) -> Tensor:
    return torch.exp(-exponent.clamp(max=_LARGEST_EXPONENT))


def dense_knn(gram: Tensor, k: int) -> Tensor:
    """The weights (n, n) of a mini-batch. A row chooses all that are no farther than its k-th."""
    norm = gram.diagonal()
    norms = norm[:, None] + norm
    distance = norms - (gram + gram.mT)
    # Below this, the Gram matrix holds only rounding.
    distance = distance.masked_fill(distance <= 8 * torch.finfo(gram.dtype).eps * norms, 0)
    own = torch.eye(len(gram), dtype=torch.bool, device=gram.device)
    to_others = distance.detach().masked_fill(own, torch.inf)
    chosen = to_others <= to_others.topk(k, largest=False).values[:, -1:]
    sharp = sharpness((distance * chosen).sum(-1) / chosen.sum(-1), norm.mean())
    weight = gaussian(distance * sharp[:, None] * sharp)
    return (weight + weight.mT) / 2 * (chosen | chosen.mT)
