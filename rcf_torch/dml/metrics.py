"""Retrieval and clustering figures of labelled embeddings, in bounded memory."""

import torch
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import normalized_mutual_info_score, pair_confusion_matrix
from torch import Tensor
from torch.nn.functional import normalize

from rcf_torch._runtime.errors import check
from rcf_torch.engines.points.groups import without_self
from rcf_torch.engines.points.keys import Keys, nearest_keys

_RECALL_AT = (1, 2, 4, 8)
_BLOCK_ENTRIES = 1 << 22  # of the hits that are scored at once
_MOST_CAREFUL_SEEDS = 1000  # k-means++ takes one pass over the data for each.
_MOST_ITERATIONS = 100


def measure(embeddings: Tensor, labels: Tensor, clustering: bool = True) -> dict[str, float]:
    """Cosine Recall@K and MAP@R, and the NMI and pairwise F1 of k-means with a cluster a class.

    The order of the rows does not matter. `lone_queries` are left out of the retrieval figures.
    """
    check(embeddings.isfinite().all(), "the embeddings are not finite: training has diverged")
    order = canonical_order(embeddings, labels)
    unit = normalize(embeddings.float()[order])
    labels = labels.to(unit.device)[order].unique(return_inverse=True)[1]
    return _retrieval(unit, labels) | (_clustering(unit, labels) if clustering else {})


def lone_queries(labels: Tensor) -> int:
    """How many images have no other of their class to retrieve."""
    return int((labels.unique(return_counts=True)[1] == 1).sum())


def canonical_order(embeddings: Tensor, labels: Tensor) -> Tensor:
    """An order that depends only on the rows, so that ties and random starts do too."""
    direction = torch.randn(embeddings.shape[1], generator=torch.Generator().manual_seed(0))
    position = (embeddings.float().cpu() * direction).sum(1)
    # Equal rows would otherwise be ranked by class, which rewards a collapsed network.
    by_label = labels.cpu().argsort(stable=True)
    mixed = by_label[torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))]
    return mixed[position[mixed].argsort(stable=True)].to(embeddings.device)


def _retrieval(unit: Tensor, labels: Tensor) -> dict[str, float]:
    relevant = labels.bincount()[labels] - 1
    queries = int((relevant > 0).sum())
    check(queries, "no class has two images, so there is nothing to retrieve")
    depth = min(max(int(relevant.max()), _RECALL_AT[-1]), len(unit) - 1)
    rank = torch.arange(1, depth + 1, device=unit.device)
    gallery, totals = Keys(unit), torch.zeros(len(_RECALL_AT) + 1, dtype=torch.float64)
    for own in torch.arange(len(unit), device=unit.device).split(max(1, _BLOCK_ENTRIES // depth)):
        _, found = gallery.nearest(unit[own], depth + 1)
        hit = labels[without_self(found, own)] == labels[own, None]
        precision = (hit.cumsum(1) / rank * (hit & (rank <= relevant[own, None]))).sum(1)
        scores = [hit[:, :k].any(1) for k in _RECALL_AT] + [precision / relevant[own].clamp(min=1)]
        totals += torch.stack(scores).cpu().double().sum(1)
    names = [f"Recall@{k}" for k in _RECALL_AT] + ["MAP@R"]
    return dict(zip(names, (totals / queries).tolist(), strict=True))


def _clustering(unit: Tensor, labels: Tensor) -> dict[str, float]:
    truth, found = labels.cpu().numpy(), _k_means(unit, int(labels.max()) + 1).cpu().numpy()
    (_, wrongly_joined), (wrongly_parted, joined) = pair_confusion_matrix(truth, found)
    return {
        "NMI": float(normalized_mutual_info_score(truth, found)),
        "F1": float(2 * joined / (2 * joined + wrongly_joined + wrongly_parted)),
    }


def _closest(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    distance, index = nearest_keys(points, centres, 1)
    return distance[:, 0], index[:, 0]


def _k_means(points: Tensor, count: int) -> Tensor:
    """Lloyd's iteration to convergence. A point is compared only with centres that may take it."""
    if count <= _MOST_CAREFUL_SEEDS:
        seeds = torch.from_numpy(kmeans_plusplus(points.cpu().numpy(), count, random_state=0)[1])
    else:
        seeds = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]
    centres = points[seeds]
    distance, cluster = _closest(points, centres)
    moved = torch.arange(count, device=points.device)
    for _ in range(_MOST_ITERATIONS):
        sizes = cluster.bincount(minlength=count)[:, None]
        sums = torch.zeros_like(centres).index_add_(0, cluster, points)
        centres = torch.where(sizes > 0, sums / sizes, centres)
        nearest_moved, which = _closest(points, centres[moved])
        # A centre that stayed is no closer than the point's own centre was.
        settled = nearest_moved <= distance
        doubtful = (~settled & torch.isin(cluster, moved)).nonzero()[:, 0]
        distance = torch.where(settled, nearest_moved, distance)
        updated = torch.where(settled, moved[which], cluster)
        if len(doubtful):
            distance[doubtful], updated[doubtful] = _closest(points[doubtful], centres)
        changed = updated != cluster
        moved, cluster = torch.cat([cluster[changed], updated[changed]]).unique(), updated
        if not len(moved):
            break
    return cluster
