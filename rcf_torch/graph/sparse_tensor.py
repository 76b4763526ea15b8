"""Graphs given as torch sparse tensors."""

import torch
from torch import Tensor

from rcf_torch.graph.edge_list import EdgeListGraph
from rcf_torch.graph.storage import Storage


def entries_of(matrix: Tensor) -> Tensor:
    """The matrix as coalesced COO."""
    if matrix.dim() != 2 or matrix.dense_dim():
        raise ValueError(
            f"a sparse graph must be one n × n matrix, not of shape {tuple(matrix.shape)}; "
            "put a batch along the diagonal"
        )
    if matrix.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        raise TypeError(f"a sparse graph must be COO, CSR or CSC, not {matrix.layout}")
    return matrix.to_sparse_coo().coalesce()


class SparseTensorGraph(EdgeListGraph):
    """Like any matrix, it must hold both directions of each edge."""

    _symmetric_fix = "W = (W + W.t()) / 2"

    def __init__(self, entries: Tensor, values: Tensor, form: torch.layout, storage: Storage):
        self.indices, self.shape, self.form = entries.indices(), entries.shape, form
        super().__init__(self.indices, values, storage)

    def _both_needed(self, there: Tensor, back: Tensor) -> Tensor:
        return torch.ones_like(there, dtype=torch.bool)

    def _as_entries(self, values: Tensor) -> Tensor:
        result = torch.sparse_coo_tensor(
            self.indices,
            self.returned(values),
            self.shape,
            is_coalesced=True,
            check_invariants=False,
        )
        return result if self.form == torch.sparse_coo else result.to_sparse(layout=self.form)
