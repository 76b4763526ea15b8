"""Ollivier and Lin-Lu-Yau curvature, Ricci flow, and the analyses of its lengths."""

import math
import signal
import socket

import graphs
import networkx
import pytest
import real_graphs
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch._runtime import progress


def ones(edge_index):
    return torch.ones(edge_index.shape[1], dtype=torch.float64)


@pytest.mark.parametrize(
    ("edge_index", "expected"),
    [
        (graphs.complete(6), 6 / 5),
        *((graphs.cycle(n), value) for n, value in ((3, 1.5), (4, 1), (5, 0.5), (6, 0), (9, 0))),
        (graphs.hypercube(4), 0.5),
        (graphs.petersen(), 0),
        (graphs.path(2), 2),
    ],
)
def test_uniform_graphs(engine, edge_index, expected):
    assert_close(
        engine(rcf.lly_curvature, edge_index, ones(edge_index)), expected * ones(edge_index)
    )


def test_trees(engine):
    edge_index = graphs.tree(30)
    expected = (2 / edge_index.flatten().bincount())[edge_index].sum(0) - 2
    assert_close(engine(rcf.lly_curvature, edge_index), expected)


def test_a_star_of_100_000_leaves():
    star = graphs.star(100_000)
    assert_close(rcf.lly_curvature(star, ones(star)), 2e-5 * ones(star), rtol=0, atol=1e-10)
    assert rcf.lly_curvature(star, 1 + torch.rand(100_000)).isfinite().all()


def test_an_edge_is_as_long_as_the_way_round_it(engine):
    lengths = torch.tensor([10.0, 1, 1])
    assert_close(engine(rcf.lly_curvature, graphs.cycle(3), lengths), torch.full((3,), 1.5))


@settings(max_examples=40)
@given(
    graphs.any_graphs(most_nodes=16, decades=(0, 1, 3)),
    st.sampled_from([0, 0.1, 0.5, 1]),
    st.sampled_from([0, 2]),
)
def test_values_match_linear_programming(graph, alpha, weight_decades):
    edge_index, length, _ = graph
    options = {"edge_weight": 10 ** (weight_decades * torch.rand_like(length)), "alpha": alpha}
    expected = rcf.ollivier_curvature(edge_index, length, **options, backend="torch")
    for scaled in length, 1e-7 * length, length.clone().requires_grad_():
        assert_close(
            rcf.ollivier_curvature(edge_index, scaled, **options), expected, rtol=0, atol=1e-9
        )


@pytest.mark.parametrize("decades", [0, 1])
def test_hubs_match_linear_programming(decades):
    hubs = torch.stack([torch.randint(4, (500,)), torch.randint(4, 400, (500,))])
    edge_index = torch.cat(
        [graphs.complete(4), hubs.unique(dim=1), graphs.random_graph(250, 2)[0] + 4], 1
    )
    length = 10 ** (decades * torch.rand(edge_index.shape[1], dtype=torch.float64))
    chosen = torch.tensor([5, 0, 9, 200, 5, -1])
    expected = rcf.lly_curvature(edge_index, length, edges=chosen, backend="torch")
    assert_close(rcf.lly_curvature(edge_index, length)[chosen], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("decades", [0, 0.5])
def test_values_match_orcut(data, decades):
    orcut = pytest.importorskip("orcut")
    peer = orcut.Graph.from_edges(real_graphs.load(data, "ca-GrQc.txt.gz").T.numpy())
    edge_index = torch.from_numpy(peer.edges).T.long()
    length = 10 ** (decades * torch.rand(edge_index.shape[1], dtype=torch.float64))
    expected = orcut.curvature(peer, "lly", lengths=length.numpy() if decades else None)
    assert_close(
        rcf.lly_curvature(edge_index, length), torch.from_numpy(expected), rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_gradients(engine, alpha):
    edge_index, length = graphs.random_graph(8, degree=2)

    def curvature(length, weight):
        return engine(rcf.ollivier_curvature, edge_index, length, edge_weight=weight, alpha=alpha)

    inputs = length.requires_grad_(), (0.5 + torch.rand_like(length)).requires_grad_()
    assert torch.autograd.gradcheck(curvature, inputs, fast_mode=engine.backend == "torch")


def test_listings_loops_and_parallel_edges(engine):
    edge_index, length = graphs.random_graph(10)
    expected = engine(rcf.lly_curvature, edge_index, length)
    extra = graphs.edges([edge_index[:, 0].tolist(), (3, 3), (0, 10)])
    listed = torch.cat([edge_index, edge_index.flip(0), extra], 1).int()
    lengths = torch.cat([length, length, length.new_tensor([99, 0, 1])])
    weights = torch.ones_like(lengths)
    weights[0], weights[-3], weights[-1] = 0.25, 0.75, 0
    found = engine(rcf.lly_curvature, listed, lengths[:, None], edge_weight=weights)
    assert_close(found, torch.cat([expected, expected, expected[:1], expected.new_zeros(2)]))
    mask = torch.rand(len(lengths)) < 0.3
    assert_close(
        engine(rcf.lly_curvature, listed, lengths, edge_weight=weights, edges=mask), found[mask]
    )


def test_graphs_without_edges(engine):
    for edge_index in graphs.edges([]), graphs.edges([(2, 2)]):
        assert engine(rcf.lly_curvature, edge_index).tolist() == [0] * edge_index.shape[1]
        flowed = rcf.ricci_flow(edge_index, backend=engine.backend)
        assert flowed.converged
        assert flowed.length.tolist() == [1] * edge_index.shape[1]
        assert not rcf.ricci.backbone(edge_index, flowed.length).any()
        assert rcf.ricci.communities(edge_index, flowed.length, num_nodes=3).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("length", "options", "message"),
    [
        ([1, 0.0], {}, r"edge_length\[1\] is 0"),
        ([math.nan, 1], {}, r"edge_length\[0\] is nan"),
        ([1, 2.0], {}, r"pair \(0, 1\) has length 1 one way"),
        ([1, 1.0], {"edge_weight": -torch.ones(2)}, r"edge_weight\[0\] is -1"),
        ([1, 1.0], {"alpha": 1.5}, "alpha"),
        ([1, 1.0], {"edges": torch.tensor([2])}, "2 entries"),
        ([1.0], {}, r"shape \(2,\)"),
    ],
)
def test_errors_name_the_cause(length, options, message):
    with pytest.raises(ValueError, match=message):
        rcf.ollivier_curvature(graphs.edges([(0, 1), (1, 0)]), torch.tensor(length), **options)


def test_the_flow_follows_its_formula_in_every_component(engine):
    first, length = graphs.random_graph(9)
    edge_index = torch.cat([first, graphs.edges([(20, 21), (5, 5)])], 1)
    start = torch.cat([length, length.new_tensor([7, 3])])
    flowed = rcf.ricci_flow(edge_index, start, max_iter=1, tol=0, backend=engine.backend)
    moved = rcf.ricci.distances(first, length, first) * (1 - rcf.lly_curvature(first, length) / 2)
    assert_close(flowed.length, torch.cat([moved / moved.mean(), length.new_tensor([1, 3])]))
    assert_close(flowed.curvature, rcf.lly_curvature(edge_index, flowed.length))
    assert (len(flowed.history.mean), flowed.converged) == (2, False)


def test_a_flow_converges_collapses_and_continues(capsys):
    karate = graphs.edges(networkx.karate_club_graph().edges)
    whole = rcf.ricci_flow(karate, max_iter=300, tol=1e-5, progress=True)
    assert whole.converged
    assert whole.history.deviation[-1] < 1e-5 <= whole.history.deviation[-2]
    assert whole.curvature.std() > 0.1
    assert whole.collapsed.any()
    assert torch.equal(whole.collapsed, whole.length < 1e-6)
    assert "Ricci flow" in capsys.readouterr().err
    continued = rcf.ricci_flow(karate, rcf.ricci_flow(karate, max_iter=4).length, max_iter=3)
    assert_close(continued.length, rcf.ricci_flow(karate, max_iter=7).length)


def test_ctrl_c_stops_a_step(monkeypatch):
    edge_index, length = graphs.random_graph(10_000, degree=30)
    shares = []

    def press(share):
        shares.append(share)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(progress, "report", press)
    with pytest.raises(KeyboardInterrupt):
        rcf.ricci_flow(edge_index, length)
    assert len(shares) == 1


def flow_on_a_rank(rank, port, folder):
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    flowed = rcf.ricci_flow(torch.load(folder / "graph"), max_iter=4, across_ranks=True)
    torch.save(flowed[:2], folder / str(rank))
    torch.distributed.destroy_process_group()  # Otherwise its threads can abort the exit.


def test_two_ranks_give_one_ranks_result(tmp_path):
    edge_index = graphs.random_graph(300, connected=False)[0]
    torch.save(edge_index, tmp_path / "graph")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torch.multiprocessing.spawn(flow_on_a_rank, (port, tmp_path), nprocs=2)
    for rank in "01":
        assert_close(
            torch.load(tmp_path / rank), rcf.ricci_flow(edge_index, max_iter=4)[:2], rtol=0, atol=0
        )


def test_the_e_roads(data):
    roads = networkx.Graph(real_graphs.load(data, "euroroad_edges.csv").T.tolist())
    largest = roads.subgraph(max(networkx.connected_components(roads), key=len))
    history = rcf.ricci_flow(graphs.edges(largest.edges), max_iter=180, tol=0).history
    assert [float(column[-1]) for column in history] == pytest.approx(
        [-0.506, -0.523, 0.004], abs=1e-3
    )


def test_the_internet(data):
    curvature = rcf.lly_curvature(real_graphs.load(data, "as-topology.edges.gz"))
    assert float(curvature.mean()) == pytest.approx(-0.340, abs=5e-4)


@pytest.mark.parametrize(("name", "expected"), [("football.gml", 0.84), ("polbooks.gml", 0.69)])
def test_known_communities(data, name, expected):
    edge_index, nodes = (
        real_graphs.load(data, name),
        real_graphs.read_gml(data / "graphs" / name).nodes,
    )
    found = rcf.ricci.communities(edge_index, rcf.ricci_flow(edge_index, max_iter=20, tol=0).length)
    truth = [str(nodes[v]["value"]) for v in sorted(nodes)]
    assert adjusted_rand_score(truth, found) == pytest.approx(expected, abs=0.02)


@given(graphs.any_graphs())
def test_distances_and_communities_match_networkx(engine, graph):
    edge_index, length, n = graph
    length, peer = length.round(decimals=1) + 0.1, networkx.empty_graph(n)
    peer.add_weighted_edges_from(zip(*edge_index.tolist(), length.tolist(), strict=True), "length")
    pairs = torch.cartesian_prod(torch.arange(n), torch.arange(n)).T
    expected = torch.from_numpy(networkx.floyd_warshall_numpy(peer, weight="length")).flatten()
    assert_close(engine(rcf.ricci.distances, edge_index, length, pairs, num_nodes=n), expected)

    def cut(threshold):
        short = networkx.subgraph_view(
            peer, filter_edge=lambda *e: peer.edges[e]["length"] <= threshold
        )
        return networkx.community.modularity(peer, networkx.connected_components(short))

    if len(length):
        label = rcf.ricci.communities(edge_index, length, num_nodes=n)
        parts = [set((label == c).nonzero()[:, 0].tolist()) for c in label.unique()]
        best = max(map(cut, length.tolist()))
        assert networkx.community.modularity(peer, parts) == pytest.approx(best)


def test_group_lengths_leave_out_unknown_nodes():
    length, group = torch.tensor([1.0, 3, 5, 100]), torch.tensor([4, 4, 4, 0, -1])
    found = rcf.ricci.group_lengths(graphs.path(5), length, group)
    expected = [0, 4], [math.nan, 2], [5, 5.0], [0, 2], [1, 1]
    assert_close(list(found), list(map(torch.tensor, expected)), equal_nan=True)


def test_dgsl_ocf(engine):
    x = torch.randn(12, 2, dtype=torch.float64, requires_grad=True)
    edge_index, weight = rcf.knn_graph(x, 5)
    expected = weight / (1 - 0.7 * rcf.ollivier_curvature(edge_index, 1 / weight, alpha=0.1))
    found = engine(rcf.dgsl_ocf, x, 5, eta=0.7, alpha=0.1)[1]
    assert_close(found, expected / expected.max())
    assert_close(*(torch.autograd.grad(y.sum(), x)[0] for y in (found, expected / expected.max())))
