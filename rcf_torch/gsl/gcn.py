"""A two-layer GCN whose gradients reach the edge weights."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from rcf_torch.gsl.adjacency import Propagation

_MOST_NODES_AS_MATRIX = 256  # Up to here a dense product is done before a sparse one is set up.


def _weighted_sums(x: Tensor, weight: Tensor, lists: Any) -> Tensor:
    (starts, members), order = lists
    return nn.functional.embedding_bag(
        members,
        x,
        starts,
        mode="sum",
        per_sample_weights=weight if order is None else weight.index_select(0, order),
        include_last_offset=True,
    )


class _Product(torch.autograd.Function):
    """``A x``. The transposed product is twenty times as fast as embedding_bag's own backward."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, edge_index: EdgeIndex) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.edge_index = edge_index
        return _weighted_sums(x, weight, edge_index.get_csc())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), incoming = ctx.saved_tensors, incoming.contiguous()
        by_x = by_weight = None
        if ctx.needs_input_grad[0]:
            by_x = _weighted_sums(incoming, weight.detach(), ctx.edge_index.get_csr())
        if ctx.needs_input_grad[1]:
            with torch.enable_grad():
                weight = weight.detach().requires_grad_()
                sums = _weighted_sums(x.detach(), weight, ctx.edge_index.get_csc())
            (by_weight,) = torch.autograd.grad(sums, weight, incoming)
        return by_x, by_weight, None


class _Convolution(MessagePassing):
    """``A (x W) + b``. Unlike GCNConv, it never holds a message for each edge."""

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, graph: Propagation | None, scale: float = 1) -> Tensor:
        weight, bias = self.linear.weight * scale, self.linear.bias
        # The edges carry whichever side of the linear map is narrower.
        if self.linear.in_features <= self.linear.out_features:
            return nn.functional.linear(self._spread(x, graph), weight, bias)
        return self._spread(x @ weight.T, graph) + bias

    def _spread(self, x: Tensor, graph: Propagation | None) -> Tensor:
        if graph is None:
            return x
        if graph.messages is None:
            others = graph.weight @ x
        else:
            others = self.propagate(graph.messages, x=x, edge_weight=graph.weight)
        return others.addcmul(graph.own[:, None], x)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight[:, None] * x_j

    def message_and_aggregate(
        self, edge_index: EdgeIndex, x: Tensor, edge_weight: Tensor
    ) -> Tensor:
        return _Product.apply(x, edge_weight.to(x.dtype), edge_index)


def _dropout_mask(like: Tensor, p: float) -> Tensor:
    """0 with probability `p`, to within 2⁻¹⁶, and otherwise 1.

    On the CPU, torch draws one random number at a time, on one thread. Its own dropout makes an
    epoch of SLAPS half as long again, and a mask from `torch.rand` a tenth longer. So each 64-bit
    number that is drawn here is cut into four of 16 bits.
    """
    count, short, long = like.numel(), torch.iinfo(torch.int16), torch.iinfo(torch.int64)
    words = like.new_empty(count // 4 + 1, dtype=torch.int64).random_(long.min, None)
    uniform = words.view(torch.int16)[:count].view_as(like)
    return uniform.ge_(int(short.min + p * 2**short.bits))


class GCN(nn.Module):
    """Two graph convolutions, with dropout on the edges and between the layers.

    Takes features ``(n, inputs)`` and `Adjacency.normalised()`. Without a graph it is an MLP.
    """

    def __init__(
        self, inputs: int, width: int, outputs: int, dropout: float = 0.5, edge_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.first, self.second = _Convolution(inputs, width), _Convolution(width, outputs)
        self.dropout, self.edge_dropout = dropout, edge_dropout

    def forward(self, x: Tensor, graph: Propagation | None = None) -> Tensor:
        if graph is not None:
            dropped = partial(nn.functional.dropout, p=self.edge_dropout, training=self.training)
            graph = Propagation(graph.messages, dropped(graph.weight), dropped(graph.own))
            graph = graph.dense() if len(x) <= _MOST_NODES_AS_MATRIX else graph
        hidden = self.first(x, graph)
        if not self.training:
            return self.second(hidden.relu_(), graph)
        # Dropout, in three cheap parts: a mask, the ReLU, and a scale on the next weights. The
        # ReLU gives the zeroed entries no gradient, so the backward pass needs no mask of its own.
        hidden.detach().mul_(_dropout_mask(hidden, self.dropout))
        return self.second(hidden.relu_(), graph, 1 / (1 - self.dropout))
