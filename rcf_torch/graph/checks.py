"""Checks on arguments, with errors that name the cause."""

import math
import numbers
from typing import NoReturn

import torch
from torch import Tensor

from rcf_torch._runtime import native

HEAVIEST = 1e150  # Beyond this, products of two weights leave the range of float64.


def count(name: str, value: int, least: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, torch.SymInt, numbers.Integral)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def finite(name: str, value: float, least: float = -math.inf) -> None:
    if isinstance(value, Tensor):
        raise TypeError(f"{name} must be a number, not a tensor: it gets no gradient")
    if not (-math.inf < value < math.inf and value >= least):
        bound = "" if least == -math.inf else f" and at least {least}"
        raise ValueError(f"{name} must be finite{bound}, not {value}")


def is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def points(name: str, x: Tensor) -> None:
    if not isinstance(x, Tensor) or not x.is_floating_point():
        kind = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"{name} must be a floating tensor, not {kind}")
    if x.dim() != 2:
        raise ValueError(f"{name} must have shape (n, d), not {tuple(x.shape)}")


def nan_unless(is_sound: Tensor, values: Tensor) -> Tensor:
    """What stands in for an error where values cannot be read: NaN, in the gradient too."""
    return values * torch.where(is_sound, 1.0, math.nan).to(values)


def first_where(mask: Tensor) -> list[int]:
    return mask.nonzero()[0].tolist()


def node_pairs(name: str, pairs: Tensor, num_nodes: int | None) -> int | None:
    """Check a (2, P) tensor of node ids. Returns the number of nodes, where it can be known."""
    if not isinstance(pairs, Tensor) or not is_integer(pairs):
        kind = pairs.dtype if isinstance(pairs, Tensor) else type(pairs).__name__
        raise TypeError(f"{name} must be an integer tensor, not {kind}")
    if pairs.dim() != 2 or pairs.shape[0] != 2:
        hint = "; transpose it" if pairs.dim() == 2 and pairs.shape[1] == 2 else ""
        raise ValueError(f"{name} must have shape (2, count), not {tuple(pairs.shape)}{hint}")
    if not native.can_read(pairs):
        return num_nodes
    if pairs.numel() == 0:
        return num_nodes or 0
    lowest, highest = map(int, pairs.aminmax())
    limit = highest + 1 if num_nodes is None else num_nodes
    if lowest < 0 or highest >= limit:
        place = first_where((pairs < 0) | (pairs >= limit))
        value = int(pairs[tuple(place)])
        raise ValueError(f"{name}{place} is {value}, but node ids run from 0 to {limit - 1}")
    return limit


def queried_pairs(pairs: Tensor | None, n: int | None, device: torch.device) -> Tensor | None:
    if pairs is None:
        return None
    node_pairs("pairs", pairs, n)
    return pairs.to(device, torch.int64)


def are_nodes(ids: Tensor, n: int) -> Tensor:
    return ((ids >= 0) & (ids < n)).all()


def are_weights(weight: Tensor) -> Tensor:
    """For float64."""
    return ((weight >= 0) & (weight <= HEAVIEST)).all()


def as_weights(values: Tensor) -> Tensor:
    if values.is_complex():
        raise TypeError(f"weights must be real, not {values.dtype}")
    return values if values.is_floating_point() else values.to(torch.get_default_dtype())


def per_entry(name: str, values: Tensor | None, edge_index: Tensor) -> Tensor:
    """One real number for each entry of `edge_index`; 1 if none are given."""
    count = edge_index.shape[1]
    if values is None:
        return torch.ones(count, device=edge_index.device)
    if not isinstance(values, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(values).__name__}")
    if values.dim() == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.dim() != 1 or values.shape[0] != count:
        raise ValueError(f"{name} must have shape ({count},), not {tuple(values.shape)}")
    if values.device != edge_index.device:
        raise ValueError(f"{name} is on {values.device}, but edge_index is on {edge_index.device}")
    return as_weights(values)


def weights(name: str, weight: Tensor, indices: Tensor | None = None) -> None:
    """Check that no entry is negative or non-finite. `indices` place the entries in a matrix."""
    weight = weight.detach()
    if weight.numel() == 0:
        return
    lowest, highest = map(float, weight.aminmax())
    if not (lowest >= 0 and highest <= HEAVIEST):
        weight = weight.cpu().double()
        place = first_where(~((weight >= 0) & (weight <= HEAVIEST)))
        value = float(weight[tuple(place)])
        place = place if indices is None else indices[:, place[0]].tolist()
        is_too_heavy = 0 < value < math.inf
        rule = (
            f"at most {HEAVIEST:g}: scale them down" if is_too_heavy else "finite and not negative"
        )
        raise ValueError(f"{name}{place or ''} is {value:g}, but weights must be {rule}")


def positive_range(weight: Tensor) -> tuple[float, float]:
    """The smallest positive entry and the largest entry."""
    if weight.numel() == 0:
        return math.inf, 0.0
    weight = weight.detach()
    smallest, largest = map(float, weight.aminmax())
    if smallest == 0:
        smallest = float(weight.masked_fill(weight == 0, math.inf).min())
    return smallest, largest


def disagree(there: Tensor, back: Tensor, tolerance: float) -> Tensor:
    return (there - back).abs() > tolerance * torch.maximum(there, back)


def refuse_direction(
    pair: list[int], there: Tensor, back: Tensor, fix: str, kind: str = "weight"
) -> NoReturn:
    *graph, i, j = pair
    where = f" of graph {graph}" if graph else ""
    raise ValueError(
        f"graphs are undirected, but the pair ({i}, {j}){where} has {kind} {there.item():.9g} "
        f"one way and {back.item():.9g} the other. Make it symmetric with {fix}"
    )
