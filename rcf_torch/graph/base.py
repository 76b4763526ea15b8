"""What the public functions need from a graph, in whichever form it came."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from rcf_torch.engines import dense_curvature, dense_flow, dense_loss, geometry, sparse_flow
from rcf_torch.engines.geometry import FlowOptions
from rcf_torch.engines.layout import DenseLayout, Layout
from rcf_torch.engines.sparse import SparseLayout
from rcf_torch.graph import checks


class Graph(ABC):
    """A checked graph. Its methods return results in the caller's form, order, type and device."""

    layout: Layout
    dtype: torch.dtype
    device: torch.device

    @abstractmethod
    def weight(self) -> Tensor:
        """The weights as `layout` stores them. The dense engines take care of self-loops."""

    def measure(self) -> tuple[Tensor, Tensor, Tensor]:
        """The curvatures of the nodes and the edges, and the edges' resistances, in the layout."""
        if isinstance(self.layout, DenseLayout):
            return dense_curvature.measure(self.weight(), self.layout.is_native)
        return geometry.measure(self.layout, self.weight())

    def flowed(self, options: FlowOptions) -> Tensor:
        """`weight` after a flow."""
        weight = self.weight()
        if isinstance(self.layout, SparseLayout):
            flowed = sparse_flow.flow(self.layout, weight, options)
        else:
            assert isinstance(self.layout, DenseLayout)
            flowed = dense_flow.flow(weight, options, self.layout.is_native)
        checks.flow_stayed_in_range(weight, flowed, options, self.dtype)
        return flowed

    def loss(self, target: float | None) -> Tensor:
        """The curvature loss of each graph."""
        if isinstance(self.layout, SparseLayout):
            return self.returned(sparse_flow.loss(self.layout, self.weight(), target))
        assert isinstance(self.layout, DenseLayout)
        return self.returned(dense_loss.loss(self.weight(), target, self.layout.is_native))

    @abstractmethod
    def resistance(self) -> Tensor:
        """Of the pairs that the graph was read with; without any, of its own entries."""

    @abstractmethod
    def flow(self, options: FlowOptions) -> Tensor: ...

    @abstractmethod
    def per_edge(self, values: Tensor) -> Tensor: ...

    def returned(self, values: Tensor) -> Tensor:
        """Values per node or per graph, which need only their type and device back."""
        if values.dtype is self.dtype and values.device == self.device:
            return values
        return values.to(self.device, self.dtype)
