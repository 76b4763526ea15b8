"""What holds on every graph."""

from functools import partial

import graphs
import pytest
import scipy.sparse.csgraph
import torch
from hypothesis import given
from torch.testing import assert_close

import rcf_torch as rcf

LOSSES = partial(rcf.curvature_loss, target=0.3, reduction="none")


@given(graphs.any_graphs(decades=(0, 1, 30)))
def test_foster_and_the_total_curvature(engine, graph):
    edge_index, weight, n = graph
    adjacency = (graphs.matrix(*graph) > 0).numpy()
    components, _ = scipy.sparse.csgraph.connected_components(adjacency)
    resistance = engine(rcf.effective_resistance, edge_index, weight, num_nodes=n)
    curvature = engine(rcf.resistance_curvature, edge_index, weight, num_nodes=n)
    assert float(weight @ resistance) == pytest.approx(n - components)
    assert float(curvature.node.sum()) == pytest.approx(components)


@given(graphs.any_graphs())
def test_order_and_padding_change_nothing(engine, graph):
    edge_index, weight, n = graph
    incoming = torch.randn_like(weight)

    def flow(edge_index, weight, incoming, n):
        weight = weight.clone().requires_grad_()
        flowed = engine(rcf.resistance_flow, edge_index, weight, n_iter=2, eta=0.8, num_nodes=n)
        return flowed, torch.autograd.grad(flowed, weight, incoming)[0]

    order, renamed = torch.randperm(len(weight)), torch.randperm(n + 5)[edge_index]
    expected = [part[order] for part in flow(edge_index, weight, incoming, n)]
    assert_close(list(flow(renamed[:, order], weight[order], incoming[order], n + 5)), expected)


@given(graphs.any_graphs(), graphs.any_graphs())
def test_other_graphs_change_nothing(engine, first, second):
    alone = engine(rcf.resistance_flow, first[0], first[1], n_iter=2)
    joined = torch.cat([first[0], second[0] + first[2]], 1), torch.cat([first[1], 50 * second[1]])
    assert_close(engine(rcf.resistance_flow, *joined, n_iter=2)[: len(alone)], alone)

    stacked = torch.stack([graphs.matrix(*graph[:2], 30) for graph in (first, second)])
    assert_close(engine(rcf.resistance_flow, stacked, n_iter=2)[0][tuple(first[0])], alone)


@given(graphs.any_graphs())
def test_scaling(engine, graph):
    weight = graphs.matrix(*graph)
    for function, power in (rcf.effective_resistance, -1), (rcf.resistance_flow, 1):
        assert_close(engine(function, 1e3 * weight) / 1e3**power, engine(function, weight))
    assert_close(engine(rcf.curvature_loss, 1e3 * weight), engine(rcf.curvature_loss, weight))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("rule", ["stable", "paper"])
def test_a_step_follows_its_formula(engine, rule, center):
    weight = graphs.random_matrix(25)
    resistance, _, curvature = graphs.textbook_curvature(weight)
    excess = curvature - curvature[weight > 0].mean() * center
    scale = max(2 / resistance[weight > 0].min(), curvature.abs().max())
    factor = torch.exp(0.01 * excess / scale) if rule == "stable" else 1 / (1 - 0.01 * excess)
    flowed = engine(rcf.resistance_flow, weight, eta=0.01, rule=rule, center=center)
    assert_close(flowed, weight * factor, rtol=1e-12, atol=0)


@pytest.mark.parametrize("target", [None, 0.3])
def test_the_loss_follows_its_formula(engine, target):
    weights = torch.stack([graphs.random_matrix(25) for _ in range(2)])
    expected = []
    for weight in weights:
        relative = graphs.textbook_curvature(weight)[2][weight > 0] / weight.sum(1).mean()
        expected.append((relative - (target or relative.mean())).square().mean())
    expected = torch.stack(expected)
    assert_close(engine(rcf.curvature_loss, weights, target=target, reduction="none"), expected)
    assert_close(engine(rcf.curvature_loss, weights, target=target), expected.mean())


def test_the_papers_rule_names_the_largest_safe_step(engine):
    weight = graphs.random_matrix(25, degree=10)
    with pytest.raises(ValueError, match="non-positive in step 1") as failure:
        engine(rcf.resistance_flow, weight, eta=5.0, rule="paper")
    safe = float(str(failure.value).split("than ")[1].split(". ")[0])
    assert (engine(rcf.resistance_flow, weight, eta=0.999 * safe, rule="paper") >= 0).all()
    with pytest.raises(ValueError, match="non-positive"):
        engine(rcf.resistance_flow, weight, eta=1.001 * safe, rule="paper")


@pytest.mark.parametrize("n", [1, 3, 4, 13, 67, 130, 250, 601])
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 5e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize("function", [rcf.effective_resistance, rcf.resistance_flow, LOSSES])
def test_kernels_match_their_twins(native, function, dtype, bound, n):
    """The sizes cross every change of blocking, and of memory on the GPU."""
    twin = native._replace(backend="torch")
    parts = [graphs.random_matrix(n, dtype=dtype, connected=c) for c in (True, False)]
    weight = (torch.stack(parts) + torch.eye(n)).requires_grad_()
    ours, theirs = native(function, weight), twin(function, weight)
    incoming = torch.randn_like(ours)
    assert_close(ours, theirs, rtol=bound, atol=0)
    ours, theirs = (torch.autograd.grad(y, weight, incoming)[0] for y in (ours, theirs))
    assert_close(ours, theirs, rtol=0, atol=bound * float(theirs.abs().max()))


def test_long_sums_of_equal_terms_keep_their_digits(engine):
    """A star whose hub comes first fills up to a complete graph."""
    star = torch.zeros(1500, 1500)
    star[0, 1:] = star[1:, 0] = 1
    between_leaves = engine(rcf.effective_resistance, star)[1:, 1:]
    assert_close(between_leaves, 2 - 2 * torch.eye(1499), rtol=1.5e-5, atol=0)


@pytest.mark.parametrize("shape", [(300, 20), (1, 700)])
def test_runs_repeat_exactly_and_threads_change_nothing(native, shape, set_threads):
    weight = torch.stack([graphs.random_matrix(shape[1]).float() for _ in range(shape[0])])
    first = native(rcf.resistance_flow, weight)
    assert torch.equal(native(rcf.resistance_flow, weight), first)
    for count in (1, 3):
        set_threads(count)
        assert_close(native(rcf.resistance_flow, weight), first)
