"""The exact search of queries among keys."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from rcf_torch._runtime import native
from rcf_torch.engines.points import keys as keys_module
from rcf_torch.engines.points.keys import Keys, nearest_keys

engines = pytest.mark.parametrize("is_native", {False, native.cpu is not None})

CLOUDS = {
    "plain": lambda n: torch.randn(n, 24),
    "offset": lambda n: torch.randn(n, 24) + 1e5,
    "tight clusters": lambda n: torch.randint(2, (n, 2)).repeat(1, 12) + 1e-5 * torch.randn(n, 24),
    "lattice": lambda n: torch.randint(3, (n, 5)).float(),
    "copies": lambda n: torch.randint(2, (n, 1)).repeat(1, 8).float(),
    "equidistant": lambda n: torch.eye(n)[torch.randperm(n)],
    "outlier": lambda n: torch.randn(n, 6).index_fill(0, torch.tensor(n - 1), 1e12),
    "huge": lambda n: 1e25 * torch.randn(n, 6),
    "tiny": lambda n: 1e-25 * torch.randn(n, 6),
    "no features": lambda n: torch.zeros(n, 0),
}


def assert_exact(found, queries, keys, k):
    mode = "donot_use_mm_for_euclid_dist"
    every = torch.cdist(queries.double(), keys.double(), compute_mode=mode)
    distance, index = every.sort(stable=True)
    assert torch.equal(found[1].cpu(), index[:, :k])
    assert_close(found[0].cpu(), distance[:, :k].square().to(keys.dtype), rtol=1e-6, atol=1e-37)


@engines
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("k", [1, 10, 300])
def test_agrees_with_a_stable_sort_of_all_distances(cloud, k, is_native, device):
    queries, keys = CLOUDS[cloud](640).split([40, 600])
    assert_exact(nearest_keys(queries.to(device), keys.to(device), k, is_native), queries, keys, k)


@engines
@settings(max_examples=60)
@given(
    st.integers(0, 30),
    st.integers(1, 80),
    st.integers(1, 20),
    st.sampled_from([torch.float32, torch.float64]),
    st.data(),
)
def test_any_sizes(is_native, m, n, dimensions, dtype, data):
    k, generator = data.draw(st.integers(1, n)), torch.Generator().manual_seed(n)
    points = torch.randint(4, (dimensions, m + n), generator=generator).to(dtype).T
    queries, keys = points.split([m, n])
    assert_exact(nearest_keys(queries, keys, k, is_native), queries, keys, k)


@engines
@pytest.mark.parametrize("cloud", ["plain", "tight clusters"])
def test_no_query_affects_another(cloud, is_native, monkeypatch):
    queries, points = CLOUDS[cloud](530).split([30, 500])
    keys = Keys(points, is_native)
    one_by_one = [keys.nearest(query[None], 5) for query in queries]
    alone = [torch.cat(parts) for parts in zip(*one_by_one, strict=True)]
    monkeypatch.setattr(keys_module, "_ENTRIES_AT_ONCE", 400)
    odd = torch.tensor([[torch.nan], [torch.inf], [1e30]]).expand(3, 24)
    distance, index = keys.nearest(torch.cat([odd, queries]), 5)
    assert torch.equal(distance[3:], alone[0])
    assert torch.equal(index[3:], alone[1])
    assert not distance[:3].isfinite().any()


@engines
def test_autocast_and_half_precision_change_no_choice(is_native):
    queries, keys = torch.randn(320, 16).bfloat16().split([20, 300])
    with torch.autocast("cpu"):
        assert_exact(nearest_keys(queries, keys, 4, is_native), queries, keys.float(), 4)


def test_refusals():
    keys = Keys(torch.randn(5, 3))
    with pytest.raises(ValueError, match="k must be from 1 to the number of keys, 5, not 6"):
        keys.nearest(torch.randn(2, 3), 6)
    with pytest.raises(ValueError, match=r"shape \(m, 3\), not \(2, 4\)"):
        keys.nearest(torch.randn(2, 4), 1)
