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
    def __init__(self, matrix: Tensor, pairs: Tensor | None, backend: native.Backend) -> None:
        n, self.dtype, self.device = matrix.shape[-1], matrix.dtype, matrix.device
        matrix = precision.near_float64(matrix)
        is_native = native.is_chosen(backend, matrix)
        dense.check_size(n, is_native)
        memory.check_like(matrix, matrix.numel() + n * n, "the resistances of these matrices")
        self.layout, self.pairs = DenseLayout(is_native), pairs
        if pairs is not None and not native.can_read(pairs):
            self.require(checks.are_nodes(pairs, n).to(matrix.device))
            self.pairs = pairs.clamp(0, n - 1)

        self.matrices = precision.at_least_float32(matrix)
        if not native.can_read(matrix):
            self.matrices = matrix.double()  # It suits whatever the weights turn out to be.
            self.require(checks.are_weights(self.matrices) & ~_one_way(matrix).any())
        elif matrix.numel():
            extremes = self._inspect() if is_native else None
            self.smallest, self.largest = extremes or _check(matrix)
            self.matrices = self.weight_for(precision.FLOAT32_SPAN)

    def _inspect(self) -> tuple[float, float] | None:
        """One kernel for what `_check` does in many. None if that has to take a closer look."""
        graphs, n = dense.extent(self.matrices)
        if not dense.fits_one_team(self.matrices, n, graphs):
            return None
        report = self.matrices.new_empty(3 * graphs)
        tolerance = precision.rounding_tolerance(self.dtype)
        native.launch("inspect", graphs, n, self.matrices.contiguous(), report, n, tolerance)
        faults, longest, largest = (report.view(-1, 3).amax(0) if graphs > 1 else report).tolist()
        if faults or largest > checks.HEAVIEST:
            return None
        return (1 / longest if longest else math.inf, largest)

    def weight(self) -> Tensor:
        return self.matrices

    def resistance(self) -> Tensor:
        resistance = self.layout.connected_resistance(self.matrices)
        if self.pairs is not None:
            source, target = self.pairs.to(resistance.device)
            resistance = resistance[..., source, target]
        return self.returned(resistance)

    def flow(self, options: FlowOptions) -> Tensor:
        return self.per_edge(self.flowed(options))

    def per_edge(self, values: Tensor) -> Tensor:
        return self.returned(values)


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
