"""Squared distances between chosen rows, without ever holding all their differences."""

import torch
from torch import Tensor

from rcf_torch.engines.operator import operator


def _chunk(x: Tensor) -> int:
    return max(1, (1 << (25 if x.is_cuda else 18)) // max(1, x.shape[1]))


def _differences(x: Tensor, pairs: Tensor) -> Tensor:
    return x.index_select(0, pairs[0]) - x.index_select(0, pairs[1])


def _twin(x: Tensor, pairs: Tensor) -> Tensor:
    return _differences(x, pairs).square().sum(-1)


def _forward(x: Tensor, pairs: Tensor) -> Tensor:
    return torch.cat([_twin(x, part) for part in pairs.split(_chunk(x), 1)])


def _backward(x: Tensor, incoming: Tensor, pairs: Tensor) -> Tensor:
    gradient = x.new_zeros(x.shape)
    for part, factor in zip(pairs.split(_chunk(x), 1), incoming.split(_chunk(x)), strict=True):
        pull = _differences(x, part).mul_(2 * factor[:, None])
        gradient.index_add_(0, part[0], pull).index_add_(0, part[1], pull.neg_())
    return gradient


# (x (n, d), pairs (2, P)) -> (P,)
squared_distances = operator(
    "squared_distances",
    forward=_forward,
    fake=lambda x, pairs: x.new_empty(pairs.shape[1]),
    backward=_backward,
    twin=_twin,
)
