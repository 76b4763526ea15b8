"""Graphs given as matrices that are mostly zeros: torch sparse tensors, and large dense ones."""

import numpy as np
import torch
from torch import Tensor

from rcf_torch._runtime.native import Backend
from rcf_torch.engines.base import Need
from rcf_torch.graph import checks
from rcf_torch.graph.edge_list import EdgeListGraph
from rcf_torch.graph.matrix import SYMMETRIC_FIX
from rcf_torch.graph.plan import Plan


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor]:
    if matrix.layout == torch.strided:
        indices = matrix.nonzero().T
        return indices, matrix[indices[0], indices[1]]
    if matrix.dim() != 2 or matrix.dense_dim():
        raise ValueError(
            f"a sparse graph must be one n × n matrix, not of shape {tuple(matrix.shape)}; "
            "put a batch along the diagonal"
        )
    if matrix.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        raise TypeError(f"a sparse graph must be COO, CSR or CSC, not {matrix.layout}")
    entries = matrix.to_sparse_coo().coalesce()
    return entries.indices(), entries.values()


def _zeros(shape: torch.Size, like: Tensor) -> Tensor:
    if not like.is_cpu:
        return like.new_zeros(shape)
    # NumPy gets its zeros from the system, untouched; torch writes each one.
    return (
        torch.from_numpy(np.zeros(shape.numel() * like.itemsize, np.uint8))
        .view(like.dtype)
        .view(shape)
    )


class MatrixEntriesGraph(EdgeListGraph):
    """The stored entries of a matrix, which like any matrix holds both directions of each edge."""

    _needs_both_directions = True

    def __init__(self, matrix: Tensor, pairs: Tensor | None, backend: Backend, need: Need) -> None:
        self.shape, self.form = matrix.shape, matrix.layout
        self._symmetric_fix = SYMMETRIC_FIX if self.form == torch.strided else "W = (W + W.t()) / 2"
        self.indices, values = _entries(matrix)
        plan = Plan.for_one_call(self.indices, matrix.shape[0], pairs)
        super().__init__(plan, checks.as_weights(values), backend, need)

    def _check_values(self) -> None:
        checks.weights("graph", self.entries, self.edge_index)

    def _in_callers_form(self, values: Tensor) -> Tensor:
        values = self.returned(values)
        if self.form == torch.strided:
            return _zeros(self.shape, values).index_put_(tuple(self.indices), values)
        result = torch.sparse_coo_tensor(
            self.indices, values, self.shape, is_coalesced=True, check_invariants=False
        )
        return result if self.form == torch.sparse_coo else result.to_sparse(layout=self.form)
