"""How well clusters match the classes, as NMI, when the number of classes is known."""

import warnings
from functools import cache, partial

import embeddings
import numpy as np
from estimator_trials import (
    COLUMNS,
    HELD_OUT,
    SEEDS,
    TUNING,
    best,
    cells,
    connectivity,
    cpu_seconds,
    grid,
    neighbours,
    rows_of,
    with_cached_graph,
)
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import normalized_mutual_info_score
from timing import header, main, row

from rcf_torch.manifold import FlowClustering


def ours(name, clusters, seed, **settings):
    rows = embeddings.load(name)[0]
    if name in HELD_OUT and settings["n_iter"]:  # Without the cache, as it is timed.
        return FlowClustering(clusters, random_state=seed, **settings).fit_predict(rows)
    settings |= {"n_clusters": clusters, "random_state": seed}
    return with_cached_graph(FlowClustering, name, **settings).fit_predict(rows)


def umap_and_k_means(name, clusters, seed, k, dimensions, is_centred):
    from umap import UMAP

    model = UMAP(k, dimensions, min_dist=0, random_state=seed)
    if name in TUNING:
        distance, index = neighbours(name, is_centred)
        model.set_params(precomputed_knn=(index[:, :k].copy(), np.float32(distance[:, :k])))
    embedded = model.fit_transform(rows_of(name, is_centred))
    return KMeans(clusters, n_init=3, random_state=seed).fit_predict(embedded)


def spectral(name, clusters, seed, k, assign_labels, is_centred):
    """With the graph of ``affinity="nearest_neighbors"``, from the cached neighbours."""
    graph = connectivity(name, is_centred, k)
    # ARPACK would factor the graph, which fills in.
    options = {"eigen_solver": "lobpcg", "assign_labels": assign_labels, "random_state": seed}
    model = SpectralClustering(clusters, affinity="precomputed", n_init=3, **options)
    return model.fit_predict((graph + graph.T) / 2)


OURS, UMAP_AND_K_MEANS = "**FlowClustering**", "UMAP and k-means"
METHODS = {
    OURS: (
        ours,
        grid("n_neighbors n_iter", *[(k, steps) for k in (10, 15, 20) for steps in (2, 3)]),
    ),
    "Static graph": (
        partial(ours, n_iter=0),
        grid("n_neighbors sharpness", *[(k, s) for k in (7, 10, 15) for s in (2, 6)]),
    ),
    "Jaccard weights": (
        partial(ours, n_iter=0, sharpness=2),
        grid("n_neighbors jaccard_power", *[(k, p) for k in (10, 15) for p in (1, 2, 3)]),
    ),
    UMAP_AND_K_MEANS: (
        umap_and_k_means,
        grid(
            "k dimensions is_centred",
            (15, 10, False),
            (15, 2, True),
            *[(k, 10, True) for k in (7, 15, 30)],
            (10, 20, True),
        ),
    ),
    "`SpectralClustering`": (
        spectral,
        grid(
            "k assign_labels is_centred",
            (10, "kmeans", False),
            (10, "kmeans", True),
            (20, "kmeans", True),
            *[(k, "cluster_qr", True) for k in (6, 10, 20)],
        ),
    ),
}


@cache
def trial(method, setting, name, seed):
    """The NMI and the CPU seconds. `setting` is a tuple of items."""
    truth = embeddings.load(name)[1]
    run = partial(METHODS[method][0], name, truth.max() + 1, seed, **dict(setting))
    with warnings.catch_warnings(action="ignore"):
        seconds, found = cpu_seconds(run)
    return 100 * normalized_mutual_info_score(truth, found), seconds


def choose(method):
    return best(
        method, METHODS[method][1], lambda s, name: trial(method, (*s.items(),), name, 0)[0]
    )


def compile_umap():
    """On enough rows for its approximate search."""
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):
        UMAP(n_epochs=11, random_state=0).fit(embeddings.load("USPS")[0][:4200])


def print_row(method, setting):
    one = partial(trial, method, tuple(setting.items()))
    held_out = np.array([[one(name, seed) for seed in SEEDS] for name in HELD_OUT])
    tuning, times = [[one(name, 0)[0]] for name in TUNING], np.median(held_out[..., 1], 1)
    shown = " + ".join(f"{seconds:.1f}" for seconds in times) + f" = {times.sum():.1f}"
    is_timed = method in (OURS, UMAP_AND_K_MEANS)
    row(method, *cells(tuning, held_out[..., 0]), shown if is_timed else "")


def clusters(_):
    compile_umap()
    chosen = {method: choose(method) for method in METHODS}
    header("100 × NMI", *COLUMNS, "CPU seconds on the held-out sets")
    for method, setting in chosen.items():
        print_row(method, setting)


if __name__ == "__main__":
    main(__doc__, [clusters])
