"""Re-ranking embeddings with one flow graph over all of them."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rcf_torch._runtime import native, precision
from rcf_torch._runtime.native import Backend
from rcf_torch.engines.points import row_order
from rcf_torch.engines.points.search import Method
from rcf_torch.graph import checks
from rcf_torch.knn import dgsl_rcf


def smooth_embeddings(
    embeddings: Tensor,
    k: int = 10,
    *,
    lam: float = 1.0,
    n_iter: int = 1,
    eta: float = 0.2,
    method: Method = "auto",
    backend: Backend = "auto",
) -> Tensor:
    """Pull each embedding towards its neighbours in the whole gallery, for re-ranking by cosine.

    Eq. 13 of the RCF paper on the unit-length embeddings ``(n, d)`` and their `dgsl_rcf` graph,
    scaled back to unit length. It uses no labels and does not depend on the order of the rows, but
    each result depends on the other rows: figures measured with it are transductive.

    Differentiable. Cost and failures are those of `dgsl_rcf`.

    >>> smooth_embeddings(torch.randn(500, 32)).shape
    torch.Size([500, 32])
    """
    checks.points("embeddings", embeddings)
    checks.finite("lam", lam, least=0)
    unit, n = normalize(precision.at_least_float32(embeddings)), len(embeddings)
    edge_index, weight = dgsl_rcf(unit, k, n_iter=n_iter, eta=eta, method=method, backend=backend)
    starts = torch.searchsorted(edge_index[0], torch.arange(n, device=unit.device))
    neighbours = torch.nn.functional.embedding_bag(
        edge_index[1], unit, starts, mode="sum", per_sample_weights=weight
    )
    neighbours = _mean_over_copies(neighbours, unit.detach(), native.is_chosen_on_cpu(backend))
    return normalize(unit.add(neighbours, alpha=lam)).to(embeddings.dtype)


def _mean_over_copies(values: Tensor, points: Tensor, is_native: bool) -> Tensor:
    """Equal points need equal results, though the graph may give an edge to only one of them."""
    if native.can_read(points) and not row_order.has_copies(points, is_native):
        return values
    first = row_order.first_copies(points, is_native)
    total = torch.zeros_like(values).index_add(0, first, values)
    count = torch.zeros_like(first).index_add(0, first, torch.ones_like(first))
    return total[first] / count[first, None]
