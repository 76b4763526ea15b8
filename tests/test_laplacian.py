"""Solves, spanning trees and total resistance, against dense float64 algebra."""

import math
from functools import partial

import graphs
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_gradients import assert_same_with_gradient
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch._runtime import memory
from rcf_torch.engines import choice
from rcf_torch.engines.dense.blocked_engine import BLOCKED
from rcf_torch.engines.factor.elimination import factorise
from rcf_torch.engines.factor.green import green
from rcf_torch.engines.factor.solve import solve

SPARSE = 270  # Past the dense engine's share of edge lists.
close = partial(assert_close, rtol=1e-9, atol=1e-9)


def laplacian(weight):
    return torch.diag_embed(weight.sum(-1)) - weight


def projection_onto_floating(weight, ground):
    """Onto the constants of each component that has no ground."""
    reached = rcf.effective_resistance(weight.detach()).isfinite().double()
    floats = (reached @ ground.detach()) == 0
    return reached / reached.sum(-1) * floats


def dense_answers(weight, ground, rhs):
    constants = projection_onto_floating(weight, ground)
    system = laplacian(weight) + torch.diag(ground) + constants
    sizes = constants.diagonal()[constants.diagonal() > 0]  # 1/m for each node of such a component
    trees = torch.logdet(system) + (sizes * sizes.log()).sum()
    return torch.linalg.solve(system, rhs) - constants @ rhs, trees


def gradients(result, *inputs):
    incoming = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).double()
    return torch.autograd.grad(result, inputs, incoming, retain_graph=True, materialize_grads=True)


@pytest.mark.parametrize("nodes", [None, SPARSE])
@given(
    graph=graphs.any_graphs(most_nodes=70, decades=(0, 2)),
    grounded=st.sampled_from([0, 0.1, 1]),
    columns=st.sampled_from([1, 5, 40]),
)
def test_values_and_gradients_match_dense_algebra(engine, nodes, graph, grounded, columns):
    edge_index, weight, n = graph
    n = nodes if nodes and engine.backend == "native" else n
    ground = (torch.rand(n).double() + 0.1) * (torch.rand(n) < grounded)
    rhs = torch.randn(n, columns).double()
    inputs = weight.requires_grad_(), ground.requires_grad_(), rhs.requires_grad_()
    matrix = graphs.matrix(edge_index, weight, n)
    is_grounded = projection_onto_floating(matrix, ground).diagonal() == 0
    options = {"ground": ground, "num_nodes": n}
    found = (
        engine(rcf.laplacian_solve, edge_index, weight, rhs=rhs, **options),
        engine(rcf.log_spanning_trees, edge_index, weight, **options),
    )
    for ours, dense in zip(found, dense_answers(matrix, ground * is_grounded, rhs), strict=True):
        close(ours, dense)
        close(gradients(ours, *inputs), gradients(dense, *inputs))


@pytest.mark.parametrize("nodes", [None, SPARSE])
@given(graph=graphs.any_graphs(most_nodes=70, decades=(0, 3)))
def test_total_resistance_is_the_sum_over_pairs(engine, nodes, graph):
    edge_index, weight, n = graph
    nodes = nodes if nodes and engine.backend == "native" else n
    ours = engine(rcf.total_resistance, edge_index, weight.requires_grad_(), num_nodes=nodes)
    pairs = rcf.effective_resistance(graphs.matrix(edge_index, weight, n))
    expected = pairs.nan_to_num(posinf=0).sum() / 2
    close(ours, expected)
    close(gradients(ours, weight), gradients(expected, weight))


@pytest.mark.parametrize("n", [131, 530, 2500])
def test_large_fronts(native, n):
    edge_index, weight = graphs.random_graph(n, degree=10)
    ground, rhs = torch.rand(n).double() / 10, torch.randn(n, 37).double()
    weight.requires_grad_()
    matrix = graphs.matrix(edge_index, weight)
    potentials, trees = dense_answers(matrix, ground, rhs)
    for graph in (edge_index, weight), (matrix,):
        found = native(rcf.laplacian_solve, *graph, rhs=rhs, ground=ground)
        close([found, *gradients(found, weight)], [potentials, *gradients(potentials, weight)])
        close(native(rcf.log_spanning_trees, *graph, ground=ground), trees)
    total = native(rcf.total_resistance, edge_index, weight)
    expected = rcf.effective_resistance(matrix).sum() / 2
    close([total, *gradients(total, weight)], [expected, *gradients(expected, weight)])


def test_the_blocked_engine_of_large_graphs_on_a_gpu(device):
    weight = graphs.random_matrix(150, connected=False).to(device)
    ground, rhs = torch.rand(150).double().to(device), torch.randn(150, 3).double().to(device)
    inverse = torch.linalg.inv(laplacian(weight) + torch.diag(ground))
    close(solve(factorise(BLOCKED, weight, ground), rhs), inverse @ rhs)
    close(green(BLOCKED, weight, ground), (inverse, inverse.diagonal()))


def test_known_answers(engine):
    assert_close(engine(rcf.log_spanning_trees, graphs.petersen()).exp(), torch.tensor(2000.0))
    assert engine(rcf.log_spanning_trees, graphs.tree(400)) == pytest.approx(0, abs=1e-4)
    assert_close(engine(rcf.total_resistance, graphs.cycle(300)), torch.tensor((300**3 - 300) / 12))
    assert_close(engine(rcf.total_resistance, torch.ones(2, 3, 7, 7)), torch.full((2, 3), 6.0))
    for n in 0, 1, 300:
        nothing = graphs.edges([]), torch.zeros(0)
        assert engine(rcf.total_resistance, *nothing, num_nodes=n) == 0
        assert engine(rcf.log_spanning_trees, *nothing, num_nodes=n) == 0
        found = engine(rcf.laplacian_solve, *nothing, rhs=torch.ones(n), ground=4, num_nodes=n)
        assert_close(found, torch.full((n,), 0.25))


@pytest.mark.parametrize("n", [9, 300])
def test_pinned_nodes_stay_at_zero(engine, n):
    edge_index, weight = graphs.random_graph(n)
    is_free = torch.arange(n) % 4 != 0
    ground, rhs = torch.where(is_free, 0, math.inf), torch.randn(n).double()
    system = laplacian(graphs.matrix(edge_index, weight.requires_grad_()))[is_free][:, is_free]
    expected = torch.zeros_like(rhs).masked_scatter(
        is_free, torch.linalg.solve(system, rhs[is_free])
    )
    found = engine(rcf.laplacian_solve, edge_index, weight, rhs=rhs, ground=ground)
    close([found, *gradients(found, weight)], [expected, *gradients(expected, weight)])
    close(engine(rcf.log_spanning_trees, edge_index, weight, ground=ground), system.logdet())


@pytest.mark.parametrize("nodes", [40, SPARSE])
def test_float32_keeps_each_potential_over_wide_weights(engine, nodes):
    edge_index, weight = graphs.random_graph(40, decades=12, dtype=torch.float32)
    options = {"rhs": torch.eye(nodes, 3), "ground": 1e-3, "num_nodes": nodes}
    exact = rcf.laplacian_solve(edge_index, weight.double(), **options)
    assert_close(
        engine(rcf.laplacian_solve, edge_index, weight, **options), exact.float(), rtol=1e-5, atol=0
    )


def test_the_gradient_of_the_spanning_trees_survives_a_faint_ground(engine):
    edge_index, weight = graphs.random_graph(SPARSE, dtype=torch.float32)
    engine(rcf.log_spanning_trees, edge_index, weight.requires_grad_(), ground=1e-12).backward()
    assert_close(weight.grad, rcf.effective_resistance(edge_index, weight), rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("batch", "shape", "result"),
    [
        ((), (4, 6, 2), (4, 6, 2)),
        ((3,), (6,), (3, 6)),
        ((3,), (3, 6), (3, 6)),
        ((3,), (6, 2), (3, 6, 2)),
        ((3, 1), (5, 1, 4, 6, 2), (5, 3, 4, 6, 2)),
        ((3,), (3, 6, 0), (3, 6, 0)),
    ],
)
def test_batches_broadcast(engine, batch, shape, result):
    weight = torch.rand(*batch, 6, 6).double()
    weight, ground, rhs = (
        weight + weight.mT,
        torch.rand(*batch, 6).double(),
        torch.randn(shape).double(),
    )
    found = engine(rcf.laplacian_solve, weight, rhs=rhs, ground=ground)
    assert found.shape == result
    close(found, torch.linalg.solve(laplacian(weight) + torch.diag_embed(ground), rhs))


FUNCTIONS = {
    "solve": lambda *graph, **options: rcf.laplacian_solve(*graph, **options),
    "trees": lambda *graph, rhs, **options: rcf.log_spanning_trees(*graph, **options),
    "total": lambda *graph, rhs, ground, **options: rcf.total_resistance(*graph, **options),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
@pytest.mark.parametrize("n", [12, 300])
@pytest.mark.filterwarnings("ignore:Sparse CS")
def test_every_form_gives_the_same(engine, function, n):
    edge_index, weight = graphs.random_graph(n)
    matrix, options = graphs.matrix(edge_index, weight), {"rhs": torch.randn(n), "ground": 0.5}
    expected = engine(function, edge_index, weight, **options)
    loops = graphs.edges([(1, 1)])
    both = torch.cat([edge_index, loops, edge_index.flip(0)], 1)
    forms = (
        (matrix + torch.eye(n),),
        (matrix.to_sparse(),),
        (matrix.to_sparse_csr(),),
        (both.int(), torch.cat([weight, weight[:1], weight])),
        (rcf.Plan(edge_index.to(engine.device)), weight),
    )
    for form in forms:
        close(engine(function, *form, **options), expected)
    with torch.autocast(engine.device, torch.bfloat16):
        assert_close(engine(function, edge_index, weight.float(), **options), expected.float())


@each_function
@pytest.mark.parametrize("nodes", [7, SPARSE])
def test_first_and_second_derivatives(engine, function, nodes):
    edge_index = graphs.edges([(0, 1), (1, 2), (2, 0), (2, 3), (4, 5), (5, 6)])
    nodes = nodes if engine.backend == "native" else 7

    def run(weight, ground, rhs):  # The second component floats.
        ground, rhs = (torch.cat([v, v.new_zeros(nodes - len(v))]) for v in (ground, rhs))
        found = engine(function, edge_index, weight, ground=ground, rhs=rhs, num_nodes=nodes)
        return found.flatten()[:7]

    inputs = [(0.5 + torch.rand(size).double()).requires_grad_() for size in (6, 3, 7)]
    assert gradcheck(run, inputs)
    assert gradgradcheck(run, inputs, fast_mode=True)


@each_function
def test_func_transforms(engine, function):
    weights = torch.stack([graphs.random_matrix(7, degree=2, connected=c) for c in (True, False)])
    options = {"rhs": torch.randn(7, 2).double(), "ground": torch.eye(7)[0]}

    def score(weight):
        return engine(function, weight, **options).square().sum()

    expected = torch.stack([torch.autograd.functional.jacobian(score, w) for w in weights])
    close(torch.vmap(torch.func.grad(score))(weights), expected)


class Everything(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, weight, edge_index, rhs):
        options = self.options | {"rhs": rhs, "ground": weight[0] * (rhs > 0)}
        return sum(
            f(edge_index, weight, **options).square().sum().log() for f in FUNCTIONS.values()
        )


@pytest.mark.parametrize("n", [10, 300])
def test_compile_and_export(engine, n):
    torch.compiler.reset()
    edge_index, weight = graphs.random_graph(n)
    args = tuple(part.to(engine.device) for part in (weight, edge_index, torch.randn(n).double()))
    model = Everything(backend=engine.backend, num_nodes=n)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_same_with_gradient(compiled, model, *args)
    with torch.no_grad():
        exported = torch.export.export(model, args).module()
    assert_same_with_gradient(exported, model, *args)


@pytest.mark.parametrize("kind", ["kernel", "twin", "sparse"])
def test_opcheck(kind):
    edge_index, weight = graphs.random_graph(10)
    engine, edge_of = choice.arrange(kind, edge_index, 10, "auto")
    size = 100 if kind != "sparse" else engine.ends.shape[1]
    weight = engine.from_edges(weight.new_zeros(size).index_add(0, edge_of, weight), 10)
    ground, rhs, ops = torch.rand(10).double(), torch.randn(10, 3).double(), torch.ops.rcf_torch
    torch.library.opcheck(ops.eliminate.default, (weight, ground, True, *engine.key))
    *_, shares, inverse_pivots, floating = factorise(engine, weight, ground)
    for op, inputs, options, saves_results in (
        (ops.laplacian_solve, (weight, ground, rhs), (shares, floating, *engine.key), True),
        (ops.log_determinant, (weight, ground), (inverse_pivots, floating, *engine.key), False),
        (ops.green, (weight, ground), engine.key, True),
    ):
        torch.library.opcheck(op.default, (*(x.clone().requires_grad_() for x in inputs), *options))
        results = op(*inputs, *options)
        results = results if isinstance(results, tuple) else (results,)
        incoming, needed = map(torch.randn_like, results), [True] + [False] * (len(inputs) - 1)
        arguments = *inputs, *results * saves_results, *incoming, *options, needed
        torch.library.opcheck(getattr(ops, f"{op.__name__}_backward").default, arguments)


@pytest.mark.parametrize("n", [20, 400])
def test_a_kept_factor_solves_again_without_eliminating(engine, n, monkeypatch):
    edge_index, weight = (part.to(engine.device) for part in graphs.random_graph(n))
    factor = rcf.Factor(edge_index, weight, ground=0.3, backend=engine.backend)
    sides = torch.randn(2, n, device=engine.device).double()
    expected = [rcf.laplacian_solve(edge_index, weight, rhs=rhs, ground=0.3) for rhs in sides]
    monkeypatch.setattr(type(factor._factor.engine), "eliminate", None)
    close([factor.solve(rhs) for rhs in sides], expected)
    close(factor.pivots.log().sum(), factor.log_determinant())


PATH = graphs.path(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rhs": torch.ones(4)}, r"shape \(3,\) or \(3, d\), not \(4,\)"),
        ({"rhs": torch.ones(2, 3)}, r"not \(2, 3\)"),
        ({"rhs": torch.ones(())}, r"not \(\)"),
        ({"rhs": [1, 2, 3]}, "not list"),
        ({"rhs": torch.tensor([0, math.nan, 1])}, r"rhs\[1\] is nan"),
        ({"ground": torch.tensor([1, 1, -2.0])}, r"ground\[2\] is -2"),
        ({"ground": math.nan}, "ground is nan"),
        ({"ground": torch.ones(2)}, r"shape \(3,\), not \(2,\)"),
        ({"rhs": torch.full((3,), 1e35), "ground": 1e-9}, "float32 cannot hold"),
    ],
)
def test_errors_name_the_entry(engine, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        engine(rcf.laplacian_solve, PATH, **{"rhs": torch.ones(3)} | options)


def test_a_factor_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2 * 10**8)
    with pytest.raises(MemoryError, match=r"factor .* would need"):
        rcf.laplacian_solve(graphs.random_graph(20_000, degree=10)[0], rhs=torch.ones(20_000))
