"""One cell of the table."""

from collections.abc import Callable
from typing import NamedTuple

import torch


class Case(NamedTuple):
    ours: Callable
    theirs: Callable
    operations: float = 0  # that our kernels need, where they are matrix products
    shared: object = None  # Slow rivals with the same key do the same work, and are timed once.


def both_ways(function, x, backward):
    """A call, with its backward pass if that is wanted."""
    if not backward:
        return lambda: function(x)
    x = x.detach().requires_grad_()

    def call():
        y = function(x)
        y = y.values() if y.layout != torch.strided else y
        torch.autograd.grad(y, x, y.detach())

    return call
