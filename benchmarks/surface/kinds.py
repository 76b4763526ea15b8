"""Kinds of graph that nothing was tuned for, each as an edge_index that lists an edge once."""

from functools import cache

import networkx
import torch
from inputs import listed

import rcf_torch as rcf

TINY = 10


def grid(n, dimensions):
    return listed(networkx.grid_graph([round(n ** (1 / dimensions))] * dimensions))


def tiny_components(n):
    wheel = listed(networkx.wheel_graph(TINY))
    return (wheel[:, None] + torch.arange(0, n, TINY)[:, None]).flatten(1)


def neighbours(n, dimensions, k):
    edge_index = rcf.knn_graph(torch.randn(n, dimensions), k)[0]
    return edge_index[:, edge_index[0] < edge_index[1]]


KINDS = {
    "2-D grid": lambda n: grid(n, 2),
    "3-D grid": lambda n: grid(n, 3),
    "tree": lambda n: listed(networkx.random_labeled_tree(n, seed=0)),
    "star": lambda n: listed(networkx.star_graph(n - 1)),
    "expander": lambda n: listed(networkx.random_regular_graph(6, n, 0)),
    "power law": lambda n: listed(networkx.barabasi_albert_graph(n, 2, 0)),
    "tiny components": tiny_components,
    "64-D kNN": lambda n: neighbours(n, 64, 3),
    "4-D kNN": lambda n: neighbours(n, 4, 8),
}


@cache
def graph(n, kind="4-D kNN"):
    """With weights in [0.5, 1.5]."""
    torch.manual_seed(0)
    edge_index = KINDS[kind](n).contiguous()
    return edge_index, 0.5 + torch.rand(edge_index.shape[1])


def as_matrix(edge_index, weight):
    n = int(edge_index.max()) + 1
    half = weight.new_zeros(n, n).index_put(tuple(edge_index), weight)
    return half + half.T


def as_batch(edge_index, weight):
    """The tiny components, as a plain program would hold them."""
    matrices = weight.new_zeros(int(edge_index.max()) // TINY + 1, TINY, TINY)
    half = matrices.index_put((edge_index[0] // TINY, *edge_index % TINY), weight)
    return half + half.mT
