"""Gradients, and PyTorch's transforms and compilers."""

import functools

import graphs
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch.resistance import resistance_and_curvature


def curvatures(*args, **options):
    return torch.cat([part.flatten() for part in rcf.resistance_curvature(*args, **options)])


FUNCTIONS = {
    "resistance": rcf.effective_resistance,
    "curvature": curvatures,
    "flow": functools.partial(rcf.resistance_flow, n_iter=2, eta=0.8),
    "uncentred": functools.partial(rcf.resistance_flow, n_iter=2, center=False),
    "paper": functools.partial(rcf.resistance_flow, n_iter=2, eta=0.02, rule="paper"),
    "coherence": functools.partial(rcf.coherence, leak=0.1),
    "coherence flow": functools.partial(rcf.resistance_flow, rule="coherence"),
    "gentle": functools.partial(rcf.resistance_flow, rule="coherence", n_iter=2, eta=0.4),
    "loss": rcf.curvature_loss,
    "target": functools.partial(rcf.curvature_loss, target=0.5),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
main_functions = pytest.mark.parametrize(
    "name", ["resistance", "curvature", "flow", "loss", "coherence", "coherence flow"]
)


def two_components():
    """One has a hub, so that both sides of the stable rule's maximum are taken."""
    hub = torch.cat([graphs.star(7), graphs.edges([(1, 2), (2, 3)])], 1)
    edge_index = torch.cat([hub, graphs.complete(4, first=8)], 1)
    return edge_index, 0.5 + torch.rand(edge_index.shape[1], dtype=torch.float64)


@each_function
def test_first_and_second_derivatives(engine, function):
    edge_index, weight = two_components()
    run = functools.partial(engine, function, edge_index, num_nodes=13)
    assert gradcheck(run, weight.requires_grad_())
    assert gradgradcheck(run, weight, fast_mode=True)


def test_resistances_that_come_with_the_curvature_have_their_gradient(engine):
    edge_index, weight = two_components()

    def both(*args, **options):
        resistance, (node, edge) = resistance_and_curvature(*args, **options)
        return resistance, resistance * edge + node[args[0][0]]

    assert gradcheck(lambda w: engine(both, edge_index, w, 13), weight.requires_grad_())


def test_a_forward_mode_tangent_is_refused_and_not_dropped():
    weight = graphs.random_matrix(6)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        rcf.effective_resistance(forward_ad.make_dual(weight, weight))


def test_gradient_matches_the_closed_form(engine):
    weight = graphs.random_matrix(15).requires_grad_()
    r = engine(rcf.effective_resistance, weight)
    (gradient,) = torch.autograd.grad(r[2, 9], weight)
    drop = (r[2] - r[9]).detach()
    assert_close(2 * gradient, -((drop[:, None] - drop) ** 2) / 4)


@pytest.mark.parametrize("name", ["flow", "loss", "coherence"])
def test_float32_gradients_hold_over_wide_weights(engine, name):
    edge_index, weight = graphs.random_graph(60, decades=12)
    incoming = torch.randn(len(weight) if name != "loss" else ())

    def by_log_weight(weight):
        weight.requires_grad_()
        engine(FUNCTIONS[name], edge_index, weight).log().backward(incoming.to(weight.dtype))
        return weight.grad * weight

    assert graphs.relative_error(by_log_weight(weight.float()), by_log_weight(weight)) < 1e-4


@main_functions
def test_func_transforms(engine, name):
    weights = torch.stack([graphs.random_matrix(7, degree=2, connected=c) for c in (True, False)])

    def score(weight):
        return engine(FUNCTIONS[name], weight).nan_to_num(posinf=0).square().sum()

    expected = torch.stack([torch.autograd.functional.jacobian(score, w) for w in weights])
    assert_close(torch.vmap(score)(weights), torch.stack([score(w) for w in weights]))
    found = torch.vmap(torch.func.grad(score))(weights)
    if name == "coherence":  # It has no derivative in the first edge of a lone node.
        is_lone = ~weights.any(-1)
        found = torch.where(is_lone[:, :, None] | is_lone[:, None], expected, found)
    assert_close(found, expected)


def test_vectorised_jacobian(engine):
    edge_index, weight = two_components()
    run = functools.partial(engine, rcf.resistance_flow, edge_index, num_nodes=12)
    expected = torch.autograd.functional.jacobian(run, weight)
    assert_close(torch.autograd.functional.jacobian(run, weight, vectorize=True), expected)
    assert_close(torch.func.jacfwd(run)(weight), expected)


class Everything(torch.nn.Module):
    def __init__(self, backend, num_nodes):
        super().__init__()
        self.options = {"backend": backend, "num_nodes": num_nodes}
        self.flow = rcf.ResistanceFlow(n_iter=2, backend=backend)

    def forward(self, weight, edge_index=None):
        graph = (weight, None) if edge_index is None else (edge_index, weight)
        return (
            self.flow(*graph, self.options["num_nodes"]).square().sum()
            + rcf.effective_resistance(*graph, **self.options).sum()
            + rcf.resistance_curvature(*graph, **self.options).edge.sum()
            + rcf.curvature_loss(*graph, **self.options)
            + rcf.coherence(*graph, **self.options).sum()
            + rcf.resistance_flow(*graph, rule="coherence", n_iter=1, **self.options).square().sum()
        )


def assert_same_with_gradient(ours, theirs, x, *rest):
    x = x.clone().requires_grad_()
    results = ours(x, *rest), theirs(x, *rest)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in results))


@pytest.mark.parametrize(("form", "n"), [("matrix", 10), ("edges", 10), ("edges", 300)])
def test_compile_and_export(engine, form, n):
    torch.compiler.reset()
    edge_index, weight = (part.to(engine.device) for part in graphs.random_graph(n))
    args = (weight, edge_index) if form == "edges" else (graphs.matrix(edge_index, weight),)
    model = Everything(engine.backend, n)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_same_with_gradient(compiled, model, *args)
    with torch.no_grad():
        exported = torch.export.export(model, args).module()
    assert_same_with_gradient(exported, model, *args)


def test_compiling_graphs_built_from_points(engine):
    torch.compiler.reset()

    def score(x):
        return rcf.dgsl_rcf(x, 4, backend=engine.backend)[1].square().sum()

    compiled = torch.compile(score, fullgraph=True, backend="aot_eager")
    assert_same_with_gradient(compiled, score, torch.randn(20, 3, device=engine.device).double())


def operator_calls(device):
    weight = torch.stack([graphs.random_matrix(6) for _ in range(2)]).to(device).requires_grad_()
    x = torch.randn(7, 3, device=device, dtype=torch.float64, requires_grad=True)
    pairs = graphs.path(7).to(device)
    ops = torch.ops.rcf_torch
    ends, votes, *_, variance = ops.knn_edges(x.detach().cpu(), 2, None, "auto", True)
    distance = torch.rand_like(votes[0], requires_grad=True)
    return [
        (ops.local_weights, (distance, ends, votes, variance)),
        (ops.dense_resistance, (weight,)),
        (ops.blocked_resistance, (weight, "twin")),
        (ops.blocked_components, (weight.detach(), "blocked")),
        (ops.dense_flow, (weight, 2, "stable", 2, 0.5, True, 0.0, 0.0)),
        (ops.dense_flow, (weight, 2, "coherence", 2, 0.5, True, 0.1, 1e-24)),
        (ops.dense_coherence, (weight, 0.1)),
        (ops.blocked_coherence, (weight, 0.1, "twin")),
        (ops.dense_curvature, (weight,)),
        (ops.dense_loss, (weight, 0.3)),
        (ops.flow_layer, (x, 2, 3, 0.1, "stable", 2, 0.5, True, 0.0, 0.0)),
        (ops.squared_distances, (x, pairs, True)),
        (ops.knn_edges, (x.detach(), 2, None, "auto", True)),
        (ops.first_copies, (x.detach(), True)),
    ]


def test_opcheck(device):
    for op, args in operator_calls(device):
        torch.library.opcheck(op.default, args)


def test_opcheck_of_the_backward_operators(device):
    for op, (x, *options) in operator_calls(device):
        if not x.requires_grad:
            continue
        x, name = x.detach(), op.__name__
        outputs = op(x, *options)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        saves_results = name in ("dense_flow", "local_weights") or "coherence" in name
        saved = outputs[0 if saves_results else 3 if name == "dense_curvature" else 1 :]
        results = outputs[: {"flow_layer": 2, "dense_curvature": 3}.get(name, 1)]
        incoming = [torch.randn_like(y) for y in results]
        backward = getattr(torch.ops.rcf_torch, f"{name}_backward").default
        torch.library.opcheck(backward, (x, *saved, *incoming, *options))
