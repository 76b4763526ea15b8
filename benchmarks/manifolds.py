"""Table 3 of the RCF paper, its sweeps, and the estimator's speed.

RCF_IMAGES may name one more folder for the table, with a folder of images for each class.
"""

import gzip
import io
import os
import tarfile
import warnings
from functools import cache, partial
from pathlib import Path

import inputs
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn import datasets, manifold, metrics
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph
from timing import duration, header, main, row, timed

from rcf_torch.manifold import CurvatureFlowEmbedding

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


def pixels(files):
    """64 × 64 grey images, labelled by their folder."""
    paths, images = zip(*files, strict=True)
    small = [np.ravel(Image.open(image).convert("L").resize((64, 64))) for image in images]
    return np.float32(small) / 255, [Path(path).parent.name for path in paths]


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
        files = sorted(Path(os.environ["RCF_IMAGES"]).glob("*/*.*"))
        return pixels((f, f) for f in files if f.suffix.lower() in Image.registered_extensions())
    folder = inputs.data() / "vectors"
    if name == "USPS":
        return tuple(np.load(folder / "usps.npz")[key] for key in "Xy")
    if name == "MNIST":
        labels = gzip.decompress((folder / "t10k-labels-idx1-ubyte.gz").read_bytes())
        return inputs.mnist().numpy(), np.frombuffer(labels, np.uint8, offset=8)
    with tarfile.open(folder / "medical_mnist_6000.tar.gz") as tar:
        return pixels((m.name, io.BytesIO(tar.extractfile(m).read())) for m in tar if m.isfile())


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


def table(_):
    header("Set (published NMI)", "Flow", "NMI", "Paired gain", "ACC", "ARI", "F1")
    for name in [*SYNTHETIC, *REAL, *["Images"] * ("RCF_IMAGES" in os.environ)]:
        (steps, eta, alpha), resistance, published = PAPER[name]
        model = partial(CurvatureFlowEmbedding, *shape(name))
        plain = runs(name, model(None).fit_transform)
        report(f"{name} ({published})", "none", plain)
        for method, flowed in {
            "resistance, defaults": model(),
            "resistance, paper's": model("resistance", *resistance),
            "Ollivier, paper's": model("ollivier", steps, eta, alpha=alpha),
        }.items():
            report("", method, runs(name, flowed.fit_transform), plain)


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


def sweeps(_, names=SYNTHETIC, file="sweeps.png"):
    """One setting at a time, from the defaults. Curves are NMI, and dashes have no flow."""
    ranges = {"n_neighbors": range(10, 61, 5), "n_iter": range(1, 8), "eta": np.arange(1, 11) / 10}
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for axes, (setting, values) in zip(
        figure.subplots(1, 3, sharey=True), ranges.items(), strict=True
    ):
        for colour, name in enumerate(names):
            x, labels = points(name)

            def nmi(x=x, labels=labels, name=name, **options):
                model = CurvatureFlowEmbedding(*shape(name)).set_params(**options)
                embedding = model.fit_transform(x)
                return np.mean([scores(embedding, labels, seed)[0] for seed in range(3)])

            axes.plot(values, [nmi(**{setting: v}) for v in values], f"C{colour}.-", label=name)
            changed = values if setting == "n_neighbors" else values[:: len(values) - 1]
            axes.plot(changed, [nmi(flow=None, **{setting: v}) for v in changed], f"C{colour}--")
        axes.set(xlabel=setting)
    figure.axes[0].set(ylabel="NMI; dashed without the flow")
    figure.legend(handles=figure.axes[0].lines[::2], loc="outside right")
    figure.savefig(file)
    print(f"\nThe sweeps are in {file}.")


def sweeps_on_real_sets(device):
    sweeps(device, REAL, "sweeps-real.png")


def sharpness(_):
    """How the default was chosen, on sets for which the estimator has no figure to reach."""
    header("NMI in 8 dimensions without a flow", *(f"sharpness={value}" for value in (1, 2, 4)))
    digits, medical = datasets.load_digits(return_X_y=True), points("Medical MNIST")
    for name, (x, labels), k in (
        ("Digits", digits, 15),
        ("Digits", digits, 45),
        ("Medical MNIST", medical, 45),
    ):
        found = (
            CurvatureFlowEmbedding(8, k, None, sharpness=v).fit_transform(x) for v in (1, 2, 4)
        )
        means = (np.mean([scores(e, labels, seed)[0] for seed in SEEDS]) for e in found)
        row(f"{name}, k={k}", *(f"{mean:.1f}" for mean in means))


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
        [sharpness, linear, linear_on_real_sets, sweeps, sweeps_on_real_sets],
    )
