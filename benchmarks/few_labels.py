"""Accuracy from one, two and five labels a class, and how well wrong labels are found."""

from functools import cache, partial

import embeddings
import numpy as np
import scipy.sparse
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
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading
from timing import header, main, row

from rcf_torch.manifold import FlowLabelSpreading

LABELS_A_CLASS = 1, 2, 5
DRAWS_A_HELD_OUT_SEED = 2


def drawn(name, count, seed):
    """The labels, with -1 for all but `count` of each class."""
    truth, random = embeddings.load(name)[1], np.random.default_rng([count, seed])
    y = np.full_like(truth, -1)
    for label in np.unique(truth):
        y[random.choice(np.flatnonzero(truth == label), count, replace=False)] = label
    return y


def ours(name, y, seed, **settings):
    model = with_cached_graph(FlowLabelSpreading, name, random_state=seed, **settings)
    return model.fit(embeddings.load(name)[0], y).transduction_


def poisson(name, y, _, k, is_centred, search="cached"):
    import graphlearning

    if search == "annoy":  # graphlearning's own
        weights = graphlearning.weightmatrix.knn(rows_of(name, is_centred), k)
    else:
        distance, index = (
            neighbours(name, is_centred)
            if search == "cached"
            else NearestNeighbors().fit(rows := rows_of(name, is_centred)).kneighbors(rows, k + 1)
        )
        weights = graphlearning.weightmatrix.knn(None, k, knn_data=(index, distance))
    # The default solver diverges on a graph in several pieces.
    is_connected = scipy.sparse.csgraph.connected_components(weights)[0] == 1
    solver = "conjugate_gradient" if is_connected else "gradient_descent"
    model = graphlearning.ssl.poisson(weights, solver=solver, max_iter=300)
    return model.fit_predict(np.flatnonzero(y >= 0), y[y >= 0])


def label_spreading(name, y, _, k, alpha, is_centred):
    """With the graph of ``kernel="knn"``, from the cached neighbours."""
    graph = connectivity(name, is_centred, k)
    model = LabelSpreading(lambda *_: graph, alpha=alpha, max_iter=100)
    return model.fit(embeddings.load(name)[0], y).transduction_


OURS = "**FlowLabelSpreading**"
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
        grid("n_neighbors jaccard_power", *[(k, p) for k in (10, 15) for p in (0.5, 1, 2)]),
    ),
    "Poisson learning": (
        poisson,
        grid("k is_centred", (10, False), *[(k, True) for k in (7, 10, 15, 25, 50)]),
    ),
    "`LabelSpreading`": (
        label_spreading,
        grid(
            "k alpha is_centred",
            (7, 0.9, False),
            *[(k, alpha, True) for k in (7, 15) for alpha in (0.9, 0.99)],
            (30, 0.9, True),
        ),
    ),
}


@cache
def accuracy(method, setting, name, count, seed, draw=0):
    """On the samples without a label. `setting` is a tuple of items."""
    y = drawn(name, count, seed + len(SEEDS) * draw)
    found = METHODS[method][0](name, y, seed, **dict(setting))
    return 100 * np.mean((found == embeddings.load(name)[1])[y < 0])


def accuracies(method, setting, name):
    """For each number of labels and each seed."""
    draws = range(DRAWS_A_HELD_OUT_SEED if name in HELD_OUT else 1)
    one = partial(accuracy, method, tuple(setting.items()), name)
    return np.mean([[[one(c, s, d) for d in draws] for s in SEEDS] for c in LABELS_A_CLASS], 2)


def print_accuracies(chosen):
    header("Accuracy", "Labels a class", *COLUMNS)
    found = {
        method: np.array([accuracies(method, setting, name) for name in TUNING + HELD_OUT])
        for method, setting in chosen.items()
    }
    for place, count in enumerate((*LABELS_A_CLASS, "Mean")):
        for method, scores in found.items():
            of_count = scores.mean(1) if count == "Mean" else scores[:, place]
            row(method, count, *cells(of_count[: len(TUNING)], of_count[len(TUNING) :]))


def print_times(our_setting, poisson_setting):
    header("CPU seconds, from rows to labels", *HELD_OUT, "Sum")
    runs = {
        OURS: lambda name, y: FlowLabelSpreading(**our_setting).fit(embeddings.load(name)[0], y),
        "Poisson learning, with its own search (annoy)": partial(
            poisson, _=0, search="annoy", **poisson_setting
        ),
        "Poisson learning, with scikit-learn's search": partial(
            poisson, _=0, search="exact", **poisson_setting
        ),
    }
    for method, run in runs.items():
        times = [cpu_seconds(partial(run, name, drawn(name, 2, 0)))[0] for name in HELD_OUT]
        row(method, *(f"{seconds:.1f}" for seconds in (*times, sum(times))))


def doubt_auc(setting, name, count, seed):
    """A tenth of the labels are changed to another class."""
    vectors, truth = embeddings.load(name)
    y, random, classes = drawn(name, count, seed), np.random.default_rng(seed), truth.max() + 1
    (given,) = np.nonzero(y >= 0)
    wrong = random.choice(given, len(given) // 10, replace=False)
    y[wrong] = (y[wrong] + random.integers(1, classes, len(wrong))) % classes
    model = with_cached_graph(FlowLabelSpreading, name, random_state=seed, **setting).fit(
        vectors, y
    )
    return 100 * roc_auc_score((y != truth)[given], np.nan_to_num(model.label_doubt()[given]))


def print_doubts(setting):
    header("100 × ROC AUC of `label_doubt`", *COLUMNS)
    for count in 5, 20:
        scores = (
            [[doubt_auc(setting, n, count, s) for s in SEEDS] for n in sets]
            for sets in (TUNING, HELD_OUT)
        )
        row(f"{count} labels a class", *cells(*scores))


def choose(method):
    return best(method, METHODS[method][1], lambda *trial: accuracies(method, *trial).mean())


def few_labels(_):
    chosen = {method: choose(method) for method in METHODS}
    print_accuracies(chosen)
    print_times(chosen[OURS], chosen["Poisson learning"])
    print_doubts(chosen[OURS])


if __name__ == "__main__":
    main(__doc__, [few_labels])
