"""The sparse engine: large graphs, real graphs, plans, limits and interruption."""

import copy
import math
import signal
import threading
from functools import partial

import graphs
import pytest
import real_graphs
import scipy.sparse.csgraph
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch._runtime import memory, progress
from rcf_torch.engines.sparse import planning

FORCE_SPARSE = 1000  # Isolated nodes take any edge list past the dense engine's share.


def dense_resistance(edge_index, weight, n=None):
    return rcf.effective_resistance(graphs.matrix(edge_index, weight, n))


def count_components(edge_index, n):
    adjacency = scipy.sparse.coo_array(([1] * edge_index.shape[1], edge_index.numpy()), (n, n))
    return scipy.sparse.csgraph.connected_components(adjacency)[0]


@given(graphs.any_graphs(most_nodes=250, decades=(0, 2, 30)), st.integers(0, 30))
def test_it_matches_the_dense_engine(native, graph, queries):
    edge_index, weight, n = graph
    pairs = torch.cat([edge_index, torch.randint(n, (2, queries))], 1)
    weight.requires_grad_()
    ours = native(rcf.effective_resistance, edge_index, weight, num_nodes=FORCE_SPARSE, pairs=pairs)
    dense = dense_resistance(edge_index, weight, n)[tuple(pairs)]
    assert_close(ours, dense, rtol=1e-12, atol=0)
    incoming = (torch.randn_like(dense) / dense.detach()).nan_to_num(0, 0, 0)
    assert_close(*(torch.autograd.grad(y, weight, incoming)[0] * weight for y in (ours, dense)))


@pytest.mark.parametrize(
    "function",
    [
        partial(rcf.resistance_flow, n_iter=2, eta=0.8),
        partial(rcf.resistance_flow, center=False),
        rcf.curvature_loss,
        partial(rcf.curvature_loss, target=0.3),
    ],
)
@given(graph=graphs.any_graphs(decades=(0, 1, 10)))
def test_the_fused_step_and_loss_match_their_twin(native, function, graph):
    edge_index, weight, n = graph
    weight = (weight * (torch.rand_like(weight) > 0.1)).requires_grad_()
    ours = native(function, edge_index, weight, num_nodes=FORCE_SPARSE)
    twin = function(edge_index, weight, num_nodes=n, backend="torch")
    assert_close(ours, twin, rtol=1e-9, atol=1e-20)
    incoming = torch.randn_like(twin) / twin.detach().clamp(min=1e-6)
    assert_close(*(torch.autograd.grad(y, weight, incoming)[0] * weight for y in (ours, twin)))


@pytest.mark.parametrize("degree", [0, 1, 6])
def test_float32_is_accurate_over_30_decades(degree):
    edge_index, weight = graphs.random_graph(400, degree, decades=30, dtype=torch.float32)
    exact = dense_resistance(edge_index, weight.double())[tuple(edge_index)]
    assert_close(rcf.effective_resistance(edge_index, weight).double(), exact, rtol=1e-5, atol=0)


@pytest.mark.parametrize("name", real_graphs.SIZES)
def test_real_graphs(native, data, name):
    edge_index, (n, count) = real_graphs.load(data, name), real_graphs.SIZES[name]
    assert edge_index.shape[1] == count
    weight = 0.5 + torch.rand(count, dtype=torch.float64)
    resistance = native(rcf.effective_resistance, edge_index, weight, num_nodes=n + FORCE_SPARSE)
    assert float(weight @ resistance) == pytest.approx(
        n - count_components(edge_index, n), rel=1e-12
    )
    single = native(rcf.effective_resistance, edge_index, weight.float())
    assert_close(single.double(), resistance, rtol=1e-5, atol=0)
    if n < 8000:  # benchmarks/sparse.py compares the larger two, which takes minutes.
        dense = dense_resistance(edge_index, weight, n)[tuple(edge_index)]
        assert_close(resistance, dense, rtol=1e-12, atol=0)


def test_large_fronts_threads_and_repeats(native, set_threads):
    """An expander's last front is large enough for BLAS and for nested dissection to be tried."""
    edge_index, weight = graphs.random_graph(2500, degree=10)
    weight.requires_grad_()
    incoming = torch.randn_like(weight)

    def run(flow):
        result = flow()
        return result, torch.autograd.grad(result, weight, incoming)[0]

    def sparse():
        return native(rcf.resistance_flow, edge_index, weight)

    def dense():
        return rcf.resistance_flow(graphs.matrix(edge_index, weight)[None])[0][tuple(edge_index)]

    first = run(sparse)
    assert_close(first, run(dense))
    assert_close(run(sparse), first, rtol=0, atol=0)
    for count in (1, 5):
        set_threads(count)
        assert_close(run(sparse), first, rtol=1e-11, atol=1e-11)


def test_a_graph_that_is_ordered_in_halves(set_threads):
    """Beside the cloud there are lone nodes and small components, which no search reaches."""
    x = torch.cat([torch.rand(40_000, 2) * torch.tensor([5, 1]), 100 * torch.randn(50, 2) + 1000])
    edge_index, weight = rcf.knn_graph(x.double(), 7)
    n, rhs = len(x) + 5, torch.randn(len(x) + 5, dtype=torch.float64)
    resistance = rcf.effective_resistance(edge_index, weight, num_nodes=n)
    assert float(weight @ resistance) / 2 == pytest.approx(n - count_components(edge_index, n))
    solve = partial(rcf.laplacian_solve, edge_index, weight, rhs=rhs, ground=0.1, num_nodes=n)
    assert_close(solve(), solve(method="iterative"))
    set_threads(1)
    assert_close(rcf.effective_resistance(edge_index, weight, num_nodes=n), resistance)


def test_a_star_of_100_000_leaves(native):
    star = graphs.star(100_000)
    assert_close(native(rcf.effective_resistance, star), torch.ones(100_000))
    assert_close(native(rcf.resistance_curvature, star).node[0], torch.tensor(1 - 50_000.0))
    assert_close(
        native(rcf.resistance_flow, star, torch.full((100_000,), 0.1)).unique(), torch.tensor([0.1])
    )


def test_three_pairs_on_a_path_of_a_million_nodes(native):
    pairs = graphs.edges([(0, 999_999), (17, 500_017), (123_456, 123_457)])
    for dtype in (torch.float64, torch.float32):
        weight = torch.ones(999_999, dtype=dtype)
        resistance = native(rcf.effective_resistance, graphs.path(10**6), weight, pairs=pairs)
        assert_close(resistance, weight.new_tensor([999_999, 500_000, 1]), rtol=1e-9, atol=0)


@pytest.mark.parametrize("largest", [64, 65])  # The first needs no ordering.
def test_a_batch_of_small_graphs_flows_as_each_would_alone(native, largest):
    parts = [graphs.random_graph(largest - i % 60) for i in range(200)]
    joined = torch.cat([edge_index + 70 * i for i, (edge_index, _) in enumerate(parts)], 1)
    joined = torch.randperm(70 * 200)[joined]
    flowed = native(rcf.resistance_flow, joined, torch.cat([w for _, w in parts]), n_iter=2)
    assert_close(flowed, torch.cat([rcf.resistance_flow(*part, n_iter=2) for part in parts]))


def test_a_matrix_that_is_mostly_zeros(native):
    weight = (graphs.random_matrix(900, connected=False) + torch.eye(900)).requires_grad_()
    incoming = torch.randn_like(weight)
    for function in rcf.resistance_flow, lambda *a, **k: rcf.resistance_curvature(*a, **k).edge:
        listed, dense = native(function, weight), native(function, weight[None])[0]
        assert_close(listed, dense)
        gradients = [torch.autograd.grad(y, weight, incoming)[0] for y in (listed, dense)]
        assert_close(*gradients)
    with pytest.raises(ValueError, match=r"graph\[5, 7\] is -1"):
        native(
            rcf.resistance_flow,
            weight.index_put(tuple(graphs.edges([(5, 7)])), -weight.new_ones(1)),
        )


def test_a_plan_is_made_once_and_serves_any_weights(device, monkeypatch):
    edge_index, weight = (part.to(device) for part in graphs.random_graph(500))
    weight[::7] = 0
    expected, calls, analyse = (
        rcf.resistance_flow(edge_index, weight, n_iter=2),
        [],
        planning.analyse,
    )
    monkeypatch.setattr(planning, "analyse", lambda *args: calls.append(1) or analyse(*args))
    plan = rcf.Plan(edge_index)
    edge_index.zero_()
    for scale, used in (1, plan), (3, copy.deepcopy(plan)):
        flowed = rcf.ResistanceFlow(n_iter=2)(used, (scale * weight).requires_grad_())
        flowed.sum().backward()
        assert_close(flowed, scale * expected)
    assert len(calls) == 1
    with pytest.raises(ValueError, match="Plan fixes"):
        rcf.effective_resistance(plan, pairs=graphs.edges([(0, 1)]))


def test_derivatives_and_transforms():
    edge_index, weight = graphs.random_graph(12, connected=False)

    def flow(weight):
        return rcf.resistance_flow(edge_index, weight, n_iter=2, num_nodes=270)

    for function in flow, partial(rcf.curvature_loss, edge_index, num_nodes=270):
        assert torch.autograd.gradcheck(function, weight.requires_grad_())
        assert torch.autograd.gradgradcheck(function, weight, fast_mode=True)
    batch = torch.stack([weight, weight.square()])
    mapped = torch.vmap(lambda w: rcf.resistance_flow(edge_index, w, n_iter=2))(batch)
    assert_close(mapped, torch.stack([flow(w) for w in batch]))


def test_it_compiles_without_num_nodes_and_with_a_plan(device):
    edge_index, weight = (part.to(device) for part in graphs.random_graph(400))
    for graph in edge_index, rcf.Plan(edge_index):
        torch.compiler.reset()
        compiled = torch.compile(rcf.resistance_flow, fullgraph=True, backend="aot_eager")
        assert_close(compiled(graph, weight), rcf.resistance_flow(edge_index, weight))


def test_opcheck():
    edge_index, weight = graphs.random_graph(30)
    _, ends, _, plan = planning.analyse(edge_index, 30)
    weight, ops = torch.cat([weight, weight.new_zeros(1)]), torch.ops.rcf_torch
    torch.library.opcheck(ops.sparse_analysis.default, (edge_index, 30, None))
    for is_native in True, False:
        torch.library.opcheck(ops.number_edges.default, (edge_index, 30, is_native))
        torch.library.opcheck(ops.edge_components.default, (weight, ends, 30, is_native))
    torch.library.opcheck(ops.sparse_resistance.default, (weight.requires_grad_(), ends, plan, 30))
    arguments = weight.detach(), weight.detach().square(), ends, plan, 30
    torch.library.opcheck(ops.sparse_resistance_backward.default, arguments)
    graph = weight, ops.edge_components(weight.detach(), ends, 30, True), ends, plan
    torch.library.opcheck(ops.sparse_stable_step.default, (*graph, 0.2, True))
    torch.library.opcheck(ops.sparse_loss.default, (*graph, None))
    with pytest.raises(IndexError, match="out of range"):
        ops.sparse_analysis(edge_index, 5, None)


def test_a_factor_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2 * 10**8)
    with pytest.raises(MemoryError, match=r"factor .* would need \d\.\d GB, but 0.2 GB"):
        rcf.effective_resistance(graphs.random_graph(20_000, degree=10)[0])
    with pytest.raises(ValueError, match="at most 100,000,000 nodes"):
        rcf.effective_resistance(graphs.edges([(0, 10**12)]))


@pytest.mark.parametrize("form", ["edges", "matrix"])
def test_ctrl_c_stops_the_kernel(form, monkeypatch):
    graph = (
        rcf.Plan(graphs.random_graph(16_000, degree=10)[0])
        if form == "edges"
        else torch.ones(8000, 8000)
    )
    reports, started = [], threading.Event()

    def press_once_running():
        started.wait()
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(progress, "report", lambda share: (reports.append(share), started.set()))
    threading.Thread(target=press_once_running, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        rcf.effective_resistance(graph)
    assert 0 <= reports[-1] < 0.9
    assert math.isclose(rcf.effective_resistance(graphs.path(999))[5], 1)


def test_progress_goes_to_standard_error(capsys):
    rcf.resistance_flow(graphs.path(999), n_iter=3)
    assert capsys.readouterr() == ("", "")
    rcf.resistance_flow(graphs.path(999), n_iter=3, progress=True)
    assert "Resistance flow: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["faiss", "faiss-approximate"])
def test_faiss_finds_the_same_neighbours(method):
    pytest.importorskip("faiss")
    x, batch = torch.randn(603, 12), torch.tensor([0] * 300 + [1] * 3 + [2] * 300)
    exact, found = (rcf.knn_graph(x, 5, batch=batch, method=m)[0] for m in ("brute", method))
    shared = torch.isin(exact[0] * 603 + exact[1], found[0] * 603 + found[1]).float().mean()
    assert shared >= (1 if method == "faiss" else 0.98)
    assert torch.equal(batch[found[0]], batch[found[1]])


def test_no_steps_need_no_factor(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2 * 10**8)
    edge_index, weight = graphs.random_graph(20_000, degree=10)
    assert_close(rcf.resistance_flow(edge_index, weight, n_iter=0), weight)
    assert rcf.smooth_embeddings(torch.randn(15_000, 32), n_iter=0).isfinite().all()
