"""Where the entries of an edge list go in an engine's layout."""

import torch
from torch import Tensor

from rcf_torch.engines import dense, native, planning
from rcf_torch.engines.layout import DenseLayout, Layout
from rcf_torch.engines.sparse import SparseLayout
from rcf_torch.graph import checks


class Storage:
    """Both directions of a pair have the same place. Entries come first, then any queried pairs."""

    layout: Layout
    device: torch.device
    size: int
    places: Tensor
    ids_are_nodes: Tensor | None = None  # where they could not be checked

    def arrange(self, by_place: Tensor) -> Tensor:
        """Weights by place, as the layout stores them."""
        return by_place


class DenseStorage(Storage):
    def __init__(self, pairs: Tensor, n: int, is_native: bool) -> None:
        dense.check_size(n, is_native)
        self.layout, self.device = DenseLayout(is_native), pairs.device
        self.n, self.size = n, n * n
        if not native.can_read(pairs):
            self.ids_are_nodes, pairs = checks.are_nodes(pairs, n), pairs.clamp(0, n - 1)
        source, target = pairs[0], pairs[1]
        self.places = torch.maximum(source, target).add_(torch.minimum(source, target), alpha=n)

    def arrange(self, by_place: Tensor) -> Tensor:
        upper = by_place.view(self.n, self.n)
        return upper + upper.mT


class SparseStorage(Storage):
    def __init__(self, analysis: planning.Analysis, gpu: torch.device | None) -> None:
        self.places, ends, nodes, fronts, costs = analysis
        self.layout = SparseLayout(ends, fronts, costs, nodes.shape[0], gpu)
        self.device, self.size = ends.device, ends.shape[1]
