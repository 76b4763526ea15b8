"""Equal points and equal distances."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_knn import as_matrix
from torch.testing import assert_close

import rcf_torch as rcf

searches = pytest.mark.parametrize("method", ["tree", "brute"])


@searches
@pytest.mark.parametrize("copies", [9, 40, 3000])
def test_copies_stay_attached(engine, method, copies):
    others = torch.randn(60, 4)
    x = torch.cat([others.mean(0).expand(copies, 4), others])
    (source, target), weight = engine(rcf.knn_graph, x, 8, method=method)
    outward = (source < copies) & (target >= copies)
    firmest = torch.zeros(copies).scatter_reduce(0, source[outward], weight[outward], "amax")
    assert firmest.min() > 0.05
    assert len(weight) <= 2 * 8 * len(x)


def test_copies_stay_attached_in_the_layer(engine):
    others = torch.randn(30, 4)
    x = torch.cat([others.mean(0).expand(12, 4), others]).to(engine.device)
    layer = rcf.GeometricFlowLayer(k=8, n_iter=0, backend=engine.backend)
    layer(x)
    assert layer.graph[:12, 12:].amax(1).min() > 0.05


@searches
@given(n=st.integers(2, 300), levels=st.sampled_from([2, 5]), k=st.integers(1, 9))
def test_the_graph_of_a_lattice_ignores_the_order_of_the_rows(engine, method, n, levels, k):
    x = torch.randint(levels, (n, 6)).unique(dim=0).float()
    order = torch.randperm(len(x))
    before, after = (engine(rcf.knn_graph, rows, k, method=method) for rows in (x, x[order]))
    assert_close(as_matrix(after, len(x)), as_matrix(before, len(x))[order][:, order])


@given(n=st.integers(2, 90), dimensions=st.sampled_from([2, 7]), k=st.integers(1, 9))
def test_ties_and_copies_leave_no_trace_of_the_order(engine, n, dimensions, k):
    x = torch.randint(1, 4, (n, dimensions)).float().to(engine.device)
    order = torch.randperm(n)
    layer = rcf.GeometricFlowLayer(k, lam=1, backend=engine.backend)
    for function in layer, lambda x: rcf.smooth_embeddings(x, k, backend=engine.backend):
        assert_close(function(x[order]), function(x)[order], rtol=1e-4, atol=1e-4)
