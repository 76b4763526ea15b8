"""Arithmetic on tensors whose first dimension holds values, or values and their tangents.

Linear operations need no help. These are the others that star-mesh elimination uses.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def _bilinear(product: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    if len(a) == 1:
        return product(a, b)
    return torch.stack([product(a[0], b[0]), product(a[0], b[1]) + product(a[1], b[0])])


def ones_like(a: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(a[:1]), torch.zeros_like(a[1:])])


def times(a: Tensor, b: Tensor) -> Tensor:
    return _bilinear(torch.mul, a, b)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return _bilinear(torch.matmul, a, b)


def divide(a: Tensor, b: Tensor) -> Tensor:
    """a / b, and 0 where b is 0."""
    divisor = b[0].masked_fill(b[0] == 0, torch.inf)
    if len(a) == 1:
        return a / divisor
    quotient = a[0] / divisor
    return torch.stack([quotient, (a[1] - quotient * b[1]) / divisor])


def propagate(shares: Tensor, source: Tensor, *, upper: bool) -> Tensor:
    """The x with x = source + shares @ x, for strictly triangular `shares`. Nothing cancels."""
    system = -shares[0]

    def solve(right: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(system, right, upper=upper, unitriangular=True)

    value = solve(source[0])
    if len(source) == 1:
        return value[None]
    return torch.stack([value, solve(source[1] + shares[1] @ value)])
