"""Solves with a graph's Laplacian, its spanning trees, and its total resistance."""

from typing import Literal

import torch
from torch import Tensor

from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.progress import shown
from rcf_torch.engines.base import Need
from rcf_torch.engines.components import Components
from rcf_torch.engines.factor.elimination import factorise, ground_at_last_nodes
from rcf_torch.engines.factor.green import green
from rcf_torch.engines.factor.log_determinant import log_determinant
from rcf_torch.engines.factor.solve import solve
from rcf_torch.engines.iterative import conjugate_gradients
from rcf_torch.graph import Graph, Plan, checks, read
from rcf_torch.graph.ground import Ground, Grounded, widest_type
from rcf_torch.graph.sources import Sources


class Factor:
    """The factor of ``L + diag(ground)``, to keep for any number of solves.

    `laplacian_solve` describes the arguments. ``dtype`` is that of all results: by default the
    wider of the weights' and the ground's. The factor belongs to the weights as they were when it
    was made, and passes gradients to them.

    >>> factor = Factor(torch.tensor([[0, 1], [1, 2]]), ground=torch.tensor([0, 0, 1.0]))
    >>> factor.solve(torch.tensor([1.0, 0, 0])), factor.pivots
    (tensor([3., 2., 1.]), tensor([1., 1., 1.]))
    """

    def __init__(
        self,
        graph: Tensor | Plan,
        edge_weight: Tensor | None = None,
        *,
        ground: Ground = None,
        dtype: torch.dtype | None = None,
        num_nodes: int | None = None,
        backend: Backend = "auto",
    ) -> None:
        self._given = given = _read_whole(graph, edge_weight, num_nodes, backend)
        self._grounded = Grounded(given, ground, dtype or widest_type(given, ground))
        self._factor = self._grounded.factorise(given)

    @property
    def pivots(self) -> Tensor:
        """``(..., n)``: each node's degree, with its ground, when it was eliminated.

        It is 0 at the last node of a component without ground, and 1 at a pinned node. Pivots
        depend on the order of elimination, and are not differentiable.
        """
        inverse = self._factor.inverse_pivots
        return self._given.returned(inverse.reciprocal().masked_fill(inverse == 0, 0))

    def solve(self, rhs: Tensor) -> Tensor:
        """As `laplacian_solve`."""
        sources = Sources(self._given, self._grounded, rhs)
        return sources.as_given(solve(self._factor, sources.columns))

    def log_determinant(self) -> Tensor:
        """As `log_spanning_trees`."""
        return self._given.returned(log_determinant(self._factor))


def laplacian_solve(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    rhs: Tensor,
    ground: Ground = None,
    method: Literal["exact", "iterative"] = "exact",
    tol: float | None = None,
    max_iter: int = 2000,
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """The potentials that the currents ``rhs`` set up: ``x = (L + diag(ground))⁻¹ rhs``.

    A component with no ground takes ``L⁺``: the mean of its sources is removed, and so is that of
    its potentials.

    Args:
        rhs: ``(..., n)`` or ``(..., n, d)``. As in ``torch.linalg.solve``, it is a vector for each
            graph if it is ``(n,)`` or has the shape of the batch and n; otherwise its last
            dimension holds d columns, and the dimensions before n broadcast with the batch.
        ground: A conductance from each node to potential 0, as a number or ``(..., n)``. ``inf``
            pins a node at 0.
        method: ``"iterative"`` takes conjugate-gradient steps in place of a factor: linear memory,
            on the tensor's own device. With a ground of ``leak`` times the degrees, each digit
            takes about ``2 / √leak`` steps.
        tol: Its goal for each column's residual, relative to ``rhs``: by default 1e-5, and 1e-10 in
            float64. Missing it within ``max_iter`` steps raises ``RuntimeError``.

    The other arguments are those of `effective_resistance`.

    Returns:
        The shape of ``rhs``, in the widest type of the three inputs.

    Differentiable in the weights, the sources and the ground; the backward pass is one more solve
    with the same factor. That factor costs a third of `effective_resistance`, and `Factor` keeps
    it. On a grounded graph, sources of one sign give every potential to full relative precision;
    others are accurate as a whole. A wrong shape, a source that is not finite or a negative ground
    raises ``ValueError``, and a factor that cannot fit in memory ``MemoryError``.

    >>> path = torch.tensor([[0, 1], [1, 2]])
    >>> laplacian_solve(path, rhs=torch.tensor([1.0, 0, -1]))
    tensor([ 1.,  0., -1.])
    """
    if method not in ("exact", "iterative"):
        raise ValueError(f"method must be 'exact' or 'iterative', not {method!r}")
    if tol is not None:
        checks.finite("tol", tol, least=1e-15)
    checks.count("max_iter", max_iter, least=1)
    with shown(progress, "Laplacian solve"):
        need: Need = "factor" if method == "exact" else "products"
        given = _read_whole(graph, edge_weight, num_nodes, backend, need)
        grounded = Grounded(given, ground, widest_type(given, ground, rhs))
        sources = Sources(given, grounded, rhs)
        if method == "exact":
            return sources.as_given(solve(grounded.factorise(given), sources.columns))
        usual_tol = 1e-10 if given.dtype == torch.float64 else 1e-5
        stop = conjugate_gradients.Stopping(float(tol or usual_tol), int(max_iter))
        system = given.engine, grounded.weight, grounded.ground, grounded.may_float
        return sources.as_given(conjugate_gradients.solve(*system, sources.columns, stop))


def log_spanning_trees(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    ground: Ground = None,
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """The logarithm of the sum, over all spanning trees, of the product of their weights.

    Components multiply. With ``ground``, as in `laplacian_solve`, the ground is one more node, and
    the result is ``log det(L + diag(ground))``.

    Returns:
        A scalar, or one for each matrix of a batch.

    Differentiable in the weights and the ground: the gradient is the effective resistance. It costs
    a third of `effective_resistance`, whose other arguments and failures apply, and the backward
    pass costs one.

    >>> log_spanning_trees(torch.ones(5, 5)).exp().round()  # Cayley's 5³
    tensor(125.)
    """
    with shown(progress, "Spanning trees"):
        factor = Factor(graph, edge_weight, ground=ground, num_nodes=num_nodes, backend=backend)
        return factor.log_determinant()


def total_resistance(
    graph: Tensor | Plan,
    edge_weight: Tensor | None = None,
    *,
    num_nodes: int | None = None,
    backend: Backend = "auto",
    progress: bool = False,
) -> Tensor:
    """Kirchhoff's index: the sum of the resistances of all pairs within each component.

    For a component of m nodes it is ``m tr Z - 1ᵀ Z 1``, with ``Z`` grounded at one of them.

    Returns:
        A scalar, or one for each matrix of a batch.

    Differentiable in the weights. It works in float64, since the difference cancels up to a factor
    m, and on a sparse graph it needs no n × n array. Otherwise arguments, cost and failures are
    those of `effective_resistance`.

    >>> total_resistance(torch.tensor([[0, 1], [1, 2]]))
    tensor(4.)
    """
    with shown(progress, "Total resistance"):
        given = _read_whole(graph, edge_weight, num_nodes, backend)
        engine, weight = given.engine, given.weight().double()
        components = Components(engine, weight)
        weight = engine.without_loops(weight).masked_fill(components.are_apart(), 0)
        ground = ground_at_last_nodes(engine, weight, components.label)
        ones = torch.ones_like(ground)
        _, diagonal = green(engine, weight, ground)
        factor = factorise(engine, weight, ground, may_float=False)
        row_sums = solve(factor, ones[..., None])[..., 0]
        return given.returned((components.total(ones) * diagonal - row_sums).sum(-1))


def _read_whole(
    graph: Tensor | Plan,
    edge_weight: Tensor | None,
    num_nodes: int | None,
    backend: Backend,
    need: Need = "factor",
) -> Graph:
    """These quantities have a gradient in the zeros of a dense matrix too."""
    zeros_matter = isinstance(graph, Tensor) and graph.requires_grad
    return read(graph, edge_weight, num_nodes, backend, zeros_matter=zeros_matter, need=need)
