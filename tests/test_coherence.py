"""Coherence and its flow, exact and sketched, and iterative solves."""

from functools import partial

import graphs
import mpmath
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_gradients import assert_same_with_gradient
from test_laplacian import SPARSE, close, gradients, laplacian
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch._runtime import memory
from rcf_torch.engines.dense.blocked_engine import BLOCKED
from rcf_torch.engines.sparse import planning

flow = partial(rcf.resistance_flow, rule="coherence")


def by_definition(weight, leak=0.03):
    degree = weight.sum(-1)
    green = torch.linalg.inv(laplacian(weight) + torch.diag(leak * degree + (degree == 0)))
    return green / green.diagonal().outer(green.diagonal()).sqrt()


def flow_by_definition(edge_index, weight, n, steps=3, eta=1.0, center=True):
    reached = rcf.effective_resistance(graphs.matrix(edge_index, weight.detach(), n)).isfinite()
    together = reached[edge_index[0]][:, edge_index[0]].double()
    for _ in range(steps):
        score = by_definition(graphs.matrix(edge_index, weight, n))[tuple(edge_index)].log()
        weight = weight * torch.exp(eta * (score - center * (together @ score) / together.sum(1)))
    return weight


def in_high_precision(weight, leak):
    with mpmath.workdps(120):
        system = -mpmath.matrix(weight.tolist())
        for i, row in enumerate(weight.tolist()):
            system[i, i] = (1 + mpmath.mpf(leak)) * mpmath.fsum(row)
        z, nodes = system**-1, range(len(weight))
        rows = [[float(z[i, j] / mpmath.sqrt(z[i, i] * z[j, j])) for j in nodes] for i in nodes]
    return torch.tensor(rows, dtype=torch.float64)


@pytest.mark.parametrize("nodes", [None, SPARSE])
@given(
    graph=graphs.any_graphs(most_nodes=60, decades=(0, 2)), leak=st.sampled_from([0.003, 0.03, 2])
)
def test_values_and_gradients_follow_the_definition(engine, nodes, graph, leak):
    edge_index, weight, n = graph
    nodes = nodes if nodes and engine.backend == "native" else n
    pairs = torch.cat([edge_index, torch.randint(n, (2, 9))], 1)
    expected = by_definition(graphs.matrix(edge_index, weight.requires_grad_(), n), leak)[
        tuple(pairs)
    ]
    found = engine(rcf.coherence, edge_index, weight, leak=leak, num_nodes=nodes, pairs=pairs)
    close([found, *gradients(found, weight)], [expected, *gradients(expected, weight)])


@pytest.mark.parametrize("decades", [0, 7, 12, 30])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_each_value_keeps_its_digits(engine, decades, dtype, tolerance):
    edge_index, weight = graphs.random_graph(45, decades=decades, dtype=dtype)
    matrix = graphs.matrix(edge_index, weight)
    exact, limits = (
        in_high_precision(matrix, 0.03),
        {"rtol": tolerance, "atol": torch.finfo(dtype).tiny},
    )
    assert_close(engine(rcf.coherence, matrix).double(), exact, **limits)
    for nodes in 45, SPARSE:
        found = engine(rcf.coherence, edge_index, weight, num_nodes=nodes)
        assert_close(found.double(), exact[tuple(edge_index)], **limits)


@pytest.mark.parametrize("nodes", [60, SPARSE])
def test_float32_gradients_of_weak_edges(engine, nodes):
    edge_index, weight = graphs.random_graph(60, decades=10)
    incoming = torch.randn(len(weight))

    def by_log_weight(weight):
        found = engine(rcf.coherence, edge_index, weight.requires_grad_(), num_nodes=nodes)
        return torch.autograd.grad(found.log(), weight, incoming.to(weight.dtype))[0] * weight

    assert graphs.relative_error(by_log_weight(weight.float()), by_log_weight(weight)) < 1e-4


@pytest.mark.parametrize("n", [131, 530, 1500])
def test_large_fronts(native, n):
    edge_index, weight = graphs.random_graph(n, degree=10)
    matrix = graphs.matrix(edge_index, weight.requires_grad_())
    expected = by_definition(matrix)[tuple(edge_index)]
    blocked = BLOCKED.coherence(matrix.to(native.device), 0.03).cpu()
    dense = native(rcf.coherence, matrix)
    for found in (
        native(rcf.coherence, edge_index, weight),
        *(c[tuple(edge_index)] for c in (dense, blocked)),
    ):
        close([found, *gradients(found, weight)], [expected, *gradients(expected, weight)])


@pytest.mark.parametrize("method", ["exact", "sketch"])
@pytest.mark.parametrize("nodes", [6, SPARSE])
def test_loops_lone_nodes_and_components(engine, method, nodes):
    edge_index = graphs.edges([(0, 1), (2, 3), (3, 4), (1, 1)])
    pairs = graphs.edges([(5, 5), (0, 0), (0, 2), (5, 1)])
    run = partial(engine, rcf.coherence, method=method, num_nodes=nodes)
    assert run(edge_index, pairs=pairs).tolist() == [1, 1, 0, 0]
    found = run(edge_index)
    assert found[0] == pytest.approx(1 / 1.03, rel=1e-6 if method == "exact" else 0.02)
    assert_close(run(edge_index, torch.tensor([1e-5, 1e4, 1e4, 7])), found)
    assert run(graphs.edges([])).shape == (0,)


@pytest.mark.parametrize("nodes", [None, SPARSE])
@given(
    graph=graphs.any_graphs(decades=(0, 1)),
    options=st.sampled_from(
        [{}, {"eta": 0.3}, {"eta": -0.5}, {"center": False}, {"eta": 5, "steps": 1}]
    ),
)
def test_the_flow_follows_the_definition(engine, nodes, graph, options):
    edge_index, weight, n = graph
    nodes = nodes if nodes and engine.backend == "native" else n
    expected = flow_by_definition(edge_index, weight.requires_grad_(), n, **options)
    given_options = {"n_iter" if name == "steps" else name: v for name, v in options.items()}
    found = engine(flow, edge_index, weight, num_nodes=nodes, **given_options)
    assert_close(found, expected, rtol=1e-9, atol=0)
    assert_close(*(gradients(y.log(), weight) for y in (found, expected)), rtol=1e-7, atol=1e-7)
    single = engine(flow, edge_index, weight.detach().float(), num_nodes=nodes, **given_options)
    assert_close(single.double(), expected, rtol=2e-3, atol=1e-20)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("decades", [1, 12])
def test_ten_steps_keep_every_edge_and_a_finite_gradient(engine, dtype, decades):
    edge_index, weight = graphs.random_graph(80, decades=decades, dtype=dtype)
    results = []
    for nodes in 80, SPARSE:
        found = engine(flow, edge_index, weight.requires_grad_(), n_iter=10, num_nodes=nodes)
        assert ((found > 0) & found.isfinite()).all()
        assert found.log().mean().item() == pytest.approx(weight.log().mean().item(), abs=1e-4)
        assert torch.autograd.grad(found.sum(), weight, retain_graph=True)[0].isfinite().all()
        results.append([found.log(), gradients(found.log().double(), weight)[0] * weight])
    if dtype == torch.float64:  # The floor holds many edges, and the kernel must agree on them.
        assert_close(*results, rtol=1e-6, atol=1e-6)


def test_half_precision_keeps_every_edge(engine):
    edge_index, weight = graphs.random_graph(50, dtype=torch.float16)
    assert (engine(flow, edge_index, weight) > 0).all()


def test_a_matrix_keeps_its_loops(engine):
    weight = graphs.random_matrix(9).requires_grad_()
    loops = 100 * torch.eye(9)
    with_loops, without = engine(flow, weight + loops), engine(flow, weight) + loops
    close(with_loops, without)
    close(*(gradients(y, weight)[0] * (1 - torch.eye(9)) for y in (with_loops, without)))


def test_the_flow_weakens_a_short_cut(engine):
    x = torch.cat([torch.randn(100, 5), torch.randn(100, 5) + 20])
    edge_index, weight = rcf.knn_graph(x, 8)
    edge_index = torch.cat([edge_index, graphs.edges([(0, 100), (100, 0)])], 1)
    flowed = engine(flow, edge_index, torch.ones(len(weight) + 2))
    assert flowed[-1] < flowed[:-2].min() / 3


@pytest.mark.parametrize("n_iter", [0, 3])
def test_the_layer_takes_the_rule(engine, n_iter):
    x = torch.randn(37, 6, dtype=torch.float64, device=engine.device)
    x[20:] += 50

    def mixed(x):
        edge_index, weight = rcf.dgsl_rcf(x, 5, n_iter=n_iter, rule="coherence", leak=0.1)
        graph = 0.1 * x.new_zeros(37, 37).index_put(tuple(edge_index), weight)
        return (x + graph @ x) / (1 + graph.sum(1, keepdim=True))

    layer = rcf.GeometricFlowLayer(5, n_iter, rule="coherence", leak=0.1, backend=engine.backend)
    assert_same_with_gradient(layer, mixed, x)


@pytest.mark.parametrize("name", graphs.AWKWARD_BATCHES)
def test_awkward_batches_stay_finite(engine, name):
    x = graphs.AWKWARD_BATCHES[name]().to(engine.device).requires_grad_()
    layer = rcf.GeometricFlowLayer(5, rule="coherence", backend=engine.backend)
    (layer(x) * torch.randn_like(x)).sum().backward()
    assert x.grad.isfinite().all()


GRAPHS = {
    "random": lambda: graphs.random_graph(1500, degree=13, decades=0),
    "embeddings": lambda: rcf.knn_graph(torch.randn(1500, 30), 15),
    "plane": lambda: rcf.knn_graph(torch.randn(1500, 2), 8),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_sketch_is_close_and_seeded(engine, name):
    graph = GRAPHS[name]()
    exact, state = rcf.coherence(*graph), torch.get_rng_state()
    run = partial(engine, rcf.coherence, *graph, method="sketch")
    found = run()
    assert (found / exact - 1).abs().median() < 0.07
    assert (run(sketch_size=1000) / exact - 1).abs().median() < 0.03
    assert torch.equal(run(), found)
    assert not torch.equal(run(seed=1), found)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_sketch_is_the_same_in_every_form_and_has_a_gradient(engine):
    edge_index, weight = graphs.random_graph(25)
    run = partial(engine, rcf.coherence, method="sketch", sketch_size=70, leak=0.3)
    matrix = graphs.matrix(edge_index, weight)
    close(run(torch.stack([matrix, matrix]))[1][tuple(edge_index)], run(edge_index, weight))
    close(run(edge_index, weight.clone().requires_grad_()), run(edge_index, weight))
    assert torch.autograd.gradcheck(
        partial(run, edge_index), weight.requires_grad_(), fast_mode=True
    )


def test_graphs_that_fill_in_are_sent_to_the_sketch(monkeypatch):
    edge_index, weight = graphs.random_graph(9000, degree=12, dtype=torch.float32)
    small = graphs.random_graph(500)
    close(flow(*small, method="auto"), flow(*small))
    monkeypatch.setattr(memory, "available", lambda: 10**8)
    with pytest.raises(MemoryError, match="method='sketch'"):
        flow(edge_index, weight)
    monkeypatch.setattr(planning, "analyse", None)
    sketched = flow(edge_index, weight, method="sketch", n_iter=1)
    assert (sketched > 0).all()
    assert torch.equal(flow(edge_index, weight, method="auto", n_iter=1), sketched)


@pytest.mark.parametrize("form", ["edges", "matrix"])
@given(
    graph=graphs.any_graphs(most_nodes=60, decades=(0, 3)), grounded=st.sampled_from([0, 0.2, 1])
)
def test_iterative_solves_match_the_factor(engine, form, graph, grounded):
    edge_index, weight, n = graph
    ground = (torch.rand(n).double() + 0.1) * (torch.rand(n) < grounded)
    rhs = torch.randn(n, 3).double() * torch.tensor([1, 0, 1e-30])
    inputs = weight.requires_grad_(), ground.requires_grad_(), rhs.requires_grad_()
    given_graph = (
        (edge_index, weight) if form == "edges" else (graphs.matrix(edge_index, weight, n),)
    )
    run = partial(engine, rcf.laplacian_solve, *given_graph, rhs=rhs, ground=ground, num_nodes=n)
    found, exact = run(method="iterative"), run()
    assert_close(
        [found, *gradients(found, *inputs)],
        [exact, *gradients(exact, *inputs)],
        rtol=1e-6,
        atol=1e-6,
    )


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-9])
def test_an_iterative_solve_meets_its_tolerance_or_fails(engine, tol):
    edge_index, weight = graphs.random_graph(900, dtype=torch.float32)
    rhs, system = (
        torch.randn(900, 2),
        laplacian(graphs.matrix(edge_index, weight.double())) + torch.eye(900) / 8,
    )
    run = partial(
        engine, rcf.laplacian_solve, edge_index, weight, rhs=rhs, ground=1 / 8, method="iterative"
    )
    assert (system @ run(tol=tol).double() - rhs).norm() < max(tol, 1e-6) * rhs.norm()
    with pytest.raises(RuntimeError, match=r"did not converge: after 2 steps.*max_iter"):
        run(tol=tol, max_iter=2)


@pytest.mark.parametrize("n", [10, 300])
def test_the_sketch_and_the_iterative_solve_compile(engine, n):
    torch.compiler.reset()
    edge_index, weight = (part.to(engine.device) for part in graphs.random_graph(n))
    options, rhs = {"num_nodes": n, "backend": engine.backend}, torch.randn(n).to(weight)

    def score(weight):
        solved = rcf.laplacian_solve(
            edge_index, weight, rhs=rhs, ground=1, method="iterative", **options
        )
        return (
            solved.square().sum()
            + rcf.coherence(
                edge_index, weight, method="sketch", sketch_size=8, leak=2, **options
            ).sum()
        )

    assert_same_with_gradient(
        torch.compile(score, fullgraph=True, backend="aot_eager"), score, weight
    )


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (rcf.coherence, {"leak": 0}, "leak must be positive"),
        (rcf.coherence, {"method": "fast"}, "method must be"),
        (rcf.coherence, {"sketch_size": 0}, "sketch_size"),
        (rcf.coherence, {"method": "sketch", "leak": 1e-9}, "products to sketch"),
        (rcf.resistance_flow, {"method": "sketch"}, "goes with rule='coherence'"),
        (rcf.resistance_flow, {"leak": 0.1}, "goes with rule='coherence'"),
    ],
)
def test_bad_options_are_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(graphs.path(3), **options)


def test_a_faint_edge_has_a_right_gradient_in_float32(engine):
    weight = torch.rand(20, 20, dtype=torch.float64).triu(1)
    weight[0, 1] = 1e-9

    def gradient(weight):
        weight = (weight + weight.T).requires_grad_()
        flowed = engine(rcf.resistance_flow, weight, rule="coherence")
        return torch.autograd.grad(flowed.square().sum(), weight)[0].double()

    torch.testing.assert_close(gradient(weight.float()), gradient(weight), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("n", [12, 300])
def test_torch_func_agrees_with_autograd_on_a_list(engine, n):
    edge_index, weight = rcf.knn_graph(torch.randn(n, 2, dtype=torch.float64), 4)
    plan = rcf.Plan(edge_index)

    def score(weight):
        return rcf.coherence(plan, weight, backend=engine.backend).square().sum()

    expected = torch.autograd.functional.jacobian(score, weight)
    torch.testing.assert_close(torch.func.grad(score)(weight), expected)
