"""Many pairs, and pairs among a few nodes, on large sparse graphs."""

import graphs
import pytest
import torch
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch.graph import pair_groups


def two_grids(side):
    edge_index = torch.cat([graphs.grid(side), graphs.grid(3) + side**2], 1)
    return edge_index, (0.5 + torch.rand(edge_index.shape[1]).double()).requires_grad_()


def assert_same(found, expected, weight):
    assert_close(found, expected, rtol=1e-10, atol=0)
    incoming = torch.randn_like(found)
    assert_close(*(torch.autograd.grad(y, weight, incoming)[0] for y in (found, expected)))


def test_many_pairs_are_answered_in_groups():
    edge_index, weight = two_grids(50)
    pairs = torch.randint(2509, (2, 30_000))
    plan = rcf.Plan(edge_index, pairs=pairs)
    assert len(plan.arrange(weight, "auto").pair_groups.positions) > 1
    for graph, options in (edge_index, {"pairs": pairs}), (plan, {}):
        expected = rcf.effective_resistance(graphs.matrix(edge_index, weight))[tuple(pairs)]
        assert_same(rcf.effective_resistance(graph, weight, **options), expected, weight)


def test_pairs_that_are_edges_stay_in_one_group():
    edge_index, weight = two_grids(60)
    plan = rcf.Plan(edge_index, pairs=edge_index)
    assert len(plan.arrange(weight, "auto").pair_groups.positions) == 1
    expected = rcf.effective_resistance(edge_index, weight)
    assert_same(rcf.effective_resistance(plan, weight), expected, weight)


@pytest.mark.parametrize("heaviest", [1, 1e12])  # The second cancels, and must leave the solves.
def test_pairs_among_few_sites(monkeypatch, heaviest):
    edge_index, weight = two_grids(20)
    weight.data[0] *= heaviest
    sites = torch.cat([edge_index[:, 0], torch.tensor([77, 250, 401, 405])])
    pairs = torch.cartesian_prod(sites, sites).T
    expected = rcf.effective_resistance(edge_index, weight, pairs=pairs)
    monkeypatch.setattr(pair_groups, "_LARGE_GRAPH", 0)
    assert_same(rcf.effective_resistance(edge_index, weight, pairs=pairs), expected, weight)
