"""Re-ranking embeddings with one flow graph over all of them."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.native import Backend
from rcf_torch._runtime.operator import define
from rcf_torch.edge_coherence import LEAK
from rcf_torch.engines.points import row_order
from rcf_torch.engines.points.search import Method
from rcf_torch.flow_rules import Rule
from rcf_torch.graph import checks
from rcf_torch.knn import dgsl_rcf
from rcf_torch.rule_choice import chosen_rule

_LEAK = 0.003  # Chosen by benchmarks/smoothing.py.


def smooth_embeddings(
    embeddings: Tensor,
    k: int = 10,
    *,
    lam: float = 1.0,
    n_iter: int | None = None,
    eta: float | None = None,
    rule: Rule | None = None,
    leak: float | None = None,
    method: Method = "auto",
    backend: Backend = "auto",
) -> Tensor:
    """Pull each embedding towards its neighbours in the whole gallery, for re-ranking by cosine.

    Eq. 13 of the RCF paper on the unit-length embeddings ``(n, d)`` and their `dgsl_rcf` graph,
    scaled back to unit length. It uses no labels and does not depend on the order of the rows, but
    each result depends on the other rows: figures measured with it are transductive.

    Args:
        lam: The strength of the pull. Under the coherence rule, each point's weights are first
            scaled to sum to ``k``.
        rule: By default ``"coherence"``, or ``"stable"`` if ``n_iter`` or ``eta`` is given.
        leak: That of the coherence rule; by default 0.003.

    The other arguments are those of `dgsl_rcf`.

    Differentiable. Cost and failures are those of `dgsl_rcf` with ``flow_method="auto"``, so under
    the coherence rule a large gallery is sketched in linear memory.

    >>> smooth_embeddings(torch.randn(500, 32)).shape
    torch.Size([500, 32])
    """
    checks.points("embeddings", embeddings)
    checks.finite("lam", lam, least=0)
    rule = chosen_rule(rule, n_iter, eta)
    if leak is None:
        leak = _LEAK if rule == "coherence" else LEAK
    unit, n = normalize(precision.at_least_float32(embeddings)), len(embeddings)
    is_native = native.is_chosen_on_cpu(backend)
    # A sketch's random signs go by node number, so the points are numbered by their coordinates.
    order = _sorted_order(unit.detach(), is_native) if rule == "coherence" else None
    unit = unit if order is None else unit[order]
    edge_index, weight = dgsl_rcf(
        unit,
        k,
        n_iter=n_iter,
        eta=eta,
        rule=rule,
        leak=leak,
        flow_method="auto",
        method=method,
        backend=backend,
    )
    if rule == "coherence":  # Its weights span decades, and would leave most points unmoved.
        total = weight.new_zeros(n).index_add(0, edge_index[0], weight)
        weight = k * (weight / total[edge_index[0]])
    starts = torch.searchsorted(edge_index[0], torch.arange(n, device=unit.device))
    neighbours = torch.nn.functional.embedding_bag(
        edge_index[1], unit, starts, mode="sum", per_sample_weights=weight
    )
    neighbours = _mean_over_copies(neighbours, unit.detach(), is_native)
    smoothed = normalize(unit.add(neighbours, alpha=lam)).to(embeddings.dtype)
    return smoothed if order is None else smoothed[order.argsort()]


def _order_of_rows(x: Tensor, is_native: bool) -> Tensor:
    return row_order.sort_rows(x, None, is_native).order


_sorted_order = define(
    "sorted_order", _order_of_rows, lambda x, _: x.new_empty(x.shape[0], dtype=torch.int64)
)


def _mean_over_copies(values: Tensor, points: Tensor, is_native: bool) -> Tensor:
    """Equal points need equal results, though the graph may give an edge to only one of them."""
    if native.can_read(points) and not row_order.has_copies(points, is_native):
        return values
    first = row_order.first_copies(points, is_native)
    total = torch.zeros_like(values).index_add(0, first, values)
    count = torch.zeros_like(first).index_add(0, first, torch.ones_like(first))
    return total[first] / count[first, None]
