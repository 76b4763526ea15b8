"""A function of a symmetric matrix whose eigenvalues lie in [-1, 1], applied to some columns."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rcf_torch.engines.iterative.matrices import Matrix


def degree_for(leak: float, error: float) -> int:
    """The degree that reaches this error on a function with a singularity at 1 + leak."""
    return max(2, math.ceil(-math.log(error) / math.acosh(1 + leak)))


def coefficients(function: Callable[[float], float], degree: int) -> list[float]:
    """Of the Chebyshev series that interpolates `function`."""
    angles = [math.pi * (j + 0.5) / (degree + 1) for j in range(degree + 1)]
    values = [function(math.cos(angle)) for angle in angles]
    return [
        (2 if k else 1)
        / (degree + 1)
        * sum([v * math.cos(k * a) for v, a in zip(values, angles, strict=True)])
        for k in range(degree + 1)
    ]


def apply(series: Sequence[float], matrix: Matrix, columns: Tensor) -> Tensor:
    """By Clenshaw's recurrence, which holds two more arrays like `columns`."""
    current, previous = series[-1] * columns, torch.zeros_like(columns)
    for coefficient in series[-2:0:-1]:
        current, previous = matrix.step(2, current, previous, coefficient, columns), current
    return matrix.step(1, current, previous, series[0], columns)
