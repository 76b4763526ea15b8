"""Gaussian weights from squared distances.

The kernels are in csrc/dense/neighbours.h and csrc/points/local_weights.h.
"""

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import empty_like, operator

_LARGEST_EXPONENT = 30  # Keeps a chosen edge from vanishing, however far an outlier lies.
_LEAST_BANDWIDTH = 1e-12  # Relative to the mean squared norm. Duplicates would make σ zero.
_CLOSE = 1 / 32  # Below this share of the squared norm, the kernel measures a distance directly.


def sharpness(mean_distance: Tensor, mean_norm: Tensor) -> Tensor:
    """1/σ, from a row's mean squared distance to its neighbours and the data's variance."""
    least = _LEAST_BANDWIDTH * mean_norm.detach() + torch.finfo(mean_norm.dtype).tiny
    # Not rsqrt, whose gradient overflows on the way.
    return torch.exp(torch.where(mean_distance > least, mean_distance, least).log() / -2)


def most_copies(k: int) -> int:
    """How many of a point's k places its own copies may fill. All would cut it off."""
    return (k + 1) // 2


def gaussian(exponent: Tensor) -> Tensor:
    return torch.exp(-exponent.clamp(max=_LARGEST_EXPONENT))


def dense_knn(gram: Tensor, k: int, given_as: torch.dtype) -> Tensor:
    """The weights (n, n) of a mini-batch. A row chooses all that are no farther than its k-th.

    Distances that agree to the precision of `given_as` count as equal.
    """
    n, norm = len(gram), gram.diagonal()
    norms = norm[:, None] + norm
    distance = norms - (gram + gram.mT)
    # Below this, the Gram matrix holds only rounding.
    distance = distance.masked_fill(distance <= 8 * torch.finfo(gram.dtype).eps * norms, 0)
    own = torch.eye(n, dtype=torch.bool, device=gram.device)
    to_others = distance.detach().masked_fill(own, torch.inf)
    surplus = ((to_others == 0).sum(-1) - most_copies(k)).clamp(min=0)
    last_place = (k + surplus).clamp(max=n - 1)[:, None] - 1
    farthest = to_others.sort().values.gather(-1, last_place)
    rounding = farthest + 2 * norm.detach()[:, None] * (farthest >= _CLOSE * norm[:, None])
    chosen = to_others <= farthest + 4 * torch.finfo(given_as).eps * rounding
    count = (chosen.sum(-1) - surplus).clamp(min=1)
    sharp = sharpness((distance * chosen).sum(-1) / count, norm.mean())
    weight = gaussian(distance * sharp[:, None] * sharp)
    return (weight + weight.mT) / 2 * (chosen | chosen.mT)


def local_weights(
    distance: Tensor, ends: Tensor, votes: Tensor, variance: Tensor, is_native: bool
) -> Tensor:
    """The weights of edges with these squared lengths. The rest is from `knn_edges.find`."""
    run = _local_weights if is_native and distance.is_cpu else _twin
    return run(distance, ends, votes, variance)


def _twin(distance: Tensor, ends: Tensor, votes: Tensor, variance: Tensor) -> Tensor:
    zeros, chooser = torch.zeros_like(variance), ends.flatten()
    total = zeros.scatter_add(0, chooser, (votes * distance).flatten())
    count = zeros.scatter_add(0, chooser, votes.flatten()).clamp(min=1)
    sharp = sharpness(total / count, variance)
    # Distance 0 is weight 1 whatever σ is, and must not meet 1/σ² in the backward pass.
    apart = distance.masked_fill(distance == 0, 0)
    return gaussian(apart * sharp.index_select(0, ends[0]) * sharp.index_select(0, ends[1]))


def _launch(kernel: str, *inputs: Tensor) -> Tensor:
    distance, _, _, variance, *_ = inputs
    result, sizes = empty_like(distance), (distance.shape[0], variance.shape[0])
    native.typed(kernel, distance)(*(tensor.contiguous() for tensor in inputs), result, *sizes)
    return result


def _forward(distance: Tensor, ends: Tensor, votes: Tensor, variance: Tensor) -> Tensor:
    return _launch("local_weights", distance, ends, votes, variance)


def _backward(
    distance: Tensor,
    weight: Tensor,
    incoming: Tensor,
    ends: Tensor,
    votes: Tensor,
    variance: Tensor,
) -> Tensor:
    return _launch("local_weights_backward", distance, ends, votes, variance, weight, incoming)


_local_weights = operator(
    "local_weights",
    forward=_forward,
    fake=lambda distance, *_: empty_like(distance),
    backward=_backward,
    twin=_twin,
    saved_from=0,
)
