"""Graphs given as dense weight matrices (..., n, n)."""

import math

import torch
from torch import Tensor

from rcf_torch._runtime import memory, native, precision
from rcf_torch.engines import choice
from rcf_torch.engines.dense.base import extent
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph, Quantity

SYMMETRIC_FIX = "W = (W + W.mT) / 2"


class MatrixGraph(Graph):
    def __init__(self, matrix: Tensor, pairs: Tensor | None, backend: native.Backend) -> None:
        self.dtype, self.device, self.pairs = matrix.dtype, matrix.device, pairs
        matrix, (graphs, n) = precision.near_float64(matrix), extent(matrix)
        self.engine = choice.for_matrices(matrix, n, backend, graphs)
        memory.check_like(matrix, matrix.numel() + n * n, "the resistances of these matrices")
        if pairs is not None and not native.can_read(pairs):
            self.require(checks.are_nodes(pairs, n).to(matrix.device))
            self.pairs = pairs.clamp(0, n - 1)

        self.matrices = precision.at_least_float32(matrix)
        if not native.can_read(matrix):
            self.matrices = matrix.double()  # It suits whatever the weights turn out to be.
            self.require(checks.are_weights(self.matrices) & ~_one_way(matrix).any())
        elif graphs and n:
            extremes = self._inspect(graphs, n) if self.engine.kind == "kernel" else None
            self.smallest, self.largest = extremes or _check(matrix)

    def _inspect(self, graphs: int, n: int) -> tuple[float, float] | None:
        """One kernel for what `_check` does in many. None if that has to take a closer look."""
        report = self.matrices.new_empty(3 * graphs)
        tolerance = precision.rounding_tolerance(self.dtype)
        native.launch("inspect", graphs, n, self.matrices.contiguous(), report, n, tolerance)
        faults, longest, largest = (report.view(-1, 3).amax(0) if graphs > 1 else report).tolist()
        if faults or largest > checks.HEAVIEST:
            return None
        return 1 / longest if longest else math.inf, largest

    def stored_weight(self) -> Tensor:
        return self.matrices

    def per_entry(self, values: Tensor) -> Tensor:
        return self.returned(values)

    def as_weights(self, weight: Tensor) -> Tensor:
        return self.returned(weight)

    def per_pair(self, quantity: Quantity, weight: Tensor) -> Tensor:
        assert self.pairs is not None
        source, target = self.pairs.to(weight.device)
        return self.returned(quantity(self.engine, weight)[..., source, target])


def _one_way(matrix: Tensor) -> Tensor:
    return checks.disagree(matrix, matrix.mT, precision.rounding_tolerance(matrix.dtype))


def _check(matrix: Tensor) -> tuple[float, float]:
    """Refuse a faulty matrix; return the range of a sound one."""
    matrix = matrix.detach()
    checks.weights("graph", matrix)
    one_way = _one_way(matrix)
    if one_way.any():
        pair = checks.first_where(one_way)
        checks.refuse_direction(pair, matrix[tuple(pair)], matrix.mT[tuple(pair)], SYMMETRIC_FIX)
    return checks.positive_range(matrix.masked_fill(torch.eye(matrix.shape[-1]).to(one_way), 0))
