"""What the benchmarks of few labels and of clusters share: cached graphs, and the search."""

import copy
import time
from functools import cache

import embeddings
import numpy as np
import scipy.sparse
import torch
from edge_scores import jaccard
from embeddings import HELD_OUT, TUNING
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from rcf_torch.manifold import sample_graphs

COLUMNS = *(f"{name} (tuning)" for name in TUNING), *HELD_OUT, "Held-out mean"
SEEDS = range(3)
MOST_NEIGHBOURS = 50


def rows_of(name, is_centred):
    """As they are, or as our estimators prepare them."""
    vectors, _ = embeddings.load(name)
    return normalize((unit := normalize(vectors)) - unit.mean(0)) if is_centred else vectors


@cache
def neighbours(name, is_centred):
    """Exact distances and indices for the rivals. Each row is its own first neighbour."""
    rows = rows_of(name, is_centred)
    distance, index = NearestNeighbors(n_neighbors=MOST_NEIGHBOURS).fit(rows).kneighbors()
    return np.c_[np.zeros(len(rows)), distance], np.c_[np.arange(len(rows)), index]


def connectivity(name, is_centred, k):
    """scikit-learn's neighbour graph, in which each row is one of its own k."""
    index = neighbours(name, is_centred)[1][:, :k]
    entries = np.ones(index.size), index.ravel(), np.arange(0, index.size + 1, k)
    return scipy.sparse.csr_matrix(entries, (len(index), len(index)))


@cache
def graph_of(name, k, sharpness, jaccard_power):
    if sharpness == 1 and not jaccard_power:
        return sample_graphs.of_rows(embeddings.load(name)[0], k, 1, "auto")
    graph = copy.copy(graph_of(name, k, 1, 0))
    edges = graph.weights.tocoo()
    weight = (edges.data**sharpness).clip(min=np.exp(-30))
    if jaccard_power:
        weight *= jaccard(torch.from_numpy(np.stack(edges.coords))).numpy() ** jaccard_power
    graph.weights = scipy.sparse.csr_array((weight, edges.coords), edges.shape)
    return graph


_diffusions = {}


def with_cached_graph(kind, name, *, jaccard_power=0, **settings):
    """An estimator that finds the set's neighbours and runs each flow only once."""

    class Cached(kind):
        def _graph_of(self, _):
            return graph_of(name, self.n_neighbors, self.sharpness, jaccard_power)

        def _diffusion_on(self, graph):
            key = graph, self.n_iter, self.leak, self.random_state if self.n_iter else None
            if key not in _diffusions:
                _diffusions[key] = super()._diffusion_on(graph)
            return _diffusions[key]

    return Cached(**settings)


def grid(names, *values):
    return [dict(zip(names.split(), each, strict=True)) for each in values]


def best(method, settings, score):
    """The setting with the highest mean `score(setting, name)` on the tuning sets."""
    means = [np.mean([score(setting, name) for name in TUNING]) for setting in settings]
    tried = "; ".join(f"{each}: {mean:.1f}" for each, mean in zip(settings, means, strict=True))
    print(f"\n{method} tried {tried}", flush=True)
    return settings[np.argmax(means)]


def cells(tuning, held_out):
    """From each set's scores over the seeds."""
    scores = *tuning, *held_out, np.mean(held_out, 0)
    return [
        f"{np.mean(s):.1f}" + (f" ± {np.std(s, ddof=1):.1f}" if s[1:].size else "")
        for s in map(np.array, scores)
    ]


def cpu_seconds(run):
    """The time and the result."""
    start = time.process_time()
    result = run()
    return time.process_time() - start, result
