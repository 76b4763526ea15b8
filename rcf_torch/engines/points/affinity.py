"""Gaussian weights from squared distances.

The kernels are in csrc/dense/neighbours.h and csrc/points/local_weights.h.
"""

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import empty_like, operator
from rcf_torch.engines.points.local_bandwidth import gaussian, inverse_bandwidth

_CLOSE = 1 / 32  # Below this share of the squared norm, the kernel measures a distance directly.


def most_copies(k: int) -> int:
    """How many of a point's k places its own copies may fill. All would cut it off."""
    return (k + 1) // 2


def dense_knn(gram: Tensor, k: int, given_as: torch.dtype) -> Tensor:
    """The weights (n, n) of a mini-batch. A row chooses all that are no farther than its k-th.

    Distances that agree to the precision of `given_as` count as equal.
    """
    norm = gram.diagonal()
    norms = norm[:, None] + norm
    distance = norms - (gram + gram.mT)
    # Below this, the Gram matrix holds only rounding.
    distance = distance.masked_fill(distance <= 8 * torch.finfo(gram.dtype).eps * norms, 0)
    chosen, count = _choose(distance.detach(), norm.detach(), k, given_as)
    inverse_sigma = inverse_bandwidth((distance * chosen).sum(-1), count, norm.mean())
    weight = gaussian(distance * inverse_sigma[:, None] * inverse_sigma)
    return (weight + weight.mT) / 2 * (chosen | chosen.mT)


def _choose(distance: Tensor, norm: Tensor, k: int, given_as: torch.dtype) -> tuple[Tensor, Tensor]:
    """Which others each row chooses (n, n), and how many of them count towards its bandwidth."""
    n = len(distance)
    diagonal = torch.eye(n, dtype=torch.bool, device=distance.device)
    to_others = distance.masked_fill(diagonal, torch.inf)
    surplus_copies = ((to_others == 0).sum(-1) - most_copies(k)).clamp(min=0)
    last_rank = (k + surplus_copies).clamp(max=n - 1)[:, None] - 1
    farthest = to_others.sort().values.gather(-1, last_rank)
    # The radius is widened by its own rounding, which could otherwise part a tie.
    cancelled = 2 * norm[:, None] * (farthest >= _CLOSE * norm[:, None])
    chosen = to_others <= farthest + 4 * torch.finfo(given_as).eps * (farthest + cancelled)
    return chosen, chosen.sum(-1) - surplus_copies


def local_weights(
    distance: Tensor, ends: Tensor, votes: Tensor, variance: Tensor, is_native: bool
) -> Tensor:
    """The weights of edges with these squared lengths. The rest is from a `NeighbourGraph`."""
    run = _local_weights if is_native and distance.is_cpu else _twin
    return run(distance, ends, votes, variance)


def _twin(distance: Tensor, ends: Tensor, votes: Tensor, variance: Tensor) -> Tensor:
    zeros, chooser = torch.zeros_like(variance), ends.flatten()
    total = zeros.scatter_add(0, chooser, (votes * distance).flatten())
    count = zeros.scatter_add(0, chooser, votes.flatten())
    inverse_sigma = inverse_bandwidth(total, count, variance)
    # Distance 0 is weight 1 whatever σ is, and must not meet 1/σ² in the backward pass.
    apart = distance.masked_fill(distance == 0, 0)
    first, second = (inverse_sigma.index_select(0, end) for end in ends)
    return gaussian(apart * first * second)


def _forward(distance: Tensor, ends: Tensor, votes: Tensor, variance: Tensor) -> Tensor:
    inputs = distance.contiguous(), ends.contiguous(), votes.contiguous(), variance.contiguous()
    weight = empty_like(distance)
    native.typed("local_weights", distance)(*inputs, weight, distance.shape[0], variance.shape[0])
    return weight


def _backward(
    distance: Tensor,
    weight: Tensor,
    incoming: Tensor,
    ends: Tensor,
    votes: Tensor,
    variance: Tensor,
) -> Tensor:
    inputs = [t.contiguous() for t in (distance, ends, votes, variance, weight, incoming)]
    gradient, sizes = empty_like(distance), (distance.shape[0], variance.shape[0])
    native.typed("local_weights_backward", distance)(*inputs, gradient, *sizes)
    return gradient


_local_weights = operator(
    "local_weights",
    forward=_forward,
    fake=lambda distance, *_: empty_like(distance),
    backward=_backward,
    twin=_twin,
    saved_from=0,
)
