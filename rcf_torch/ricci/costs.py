"""The transport costs across edges as tensors, and their gradient."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rcf_torch.ricci import transport
from rcf_torch.ricci.graph import RicciGraph
from rcf_torch.ricci.transport_types import Array, Certificate, LengthGraph, Solution


class _Problems(NamedTuple):
    """The transport problems across C chosen edges."""

    graph: LengthGraph
    weight: Array  # (U,)
    alpha: float
    chosen: Array  # (C,)
    is_native: bool

    def solve(self, certify: bool) -> Solution:
        return transport.wasserstein(
            self.graph, self.weight, self.alpha, self.chosen, self.is_native, certify=certify
        )


def transport_costs(
    graph: RicciGraph, length: Tensor, alpha: float, chosen: Tensor, is_native: bool
) -> tuple[Tensor, Tensor]:
    """For each chosen edge, the distance between its ends, and that between their measures.

    Both are (C,), and differentiable once in `length` and in the graph's weights.
    """
    weight = graph.weight
    problems = _Problems(
        graph.for_transport(length), weight.detach().numpy(), alpha, chosen.numpy(), is_native
    )
    if torch.is_grad_enabled() and (length.requires_grad or weight.requires_grad):
        return _Wasserstein.apply(length, weight, problems)
    solution = problems.solve(certify=False)
    return torch.from_numpy(solution.distance), torch.from_numpy(solution.cost)


class _Wasserstein(torch.autograd.Function):
    """At the optimum, W is linear in the lengths along the plan's routes, and in the masses."""

    @staticmethod
    def forward(
        ctx: Any, length: Tensor, weight: Tensor, problems: _Problems
    ) -> tuple[Tensor, Tensor]:
        """`problems` holds the values of `length` and `weight`, which are here for autograd."""
        solution = problems.solve(certify=True)
        ctx.problems, ctx.certificate = problems, solution.certificate
        return torch.from_numpy(solution.distance), torch.from_numpy(solution.cost)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_distance: Tensor, grad_cost: Tensor) -> tuple[Tensor | None, ...]:
        problems, certificate = ctx.problems, ctx.certificate
        length_needs_grad, weight_needs_grad, _ = ctx.needs_input_grad
        grad_entry = grad_cost.numpy()[certificate.problem]
        grad_length = grad_weight = None
        if length_needs_grad:
            grad_length = _length_gradient(problems, certificate, grad_distance.numpy(), grad_entry)
        if weight_needs_grad:
            grad_weight = _weight_gradient(problems, certificate, grad_entry)
        return grad_length, grad_weight, None


def _length_gradient(
    problems: _Problems, certificate: Certificate, grad_distance: Array, grad_entry: Array
) -> Tensor:
    """Each distance, between an edge's ends or along a move, is the sum of its path's lengths."""
    low, high = problems.graph.ends[:, problems.chosen]
    routes = transport.route(
        problems.graph,
        source=np.concatenate([low, certificate.source]),
        target=np.concatenate([high, certificate.target]),
        load=np.concatenate([grad_distance, grad_entry * certificate.moved]),
        is_native=problems.is_native,
    )
    return torch.from_numpy(routes.traffic)


def _weight_gradient(problems: _Problems, certificate: Certificate, grad_entry: Array) -> Tensor:
    """A neighbour has the mass (1 - α) w / degree, and W's derivative in it is its potential."""
    graph, weight = problems.graph, problems.weight
    is_neighbour = certificate.via >= 0
    centre, via = certificate.centre[is_neighbour], certificate.via[is_neighbour]
    grad_mass = (grad_entry * certificate.potential)[is_neighbour]
    degree = np.bincount(graph.ends.ravel(), np.tile(weight, 2), graph.n)
    through_weight = (1 - problems.alpha) * grad_mass / degree[centre]
    through_degree = np.bincount(centre, through_weight * weight[via] / degree[centre], graph.n)
    gradient = np.bincount(via, through_weight, len(weight)) - through_degree[graph.ends].sum(0)
    return torch.from_numpy(gradient)
