"""A quick look at an edge list on the CPU, which spares the usual ones all merging."""

import torch
from torch import Tensor

from rcf_torch.engines import native, precision


def inspect(
    edge_index: Tensor, place: Tensor, values: Tensor, places: int, rounded_as: torch.dtype
) -> tuple[int, float, float]:
    """For a plain, sound list: how often it has each edge, and its extreme values. Else 0 times."""
    tensors = edge_index.contiguous(), place.contiguous(), values.contiguous()
    sizes = len(place), places, precision.rounding_tolerance(rounded_as)
    return native.typed("inspect_listing", values)(*(t.data_ptr() for t in tensors), *sizes)
