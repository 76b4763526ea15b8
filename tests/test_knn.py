import math

import graphs
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import rcf_torch as rcf

EXACT = ["brute", "tree"]


def as_matrix(graph, n):
    edge_index, weight = (part.cpu() for part in graph)
    return weight.new_zeros(n, n).index_put(tuple(edge_index), weight)


def by_definition(x, k):
    distance = (x.double()[:, None] - x.double()).square().sum(-1).fill_diagonal_(math.inf)
    nearest, index = distance.topk(min(k, len(x) - 1), largest=False)
    chosen = torch.zeros_like(distance).scatter_(1, index, 1)
    sigma = nearest.mean(1).sqrt()
    weight = (-(distance / sigma / sigma[:, None]).clamp(max=30)).exp()
    return torch.where(chosen + chosen.T > 0, weight, 0).to(x.dtype)


@pytest.mark.parametrize("method", EXACT)
@given(
    sizes=st.lists(st.sampled_from([1, 2, 5, 40, 300]), min_size=1, max_size=6), k=st.integers(1, 8)
)
def test_batches_follow_the_definition(device, method, sizes, k):
    parts = [torch.randn(size, 3) for size in sizes]
    expected = torch.block_diag(*(by_definition(part, k) for part in parts))
    batch = torch.repeat_interleave(torch.tensor(sizes)) * 7
    order = torch.randperm(len(batch))
    x = torch.cat(parts)[order].to(device)
    graph = rcf.knn_graph(x, k, batch=batch[order].to(device), method=method)
    assert_close(as_matrix(graph, len(x)), expected[order][:, order])
    keys = graph[0][0] * len(x) + graph[0][1]
    assert (keys.diff() > 0).all()


@pytest.mark.parametrize("method", EXACT)
@given(
    sizes=st.lists(st.sampled_from([1, 3, 40, 600]), min_size=1, max_size=4),
    dimensions=st.sampled_from([5, 300]),
    k=st.sampled_from([4, 35]),
)
def test_the_kernels_match_their_twins(method, sizes, dimensions, k):
    batch = torch.repeat_interleave(torch.tensor(sizes))
    x = torch.randn(len(batch), dimensions, dtype=torch.float64, requires_grad=True)

    def results(backend):
        edge_index, weight = rcf.knn_graph(x, k, batch=batch, method=method, backend=backend)
        return edge_index, weight, torch.autograd.grad(weight.square().sum(), x)

    assert_close(results("native"), results("torch"))


@pytest.mark.parametrize("method", EXACT)
def test_near_duplicates_meet_the_floor_of_the_bandwidth(method):
    x = torch.randn(10, 3, dtype=torch.float64).repeat(4, 1)
    x += 1e-7 * torch.randn_like(x)
    (source, target), weight = rcf.knn_graph(x, 3, method=method)
    floor = 1e-12 * x.var(0, correction=0).sum()
    assert_close(weight, torch.exp(-(x[source] - x[target]).square().sum(1) / floor))


def test_rows_of_zeros_are_nobodys_nearest_cosine():
    x = torch.cat([torch.zeros(2, 50), torch.rand(40, 50).lt(0.2).float()])
    assert as_matrix(rcf.knn_graph(x, 1, metric="cosine"), 42)[:2, 2:].max() == 0


@pytest.mark.parametrize("method", EXACT)
def test_offsets_and_far_clusters_change_no_neighbour(device, method):
    x = torch.randn(200, 16) + 1e4
    x[100:] *= -1
    graph = rcf.knn_graph(x.to(device), 5, method=method)
    assert_close(as_matrix(graph, 200), by_definition(x, 5))


def test_cosine_and_a_fixed_bandwidth():
    x = torch.randn(30, 4)
    edge_index, weight = rcf.knn_graph(x * torch.rand(30, 1), 4, metric="cosine", bandwidth=0.5)
    unit = torch.nn.functional.normalize(x)
    assert torch.equal(edge_index, rcf.knn_graph(unit, 4)[0])
    assert_close(
        weight, torch.exp(-(unit[edge_index[0]] - unit[edge_index[1]]).square().sum(1) / 0.5)
    )


def test_dgsl_is_the_flowed_graph_over_each_components_largest_weight(engine):
    parts = [torch.randn(20, 3, dtype=torch.float64) for _ in range(2)]
    flowed = [engine(rcf.resistance_flow, by_definition(part, 6), n_iter=2) for part in parts]
    graph = engine(rcf.dgsl_rcf, torch.cat([parts[0], parts[1] + 100]), 6, n_iter=2)
    assert_close(as_matrix(graph, 40), torch.block_diag(*(w / w.max() for w in flowed)))


def test_gradients(engine):
    x = torch.randn(12, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: engine(rcf.dgsl_rcf, x, 3)[1], x, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(lambda x: rcf.knn_graph(x, 3)[1], x)
    expected = torch.autograd.grad(rcf.knn_graph(x, 3)[1].sum(), x)[0]
    assert_close(torch.func.grad(lambda x: rcf.knn_graph(x, 3)[1].sum())(x), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", graphs.AWKWARD_BATCHES)
def test_awkward_points_keep_every_edge(engine, name, dtype):
    x = graphs.AWKWARD_BATCHES[name]().to(dtype).requires_grad_()
    edge_index, weight = engine(rcf.dgsl_rcf, x, 5)
    weight.backward(torch.rand_like(weight))
    assert weight.dtype == dtype
    assert ((weight > 0) & (weight <= 1)).all()
    assert x.grad.isfinite().all()
    assert (edge_index[0].bincount(minlength=len(x)) >= min(5, len(x) - 1)).all()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (torch.tensor([[0.0], [math.nan]]), {}, r"x\[1, 0\] is nan"),
        (torch.ones(3), {}, r"shape \(n, d\)"),
        (torch.ones(3, 2).long(), {}, "floating"),
        (torch.ones(3, 2), {"k": 0}, "k must be at least 1"),
        (torch.ones(3, 2), {"metric": "l1"}, "metric"),
        (torch.ones(3, 2), {"bandwidth": 0}, "bandwidth"),
        (torch.ones(3, 2), {"batch": torch.zeros(2).long()}, "batch must be 3 integers"),
    ],
)
def test_errors_name_the_cause(x, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rcf.knn_graph(x, **{"k": 1, **options})


@pytest.mark.parametrize("method", EXACT)
def test_the_twin_calls_no_kernel(method, monkeypatch):
    monkeypatch.setattr("rcf_torch._runtime.native.cpu", object())
    x = torch.randn(30, 4, requires_grad=True)
    rcf.smooth_embeddings(x, 4, method=method, backend="torch").sum().backward()
    assert x.grad.isfinite().all()
    with pytest.raises(AttributeError, match="float32"):
        rcf.knn_graph(x, 4, method=method, backend="native")
