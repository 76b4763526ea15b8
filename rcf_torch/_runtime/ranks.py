"""Sharing a batch among the processes of torch.distributed."""

from typing import Any

import torch
from torch import Tensor, distributed


def position() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def gather(x: Tensor) -> Tensor:
    """Every rank's rows, which must be equally many. Each rank's gradients reach their owners."""
    return x if position()[1] == 1 else _Gather.apply(x)


def own_part(gathered: Tensor) -> Tensor:
    rank, ranks = position()
    size = len(gathered) // ranks
    return gathered[rank * size : (rank + 1) * size]


def gather_objects(value: Any) -> list[Any]:
    values = [value] * position()[1]
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        parts = [x.new_empty(x.shape) for _ in range(position()[1])]
        distributed.all_gather(parts, x.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Tensor:
        total = incoming.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return own_part(total)
