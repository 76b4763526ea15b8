"""The forms that a graph can take, and the errors for those it cannot."""

import math

import graphs
import pytest
import torch
from torch.testing import assert_close

import rcf_torch as rcf


def edge_curvature(*args, **options):
    return rcf.resistance_curvature(*args, **options).edge


per_edge = pytest.mark.parametrize(
    "function", [rcf.effective_resistance, edge_curvature, rcf.resistance_flow]
)
sizes = pytest.mark.parametrize("n", [12, 300])


@per_edge
@sizes
def test_listings_of_one_graph_agree(engine, function, n):
    edge_index, weight = graphs.random_graph(n)
    expected = engine(function, graphs.matrix(edge_index, weight))[tuple(edge_index)]
    assert_close(engine(function, edge_index, weight), expected)
    assert_close(engine(function, edge_index.flip(0).int(), weight[:, None]), expected)

    both = torch.cat([edge_index, edge_index.flip(0)], 1)
    order = torch.randperm(both.shape[1])
    listed = engine(function, both[:, order], weight.repeat(2)[order])
    assert_close(listed, expected.repeat(2)[order])


@per_edge
@sizes
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
@pytest.mark.filterwarnings("ignore:Sparse CS")
def test_sparse_tensors_keep_their_form(engine, function, layout, n):
    weight = graphs.random_matrix(n).requires_grad_()
    result = engine(function, weight.to_sparse().to_sparse(layout=layout))
    expected = engine(function, weight) * (weight > 0)
    assert result.layout == layout
    assert_close(result.to_dense(), expected)
    ours, dense = (torch.autograd.grad(y.sum(), weight)[0] for y in (result.to_dense(), expected))
    assert_close(ours, dense * (weight > 0))


@sizes
def test_loops_absent_edges_and_parallel_conductors(engine, n):
    edge_index, weight = graphs.random_graph(n)
    extra = torch.cat([edge_index[:, :1], graphs.edges([(3, 3), (0, n)])], 1)
    listed = torch.cat([edge_index, extra], 1)
    split = torch.cat([weight[:1] / 4, weight[1:], 3 * weight[:1] / 4, weight.new_tensor([5, 0])])

    plain = engine(rcf.effective_resistance, edge_index, weight)
    expected = torch.cat([plain, plain[:1], plain.new_tensor([0, math.inf])])
    assert_close(engine(rcf.effective_resistance, listed, split), expected)
    assert engine(edge_curvature, listed, split)[-2:].tolist() == [0, 0]
    factor = engine(rcf.resistance_flow, edge_index, weight) / weight
    factor = torch.cat([factor, factor[:1], factor.new_ones(2)])
    assert_close(engine(rcf.resistance_flow, listed, split), split * factor)


def test_a_matrix_keeps_its_loops_and_batch_shape(engine):
    weight = graphs.random_matrix(9)
    loops = torch.diag(torch.rand(9, dtype=torch.float64))
    flowed = engine(rcf.resistance_flow, (weight + loops).expand(2, 3, 9, 9))
    assert_close(flowed, (engine(rcf.resistance_flow, weight) + loops).expand(2, 3, 9, 9))
    assert torch.equal(engine(rcf.resistance_flow, weight + loops, n_iter=0), weight + loops)


@per_edge
@sizes
def test_two_directions_share_the_gradient(engine, function, n):
    edge_index, weight = graphs.random_graph(n)
    once, twice = weight.clone().requires_grad_(), weight.repeat(2).requires_grad_()
    incoming = torch.randn_like(weight)
    engine(function, edge_index, once).backward(incoming)
    both = torch.cat([edge_index, edge_index.flip(0)], 1)
    engine(function, both, twice)[: len(weight)].backward(incoming)
    assert_close(twice.grad, once.grad.repeat(2) / 2)


@pytest.mark.parametrize("n", [0, 1, 3, 300])
def test_graphs_without_edges(engine, n):
    nothing = torch.zeros(0, requires_grad=True)
    for graph, weight in (torch.zeros(n, n, requires_grad=True), None), (graphs.edges([]), nothing):
        form = graph if weight is None else weight
        curvature = engine(rcf.resistance_curvature, graph, weight, num_nodes=n)
        flowed = engine(rcf.resistance_flow, graph, weight, num_nodes=n)
        loss = engine(rcf.curvature_loss, graph, weight, num_nodes=n)
        assert engine(rcf.effective_resistance, graph, weight, num_nodes=n).shape == form.shape
        assert_close(curvature.node, torch.ones(n))
        assert_close([curvature.edge, flowed], [torch.zeros_like(form)] * 2)
        assert loss == 0
        (flowed.sum() + loss).backward()
        assert form.grad.isfinite().all()
    assert engine(rcf.resistance_flow, torch.zeros(0, n, n)).shape == (0, n, n)


@per_edge
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_low_precision_is_computed_in_float32(engine, function, dtype):
    weight = graphs.random_matrix(70, dtype=dtype)
    expected = engine(function, weight.float())
    assert_close(engine(function, weight), expected.to(dtype))
    with torch.autocast(engine.device, dtype):
        assert torch.equal(engine(function, weight.float()), expected)


def test_reduced_matmul_precision_costs_no_accuracy(engine):
    weight = graphs.random_matrix(600)
    torch.set_float32_matmul_precision("medium")
    try:
        resistance = engine(rcf.effective_resistance, weight.float())
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_close(resistance.double(), graphs.textbook_curvature(weight)[0], rtol=1e-5, atol=0)


def ones_with(value, place=(1, 2)):
    weight = torch.ones(3, 3)
    weight[place] = value
    return weight


PATH = graphs.path(3)
REFUSED = [
    ([ones_with(-1)], {}, r"graph\[1, 2\] is -1"),
    ([ones_with(math.nan)], {}, r"graph\[1, 2\] is nan"),
    ([ones_with(math.inf, (0, 0))], {}, r"graph\[0, 0\] is inf"),
    ([ones_with(0)], {}, r"pair \(1, 2\).*W = \(W \+ W.mT\) / 2"),
    ([ones_with(1.01)[None] * 1e-12], {}, r"pair \(1, 2\) of graph \[0\]"),
    ([ones_with(0).to_sparse()], {}, r"pair \(1, 2\).*W.t\(\)"),
    ([graphs.edges([(0, 1), (1, 0)]), torch.tensor([1.0, 2])], {}, r"pair \(0, 1\).*to_undirected"),
    ([PATH, torch.tensor([1, -2.0])], {}, r"edge_weight\[1\] is -2"),
    ([PATH, torch.ones(3)], {}, r"shape \(2,\)"),
    ([PATH], {"num_nodes": 2}, r"edge_index\[1, 1\] is 2"),
    ([PATH - 1], {}, r"edge_index\[0, 0\] is -1"),
    ([PATH], {"pairs": graphs.edges([(0, 3)])}, r"pairs\[1, 0\] is 3"),
    ([graphs.path(4).T], {}, "transpose"),
    ([graphs.path(4).float()], {}, "integer type"),
    ([torch.ones(3, 3, dtype=torch.int64)], {}, r"\.float\(\)"),
    ([torch.ones(3, 3), torch.ones(9)], {}, "its own weights"),
    ([torch.ones(3, 3)], {"num_nodes": 4}, "has 3 nodes"),
]


@pytest.mark.parametrize(("args", "options", "message"), REFUSED)
def test_errors_name_the_cause(engine, args, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        engine(rcf.effective_resistance, *args, **options)


@pytest.mark.parametrize(
    "options", [{"n_iter": -1}, {"n_iter": 1.5}, {"eta": math.nan}, {"rule": "x"}, {"backend": "x"}]
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        rcf.resistance_flow(PATH, **options)


def test_rounding_between_directions_is_accepted(engine):
    assert engine(rcf.effective_resistance, ones_with(1 + 1e-6))[1, 2] == pytest.approx(2 / 3)


def test_oversized_graphs_are_refused_at_once():
    with pytest.raises(ValueError, match="fallback holds at most"):
        rcf.effective_resistance(graphs.edges([(0, 10**6)]), backend="torch")
    with pytest.raises(ValueError, match="dense engine holds at most"):
        rcf.effective_resistance(torch.ones(1).expand(10**5, 10**5))
