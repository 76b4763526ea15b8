"""Table 3 of the RCF paper, the search for its settings, and the estimator's speed.

RCF_IMAGES may name one more folder for the table, with a folder of images for each class.
"""

import itertools
import os
import warnings
from functools import cache, partial
from pathlib import Path

import embeddings
import inputs
import numpy as np
from PIL import Image
from scipy.sparse import eye_array
from sklearn import datasets, manifold, metrics
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph
from timing import duration, header, main, row, timed

from rcf_torch.manifold import CurvatureFlowEmbedding, CurvatureFlowGraph

# The paper's settings for OCF (steps, η, α) and RCF (steps, η), and its NMI for LEM, OCF and RCF.
PAPER = {
    "S-curve": ((6, 1.0, 0.1), (6, 0.7), "44.55, 45.20, 45.15"),
    "Swiss roll": ((6, 1.0, 0.1), (6, 0.7), "72.05, 73.75, 78.22"),
    "Truncated sphere": ((6, 0.1, 0.3), (7, 1.0), "43.11, 43.11, 44.04"),
    "Gaussian surface": ((1, 1.0, 0.1), (6, 0.7), "43.48, 44.63, 44.53"),
    "USPS": ((1, 1.0, 0.5), (4, 0.1), "74.80, 75.57, 74.91"),
    "MNIST": ((1, 0.6, 0.1), (1, 0.1), "58.53, 58.58, 59.05"),
    "Medical MNIST": ((3, 1.0, 0.1), (1, 1.0), "77.33, 87.75, 84.43"),
    "Images": ((3, 0.7, 0.3), (1, 0.2), "34.66, 34.77, 38.54 for KVASIR"),
}
SYNTHETIC, REAL = list(PAPER)[:4], list(PAPER)[4:7]
SEEDS = range(10)
GRIDS = {
    "none": [{"flow": None}],
    "coherence": [
        {"rule": "coherence", "n_iter": steps, "eta": eta, "leak": leak}
        for steps, eta in ((1, 0.5), (1, 1.0), (2, 1.0), (3, 1.0))
        for leak in (0.003, 0.03)
    ],
    "Jaccard": [{"jaccard": power} for power in (0.25, 0.5, 1, 1.5, 2, 3, 4, 6)],
}


def images_in_folders(root):
    """64 × 64 grey images, labelled by their folder."""
    paths = [
        p for p in sorted(root.glob("*/*.*")) if p.suffix.lower() in Image.registered_extensions()
    ]
    small = [np.ravel(Image.open(path).convert("L").resize((64, 64))) for path in paths]
    return np.float32(small) / 255, [path.parent.name for path in paths]


@cache
def points(name, seed=42):
    if name in ("S-curve", "Swiss roll"):
        make = datasets.make_s_curve if name == "S-curve" else datasets.make_swiss_roll
        x, along = make(1000, noise=0.1, random_state=seed)
        edges = np.linspace(along.min(), along.max(), 3 if name == "S-curve" else 5)
        return x, np.digitize(along, edges)
    if name == "Truncated sphere":  # Three overlapping blobs on a sphere without its lowest cap
        x, y = datasets.make_blobs(1200, centers=np.eye(3), cluster_std=0.5, random_state=seed)
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        return x[x[:, 2] > -0.5][:1000], y[x[:, 2] > -0.5][:1000]
    if name == "Gaussian surface":  # Four rings of equal mass on a bell
        x, y = datasets.make_gaussian_quantiles(n_samples=1000, n_classes=4, random_state=seed)
        return np.c_[x, 3 * np.exp(-(x**2).sum(1) / 2)], y
    if name == "Images":
        return images_in_folders(Path(os.environ["RCF_IMAGES"]))
    return embeddings.load(name)


def shape(name):
    return (2, 10) if name in SYNTHETIC else (8, 45)


def scores(embedding, labels, seed=0):
    """NMI, the paper's ACC (pairwise precision), ARI and pairwise F1, in per cent."""
    found = KMeans(len(set(labels)), random_state=seed, n_init=1).fit_predict(embedding)
    (_, wrong), (missed, right) = metrics.pair_confusion_matrix(labels, found)
    nmi = metrics.normalized_mutual_info_score(labels, found)
    ari = metrics.adjusted_rand_score(labels, found)
    return 100 * np.array(
        [nmi, right / (right + wrong), ari, 2 * right / (2 * right + wrong + missed)]
    )


def by_the_papers_recipe(x, dimensions, k):
    """It passes distances where affinities belong."""
    graph = kneighbors_graph(x, k, mode="distance", include_self=True)
    return manifold.spectral_embedding(
        (graph + graph.T) / 2, n_components=dimensions, random_state=0
    )


def recipe(_):
    header("NMI of LEM by the paper's recipe", "Here", "Published")
    for name in SYNTHETIC[:2]:
        x, labels = points(name)
        nmi = scores(by_the_papers_recipe(x, 2, 10), labels)[0]
        row(name, f"{nmi:.2f}", PAPER[name][2].split(",")[0])


def runs(name, embed):
    """Synthetic sets are drawn anew for each seed; on real ones only k-means varies."""
    if name in SYNTHETIC:
        return np.array([scores(embed(points(name, s)[0]), points(name, s)[1], s) for s in SEEDS])
    x, labels = points(name)
    embedding = embed(x)
    return np.array([scores(embedding, labels, seed) for seed in SEEDS])


def report(name, method, found, plain=None):
    gain = "" if plain is None else found[:, 0] - plain[:, 0]
    gain = "" if plain is None else f"{gain.mean():+.1f} ± {gain.std(ddof=1):.1f}"
    nmi, *others = (f"{value:.1f}" for value in found.mean(0))
    row(name, method, f"{nmi} ± {found[:, 0].std(ddof=1):.1f}", gain, *others)


def embed(x, dimensions, k, jaccard=None, **options):
    """`jaccard` takes no flow, but multiplies each weight by that power of the Jaccard index."""
    if jaccard is None:
        return CurvatureFlowEmbedding(dimensions, k, **options).fit_transform(x)
    graph = CurvatureFlowGraph(k, None, **options).fit_transform(x)
    near = graph.sign() + eye_array(len(x))  # With the node itself, no edge shares nothing.
    shared, size = (near @ near).multiply(graph.sign()).tocoo(), near.sum(1)
    shared.data = (shared.data / (size[shared.row] + size[shared.col] - shared.data)) ** jaccard
    model = CurvatureFlowEmbedding(dimensions, flow=None, affinity="precomputed")
    return model.fit_transform(graph.multiply(shared))


def validation_cases():
    """(points, labels, dimensions, k) by group. None of them is in the table."""
    real = [datasets.load_digits(return_X_y=True)]
    for name in "Caltech-101", "Banking77":
        x, labels = embeddings.load(name)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(labels % 7 == 1))[:1200]
        real.append((x[rows], labels[rows]))
    return {
        "Synthetic": [(*points(name, seed), 2, 10) for name in SYNTHETIC for seed in (100, 101)],
        "Real, k=10": [(*pair, 8, 10) for pair in real],
        "Real, k=45": [(*pair, 8, 45) for pair in real],
    }


def search(_):
    """Each setting is tried with half, once and twice the estimator's usual sharpness."""
    groups = validation_cases()
    header("Validation NMI", "Settings", "Sharpness", *groups, "Mean")

    def nmi(x, labels, dimensions, k, times, options):
        embedding = embed(x, dimensions, k, sharpness=times * np.clip(k / 10, 1, 4), **options)
        return np.mean([scores(embedding, labels, seed)[0] for seed in range(3)])

    for method, grid in GRIDS.items():
        for options, times in itertools.product(grid, (0.5, 1, 2)):
            means = [
                np.mean([nmi(*case, times, options) for case in cases]) for cases in groups.values()
            ]
            row(method, options, f"{times}x", *(f"{v:.1f}" for v in (*means, np.mean(means))))


def table(_):
    header("Set (published NMI)", "Flow", "NMI", "Paired gain", "ACC", "ARI", "F1")
    for name in [*SYNTHETIC, *REAL, *["Images"] * ("RCF_IMAGES" in os.environ)]:
        (steps, eta, alpha), (paper_steps, paper_eta), published = PAPER[name]
        dimensions, k = shape(name)
        model = partial(embed, dimensions=dimensions, k=k)
        plain = runs(name, partial(model, flow=None))
        report(f"{name} ({published})", "none", plain)
        for method, options in {
            # These two won the search.
            "coherence": {"rule": "coherence", "n_iter": 1, "eta": 1.0},
            "Jaccard weights": {"jaccard": 1},
            "stable, paper's steps": {"rule": "stable", "n_iter": paper_steps, "eta": paper_eta},
            "paper's rule": {"rule": "paper", "n_iter": paper_steps, "eta": paper_eta},
            "Ollivier": {"flow": "ollivier", "n_iter": steps, "eta": eta, "alpha": alpha},
        }.items():
            try:
                report("", method, runs(name, partial(model, **options)), plain)
            except ValueError as error:
                if "makes a length non-positive" not in str(error):
                    raise
                row("", method, "a length turns negative", *[""] * 4)


def linear(_, names=SYNTHETIC):
    header("Set", "Method", "NMI", "", "ACC", "ARI", "F1")
    for name in names:
        dimensions, k = shape(name)
        for method, kind in {"LLE": "standard", "Hessian LLE": "hessian", "LTSA": "ltsa"}.items():
            rival = manifold.LocallyLinearEmbedding(
                n_neighbors=k, n_components=dimensions, method=kind, eigen_solver="dense"
            )
            report(name, method, runs(name, rival.fit_transform))


def linear_on_real_sets(device):
    linear(device, [*REAL, *["Images"] * ("RCF_IMAGES" in os.environ)])


def speed(_):
    header("fit", "With the flow", "SpectralEmbedding, without", "Speed-up")
    cases = [(f"Swiss roll, {n:,}", inputs.swiss_roll(n).double(), 2, 10) for n in (10**4, 10**5)]
    for name, x, dimensions, k in [*cases, ("USPS, k=45", points("USPS")[0], 8, 45)]:
        rivals = (
            CurvatureFlowEmbedding(dimensions, k),
            manifold.SpectralEmbedding(dimensions, n_neighbors=k, n_jobs=-1),
        )
        ours, theirs = (timed(partial(rival.fit, np.asarray(x)))[0] for rival in rivals)
        row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    main(
        __doc__,
        [recipe, table, speed],
        [search, linear, linear_on_real_sets],
    )
