"""Graphs given as dense weight matrices (..., n, n)."""

import math

import torch
from torch import Tensor

from rcf_torch.engines import dense, memory, native, precision
from rcf_torch.engines.geometry import FlowOptions
from rcf_torch.engines.layout import DenseLayout
from rcf_torch.graph import checks
from rcf_torch.graph.base import Graph

SYMMETRIC_FIX = "W = (W + W.mT) / 2"


class MatrixGraph(Graph):
    def __init__(self, matrix: Tensor, pairs: Tensor | None, is_native: bool) -> None:
        n = matrix.shape[-1]
        dense.check_size(n, is_native)
        memory.check_like(matrix, matrix.numel() + n * n, "the resistances of these matrices")
        self.layout = DenseLayout(is_native)
        self.dtype, self.device, self.pairs = matrix.dtype, matrix.device, pairs
        self.matrices = precision.at_least_float32(matrix)
        if native.can_read(matrix) and matrix.numel():
            extremes = self._inspect() if is_native else None
            self.matrices = precision.wide_enough(self.matrices, *(extremes or _check(matrix)))

    def _inspect(self) -> tuple[float, float] | None:
        """One kernel for what `_check` does in many. None if that has to take a closer look."""
        graphs, n = dense.extent(self.matrices)
        if not dense.fits_one_team(self.matrices, n, graphs):
            return None
        report = self.matrices.new_empty(3 * graphs)
        tolerance = precision.rounding_tolerance(self.dtype)
        native.launch("inspect", graphs, n, self.matrices.contiguous(), report, n, tolerance)
        faults, longest, largest = (report.view(-1, 3).amax(0) if graphs > 1 else report).tolist()
        return None if faults else (1 / longest if longest else math.inf, largest)

    def weight(self) -> Tensor:
        return self.matrices

    def resistance(self) -> Tensor:
        resistance = self.per_edge(self.layout.connected_resistance(self.matrices))
        return resistance if self.pairs is None else resistance[..., self.pairs[0], self.pairs[1]]

    def flow(self, options: FlowOptions) -> Tensor:
        return self.per_edge(self.flowed(options))

    def per_edge(self, values: Tensor) -> Tensor:
        return self.returned(values)


def _check(matrix: Tensor) -> tuple[float, float]:
    """Refuse a faulty matrix; return the range of a sound one."""
    matrix = matrix.detach()
    checks.weights("graph", matrix)
    one_way = checks.disagree(matrix, matrix.mT, precision.rounding_tolerance(matrix.dtype))
    if one_way.any():
        pair = checks.first_where(one_way)
        checks.refuse_direction(pair, matrix[tuple(pair)], matrix.mT[tuple(pair)], SYMMETRIC_FIX)
    return checks.positive_range(matrix.masked_fill(torch.eye(matrix.shape[-1]).to(one_way), 0))
