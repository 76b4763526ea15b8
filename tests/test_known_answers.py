"""Graphs whose resistances and curvatures are known exactly."""

import functools
import math

import graphs
import pytest
import torch
from torch.testing import assert_close

import rcf_torch as rcf

UNIFORM = {  # graph, edge resistance, node curvature, edge curvature
    "complete": (graphs.complete(7), 2 / 7, 1 / 7, 2),
    "cycle": (graphs.cycle(9), 8 / 9, 1 / 9, 4 / 8),
    "long cycle": (graphs.cycle(300), 299 / 300, 1 / 300, 4 / 299),
    "hypercube": (graphs.hypercube(4), 15 / 32, 1 / 16, 8 / 15),
    "petersen": (graphs.petersen(), 3 / 5, 1 / 10, 2 / 3),
}
TWO_TRIANGLES = torch.cat([graphs.complete(3), graphs.complete(3, first=3)], 1)


@pytest.mark.parametrize("name", UNIFORM)
def test_uniform_graphs(engine, name):
    edge_index, resistance, node, edge = UNIFORM[name]
    ones = torch.ones(edge_index.shape[1], dtype=torch.float64)
    curvature = engine(rcf.resistance_curvature, edge_index, ones)
    assert_close(engine(rcf.effective_resistance, edge_index, ones), resistance * ones)
    assert_close(curvature.node, torch.full_like(curvature.node, node))
    assert_close(curvature.edge, edge * ones)
    assert_close(engine(rcf.resistance_flow, edge_index, ones, n_iter=2), ones)
    assert engine(rcf.curvature_loss, edge_index, ones) < 1e-20


def test_tree(engine):
    edge_index = graphs.tree(70)
    degree = edge_index.flatten().bincount().float()
    curvature = engine(rcf.resistance_curvature, edge_index)
    assert_close(engine(rcf.effective_resistance, edge_index), torch.ones(69))
    assert_close(curvature.node, 1 - degree / 2)
    assert_close(curvature.edge, 4 - degree[edge_index].sum(0))


def test_resistors_in_series(engine):
    weight, pairs = torch.tensor([1, 0.1, 1]), graphs.edges([(0, 2), (3, 0), (1, 1)])
    expected = torch.tensor([11.0, 12, 0])
    assert_close(engine(rcf.effective_resistance, graphs.path(4), weight, pairs=pairs), expected)
    dense = graphs.matrix(graphs.path(4), weight)
    assert_close(engine(rcf.effective_resistance, dense, pairs=pairs), expected)


def test_two_triangles_and_a_lone_node(engine):
    resistance = engine(rcf.effective_resistance, graphs.matrix(TWO_TRIANGLES, n=7))
    within = torch.block_diag(torch.ones(3, 3), torch.ones(3, 3), torch.ones(1, 1))
    assert_close(resistance, torch.where(within > 0, 2 / 3, math.inf).fill_diagonal_(0))
    assert engine(rcf.resistance_curvature, TWO_TRIANGLES, num_nodes=7).node[6] == 1

    weight = torch.tensor([1.0, 2, 3, 4, 6, 9], requires_grad=True)
    flowed = engine(rcf.resistance_flow, TWO_TRIANGLES, weight, num_nodes=7)
    assert (flowed != weight).all()
    everything = engine(rcf.effective_resistance, graphs.matrix(TWO_TRIANGLES, weight, 7))
    (flowed.sum() + everything.sum()).backward()
    assert weight.grad.isfinite().all()


def test_cliques_joined_by_almost_nothing(engine):
    parts = [graphs.edges([(19, 20)]), graphs.complete(20), graphs.complete(20, first=20)]
    weight, expected = torch.ones(381), torch.full((381,), 0.1)
    weight[0], expected[0] = 1e-20, 1e20
    resistance = engine(rcf.effective_resistance, torch.cat(parts, 1), weight)
    assert_close(resistance, expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("scale", [1e-36, 1e-6, 1e6, 1e36])
def test_scale_leaves_node_curvature_alone(engine, scale):
    weight = (graphs.random_matrix(20) > 0).float()
    expected = engine(rcf.resistance_curvature, weight).node
    assert_close(engine(rcf.resistance_curvature, weight * scale).node, expected)


def test_weights_beyond_the_range_of_float32_shares(engine):
    weight = torch.tensor([1e-36, 1e30])
    resistance = engine(rcf.effective_resistance, graphs.matrix(graphs.star(2), weight))
    assert_close(resistance[0, 1:], 1 / weight, rtol=1e-6, atol=0)


def test_a_subnormal_weight_is_still_an_edge(engine):
    weight = graphs.matrix(graphs.path(3), torch.tensor([1, 1e-42]))
    assert_close(engine(rcf.resistance_curvature, weight).node, torch.tensor([0.5, 0, 0.5]))


def test_a_hub_does_not_amplify_rounding(engine):
    noise = 1e-7 * torch.randn(300, dtype=torch.float64)
    flowed = engine(rcf.resistance_flow, graphs.star(300), 1 + noise, n_iter=3, eta=0.8)
    assert (flowed - 1).abs().max() <= noise.abs().max()


@functools.cache
def wide_case(n, degree):
    torch.manual_seed(n)
    weight = graphs.random_matrix(n, degree=degree, decades=30, dtype=torch.float32)
    return weight, graphs.exact_resistance(weight)


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize(("n", "degree"), [(9, 4), (61, 0), (61, 60), (150, 1), (300, 6)])
def test_every_resistance_is_accurate_over_30_decades(engine, n, degree, dtype, bound):
    weight, exact = wide_case(n, degree)
    resistance = engine(rcf.effective_resistance, weight.to(dtype))
    assert_close(resistance.double(), exact, rtol=bound, atol=0)


@pytest.mark.parametrize("weight", [0.3, 0.7, 41.0])
def test_error_stays_small_along_a_chain(engine, weight):
    chain = graphs.matrix(graphs.path(300), torch.full((299,), weight))
    hops = (torch.arange(300.0)[:, None] - torch.arange(300.0)).abs()
    assert_close(engine(rcf.effective_resistance, chain), hops / weight, rtol=1e-5, atol=0)
