"""Numbers that float32 cannot hold, and checks where values cannot be read."""

import math
from functools import partial

import graphs
import pytest
import torch
from torch.testing import assert_close

import rcf_torch as rcf


def edge_curvature(*args, **options):
    return rcf.resistance_curvature(*args, **options).edge


FUNCTIONS = rcf.effective_resistance, edge_curvature, rcf.resistance_flow, rcf.curvature_loss
each_function = pytest.mark.parametrize("function", FUNCTIONS)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def value_and_gradient(function, x):
    x = x.detach().requires_grad_()
    result = function(x)
    incoming = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return result, torch.autograd.grad(result, x, incoming.to(result))[0]


@pytest.mark.parametrize("spread", [3, 6, 10])
def test_gaussian_weights_give_the_eager_loss_when_traced(spread):
    def loss(x):
        return rcf.curvature_loss(torch.exp(-(x[:, None] - x).square().sum(-1)))

    x = spread * torch.randn(40, 2)
    value, gradient = value_and_gradient(loss, x)
    assert gradient.isfinite().all()
    assert_close(value_and_gradient(compiled(loss), x), (value, gradient), rtol=1e-4, atol=1e-6)
    by_transform = torch.func.grad(loss)(x)
    assert_close(by_transform, torch.autograd.functional.jacobian(loss, x), rtol=1e-4, atol=1e-6)


@each_function
@pytest.mark.parametrize("n", [6, 300])
def test_bad_lists_give_nan_or_an_error_when_compiled(function, n):
    edge_index = torch.cat([graphs.cycle(n), graphs.edges([(1, 0)])], 1)
    weight = torch.ones(n + 1)
    run = compiled(partial(function, num_nodes=n))
    assert run(edge_index, weight).isfinite().all()
    for entry, value in (2, math.nan), (2, -0.5), (2, math.inf), (n, 2):
        assert run(edge_index, weight.index_fill(0, torch.tensor(entry), value)).isnan().all()
    for node in -1, n:
        stray = edge_index.index_fill(1, torch.tensor(3), node)
        if n > 256:
            with pytest.raises(IndexError, match="out of range"):
                run(stray, weight)
        else:
            assert run(stray, weight).isnan().all()


@each_function
def test_bad_matrices_give_nan_when_mapped(function):
    weights = torch.ones(4, 5, 5)
    weights[1, 0, 1] = weights[1, 1, 0] = -1
    weights[2, 2, 2] = math.nan
    weights[3, 4, 0] = 0
    results = torch.vmap(function)(weights)
    assert_close(results[0], function(weights[0]))
    assert results[1:].isnan().all()
    assert torch.func.grad(lambda w: function(w).sum())(weights[1]).isnan().any()


def test_bad_pairs_and_points_give_nan_when_compiled():
    between = compiled(lambda pairs: rcf.effective_resistance(torch.ones(4, 4), pairs=pairs))
    assert_close(between(graphs.edges([(0, 3)])), torch.tensor([0.5]))
    assert between(graphs.edges([(0, -1)])).isnan().all()
    x = torch.randn(20, 3)
    x[4, 1] = math.nan
    assert compiled(lambda x: rcf.knn_graph(x, 3)[1])(x).isnan().all()


@pytest.mark.parametrize("heavy", [2000, 10**6, 10**8])
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
@pytest.mark.parametrize("num_nodes", [6, 300])
def test_heavy_edges_keep_their_curvature(engine, heavy, dtype, num_nodes):
    """On a cycle, p_i is the share of the total resistance that i's two edges hold, halved."""
    weight = torch.tensor([heavy, heavy, heavy, 2, 2, 2])
    length = 1 / weight.double()
    node = (length + length.roll(1)) / length.sum() / 2
    expected = 2 * (node + node.roll(-1)) / (length * (1 - length / length.sum()))
    found = engine(edge_curvature, graphs.cycle(6), weight.to(dtype), num_nodes=num_nodes)
    assert_close(found, expected.float())
    matrix = graphs.matrix(graphs.cycle(6), weight.float())
    assert_close(engine(edge_curvature, matrix)[1, 2], expected[1].float())


@pytest.mark.parametrize("spread", [3e-3, 1e-3, 1e-4])
@pytest.mark.parametrize("module", [rcf.CurvatureLoss, partial(rcf.GeometricFlowLayer, lam=1)])
def test_tight_classes_give_what_float64_gives(engine, module, spread):
    centres = torch.nn.functional.normalize(torch.randn(8, 48)).repeat(12, 1)
    x = torch.nn.functional.normalize(centres + spread * torch.randn(96, 48)).to(engine.device)
    found = value_and_gradient(module(k=7, backend=engine.backend), x)
    expected = value_and_gradient(module(k=7, backend="torch"), x.double())
    assert graphs.relative_error(found[0], expected[0]) < 1e-5
    assert graphs.relative_error(found[1], expected[1]) < 1e-4


def test_results_beyond_their_type_are_refused(engine):
    long_path = graphs.path(101), torch.full((100,), 1e-3, dtype=torch.float16)
    with pytest.raises(ValueError, match=r"which torch\.float16 cannot hold"):
        engine(rcf.effective_resistance, *long_path, pairs=graphs.edges([(0, 100)]))
    with pytest.raises(ValueError, match=r"which torch\.float16 cannot hold"):
        engine(edge_curvature, torch.full((9, 9), 5e4, dtype=torch.float16))
    with pytest.raises(ValueError, match=r"which torch\.float32 cannot hold"):
        engine(rcf.effective_resistance, graphs.path(3), torch.tensor([1, 1e-41]))
    paw = graphs.edges([(0, 1), (1, 2), (2, 0), (2, 3)])
    with pytest.raises(ValueError, match=r"leave the range of torch\.float16"):
        engine(rcf.resistance_flow, paw, torch.full((4,), 65000, dtype=torch.float16))


@each_function
@pytest.mark.parametrize("n", [4, 300])
def test_weights_beyond_float64_are_refused(engine, function, n):
    weight = torch.ones(n, dtype=torch.float64)
    with pytest.raises(ValueError, match=r"is 1e\+308, but weights must be at most 1e\+150"):
        engine(function, graphs.cycle(n), 1e308 * weight)
    with pytest.raises(ValueError, match=r"at most 1e\+150"):
        engine(function, graphs.matrix(graphs.cycle(n), 1e200 * weight))
    weight[0] = 1e-310  # Beside a way round, it changes nothing.
    assert engine(function, graphs.cycle(n), weight).isfinite().all()
    weight[2] = 1e-310
    with pytest.raises(ValueError, match="only weights below 1e-290 join"):
        engine(function, graphs.cycle(n), weight)
