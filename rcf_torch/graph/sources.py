"""Reading the right-hand sides of a solve."""

import math

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph
from rcf_torch.graph.ground import Grounded


class Sources:
    """`rhs` as `columns` (..., n, d) for each graph of a batch, and the way back."""

    def __init__(self, given: Graph, grounded: Grounded, rhs: Tensor) -> None:
        *batch, _ = node_shape = tuple(grounded.ground.shape)
        _check(given, rhs, node_shape)
        self.given, self.is_vector = given, _is_vector(rhs, node_shape)
        self.columns = (rhs[..., None] if self.is_vector else rhs).to(grounded.weight)
        self.moved_shape: torch.Size | None = None
        if list(self.columns.shape[:-2]) != batch:
            self._broadcast(batch)
        if grounded.is_pinned is not None:
            self.columns = self.columns.masked_fill(grounded.is_pinned[..., None], 0)

    def _broadcast(self, batch: list[int]) -> None:
        """Where one graph meets many right-hand sides, they become more columns of one solve."""
        *own, n, width = self.columns.shape
        common = torch.broadcast_shapes(own, batch)
        padded = [1] * (len(common) - len(batch)) + batch
        self.shared = [axis for axis, size in enumerate(padded) if size != common[axis]]
        self.after_nodes = list(range(-1 - len(self.shared), -1))
        moved = self.columns.expand(*common, n, width).movedim(self.shared, self.after_nodes)
        self.moved_shape = moved.shape
        self.columns = moved.reshape(*batch, n, math.prod(moved.shape[-1 - len(self.shared) :]))

    def as_given(self, potentials: Tensor) -> Tensor:
        if native.can_read(potentials) and _first_not_finite(potentials):
            raise ValueError(
                f"{potentials.dtype} cannot hold these potentials: pass a wider type, or scale rhs"
            )
        if self.moved_shape is not None:
            potentials = potentials.view(self.moved_shape).movedim(self.after_nodes, self.shared)
        return self.given.returned(potentials.squeeze(-1) if self.is_vector else potentials)


def _first_not_finite(values: Tensor) -> list[int] | None:
    if math.isfinite(values.detach().sum()):  # One pass that allocates nothing.
        return None
    is_finite = values.isfinite()
    return None if is_finite.all() else checks.first_where(~is_finite)


def _is_vector(rhs: Tensor, node_shape: tuple[int, ...]) -> bool:
    return rhs.dim() == 1 or tuple(rhs.shape) == node_shape


def _check(given: Graph, rhs: Tensor, node_shape: tuple[int, ...]) -> None:
    if not isinstance(rhs, Tensor) or rhs.is_complex() or rhs.layout != torch.strided:
        kind = f"{rhs.dtype}, {rhs.layout}" if isinstance(rhs, Tensor) else type(rhs).__name__
        raise TypeError(f"rhs must be a dense, real tensor, not {kind}")
    if rhs.device != given.device:
        raise ValueError(f"rhs is on {rhs.device}, but the graph is on {given.device}")
    *batch, n = node_shape
    rows = rhs.shape[-1 if _is_vector(rhs, node_shape) else -2] if rhs.dim() else None
    broadcasts = all(
        a == b or 1 in (a, b) for a, b in zip(rhs.shape[-3::-1], batch[::-1], strict=False)
    )
    if rows != n or not (broadcasts or _is_vector(rhs, node_shape)):
        columns = ", ".join(map(str, (*node_shape, "d")))
        raise ValueError(
            f"rhs must have shape {node_shape} or ({columns}), not {tuple(rhs.shape)}: the graph "
            f"has {n} nodes. Pass num_nodes if its last nodes have no edges"
        )
    if not native.can_read(rhs):
        given.require(rhs.isfinite().all())
    elif place := _first_not_finite(rhs):
        raise ValueError(f"rhs{place} is {float(rhs.detach()[tuple(place)]):g}, but must be finite")
