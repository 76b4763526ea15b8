"""Squared distances between chosen rows, without ever holding all their differences."""

import itertools

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch._runtime.operator import operator


def on_sphere(x: Tensor) -> Tensor:
    """Rows of length 1, whose squared distances are ``2 - 2 cos``.

    Rows of zeros point along one more axis. At the centre they would be everyone's neighbours.
    """
    least = torch.finfo(x.dtype).tiny ** 0.5
    length = torch.linalg.vector_norm(x, dim=1, keepdim=True)
    return torch.cat([x / length.clamp(min=least), (length < least).to(x.dtype)], 1)


def distances_to_keys(queries: Tensor, keys: Tensor, listed: Tensor, is_native: bool) -> Tensor:
    """In float64, from each query ``(m, d)`` to the keys that its row of `listed` names.

    The tensors are contiguous. Not differentiable.
    """
    distance = torch.empty_like(listed, dtype=torch.float64)
    if is_native and queries.is_cpu:
        sizes = len(queries), *keys.shape, listed.shape[1], torch.get_num_threads()
        native.typed("distances_to_keys", queries)(queries, keys, listed, distance, *sizes)
        return distance
    columns = min(listed.shape[1], _pairs_at_once(keys))
    rows = _pairs_at_once(keys) // columns
    for top, left in itertools.product(
        range(0, len(listed), rows), range(0, listed.shape[1], columns)
    ):
        tile = slice(top, top + rows), slice(left, left + columns)
        differences = keys[listed[tile]].double().sub_(queries[top : top + rows, None])
        distance[tile] = differences.square_().sum(-1)
    return distance


def _pairs_at_once(x: Tensor) -> int:
    return max(1, (1 << (25 if x.is_cuda else 18)) // max(1, x.shape[1]))


def _differences(x: Tensor, pairs: Tensor) -> Tensor:
    return x.index_select(0, pairs[0]) - x.index_select(0, pairs[1])


def _twin(x: Tensor, pairs: Tensor, is_native: bool = False) -> Tensor:
    return _differences(x, pairs).square().sum(-1)


def _sizes(x: Tensor, pairs: Tensor) -> tuple[int, ...]:
    return *x.shape, pairs.shape[1], torch.get_num_threads()


def difference_products(x: Tensor, y: Tensor, pairs: Tensor, is_native: bool) -> Tensor:
    """``(x_i - x_j) · (y_i - y_j)`` for each pair; not differentiable."""
    if not (is_native and x.is_cpu):
        parts = pairs.split(_pairs_at_once(x), 1)
        return torch.cat([(_differences(x, p) * _differences(y, p)).sum(-1) for p in parts])
    inputs = x.contiguous(), y.contiguous(), pairs.contiguous()
    products = x.new_empty(pairs.shape[1])
    native.typed("difference_products", x)(*inputs, products, *_sizes(x, pairs))
    return products


def _forward(x: Tensor, pairs: Tensor, is_native: bool) -> Tensor:
    return difference_products(x, x, pairs, is_native)


def _backward(x: Tensor, incoming: Tensor, pairs: Tensor, is_native: bool) -> Tensor:
    gradient = x.new_zeros(x.shape)
    if is_native and x.is_cpu:
        inputs = x.contiguous(), pairs.contiguous(), incoming.contiguous()
        native.typed("distances_backward", x)(*inputs, gradient, *_sizes(x, pairs))
        return gradient
    step = _pairs_at_once(x)
    for part, factor in zip(pairs.split(step, 1), incoming.split(step), strict=True):
        by_first_end = _differences(x, part).mul_(2 * factor[:, None])
        gradient.index_add_(0, part[0], by_first_end).index_add_(0, part[1], by_first_end.neg_())
    return gradient


# (x (n, d), pairs (2, P), is_native) -> (P,)
squared_distances = operator(
    "squared_distances",
    forward=_forward,
    fake=lambda x, pairs, _: x.new_empty(pairs.shape[1]),
    backward=_backward,
    twin=_twin,
)
