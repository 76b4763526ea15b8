"""Where the entries of an edge list go in an engine's layout."""

import torch
from torch import Tensor

from rcf_torch.engines import dense
from rcf_torch.engines.layout import DenseLayout


class Storage:
    """An edge list as one dense matrix. Both directions of a pair have the same place."""

    def __init__(self, edge_index: Tensor, pairs: Tensor | None, n: int, is_native: bool) -> None:
        dense.check_size(n, is_native)
        self.layout, self.device = DenseLayout(is_native), edge_index.device
        self.n, self.size = n, n * n
        self.entry_places = self._places(edge_index)
        self.pair_places = None if pairs is None else self._places(pairs)

    def _places(self, pairs: Tensor) -> Tensor:
        return torch.minimum(pairs[0], pairs[1]) * self.n + torch.maximum(pairs[0], pairs[1])

    def arrange(self, by_place: Tensor) -> Tensor:
        upper = by_place.view(self.n, self.n)
        return upper + upper.mT
