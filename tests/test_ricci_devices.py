"""Ricci curvature is computed on the CPU, wherever its input is and whatever the default device."""

import graphs
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import rcf_torch as rcf
from rcf_torch.ricci.flow import ollivier_flow

PLAIN = graphs.cycle(5)
WITH_LOOP_AND_PARALLEL = torch.tensor([[0, 1, 2, 2, 3, 0], [1, 2, 0, 3, 3, 1]])
CHOSEN, GROUPS = torch.tensor([3, 0]), torch.tensor([0, 0, 1, 1, 1])

CALLS = {
    "curvature": lambda edges, length: rcf.lly_curvature(edges, length, edge_weight=length),
    "unweighted": lambda edges, _: rcf.ollivier_curvature(edges),
    "twin": lambda edges, length: rcf.lly_curvature(edges, length, backend="torch"),
    "chosen": lambda edges, length: rcf.lly_curvature(edges, length, edges=CHOSEN),
    "flow": lambda edges, length: rcf.ricci_flow(edges, length, max_iter=2).length,
    "ollivier flow": lambda edges, weight: ollivier_flow(edges, weight, 2, 0.2, 0.5),
    "distances": lambda edges, length: rcf.ricci.distances(edges, length, edges),
    "backbone": rcf.ricci.backbone,
    "communities": rcf.ricci.communities,
    "groups": lambda edges, length: rcf.ricci.group_lengths(edges, length, GROUPS).inside,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
each_graph = pytest.mark.parametrize("edges", [PLAIN, WITH_LOOP_AND_PARALLEL])


def with_gradient(result, given):
    return result, torch.autograd.grad(result.sum(), given) if result.requires_grad else None


@each_call
@each_graph
def test_the_default_device_does_not_matter(call, edges):
    length = (1 + torch.rand(edges.shape[1])).requires_grad_()
    with torch.device("meta"):
        found = with_gradient(call(edges, length), length)
    assert_close(found, with_gradient(call(edges, length), length), equal_nan=True)


@pytest.mark.parametrize("call", [rcf.dgsl_ocf, rcf.dgsl_rcf])
@pytest.mark.parametrize("shape", [(40, 2), (300, 2), (300, 40)])
def test_nor_does_it_for_points(call, shape):
    x = torch.randn(shape, requires_grad=True)
    with torch.device("meta"):
        found = with_gradient(call(x, 4)[1], x)
    assert_close(found, with_gradient(call(x, 4)[1], x))


class OnMps(torch.Tensor):
    """A CPU tensor that says that it is on MPS."""

    device = torch.device("mps")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


class PretendMps(TorchFunctionMode):
    """Moves tensors to that pretended device, and refuses float64 there as the real one does."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = [*args, *kwargs.values()]
        is_move = any(value is OnMps.device for value in given)
        args = ["cpu" if value is OnMps.device else value for value in args]
        kwargs = {name: "cpu" if v is OnMps.device else v for name, v in kwargs.items()}
        result = function(*args, **kwargs)
        result = result.as_subclass(OnMps) if is_move else result
        if isinstance(result, OnMps) and result.dtype == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return result


@each_call
@each_graph
def test_no_float64_is_sent_to_mps(call, edges):
    length = 1 + torch.rand(edges.shape[1])
    with PretendMps():
        found = call(edges.as_subclass(OnMps), length.as_subclass(OnMps))
    assert isinstance(found, OnMps)
    assert_close(found.cpu(), call(edges, length).to(found.dtype), equal_nan=True)
