"""How well each score tells the edges between classes from those inside them, and a picture."""

import embeddings
import numpy as np
import scipy.sparse
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score
from timing import duration, header, main, race, row
from torch.nn.functional import normalize

import rcf_torch as rcf

POINTS, NEIGHBOURS, SEEDS = 2500, 15, range(3)


def jaccard(edge_index, _=None):
    """Of the two ends' neighbourhoods, each with its own node."""
    source, target = edge_index.numpy()
    near = scipy.sparse.csr_array((np.ones(len(source), np.float32), (source, target)))
    near += scipy.sparse.eye_array(near.shape[0], dtype=np.float32)
    shared, size = (near @ near)[source, target], near.sum(1)
    return torch.from_numpy(shared / (size[source] + size[target] - shared))


SCORES = {
    "Its weight": lambda _, weight: weight,
    "Resistance curvature κ": lambda *graph: rcf.resistance_curvature(*graph).edge,
    "Shared neighbours (Jaccard)": jaccard,
    "Lin-Lu-Yau curvature": lambda edge_index, _: rcf.lly_curvature(edge_index),
    "Lin-Lu-Yau, walking by weight": lambda e, weight: rcf.lly_curvature(e, edge_weight=weight),
    "**Coherence**": rcf.coherence,
    "Coherence, leak 0.01": lambda *graph: rcf.coherence(*graph, leak=0.01),
    "Coherence, sketched": lambda *graph: rcf.coherence(*graph, method="sketch"),
}


def sampled_graph(name, seed):
    """The graph, and whether each entry stays inside a class."""
    vectors, labels = embeddings.load(name)
    rows = np.random.default_rng(seed).permutation(len(labels))[:POINTS]
    x, labels = torch.from_numpy(vectors[rows]), labels[rows]
    edge_index, weight = rcf.knn_graph(normalize(x - x.mean(0)), NEIGHBOURS)
    return (edge_index, weight), np.equal(*labels[edge_index.numpy()])


def auc(_):
    header("100 × ROC AUC", *embeddings.SETS, "Time")
    graphs = [[sampled_graph(name, seed) for seed in SEEDS] for name in embeddings.SETS]
    for name, score in SCORES.items():
        found = 100 * np.array(
            [[roc_auc_score(inside, score(*g)) for g, inside in own] for own in graphs]
        )
        seconds = race(
            lambda score=score: [score(*own[0][0]) for own in graphs], rounds=1, seconds=0.3
        )[0] / len(graphs)
        cells = (f"{values.mean():.1f} ± {values.std(ddof=1):.1f}" for values in found)
        row(name, *cells, duration(seconds) if seconds > 1e-5 else "")


def picture(_, file="flows.png"):
    """Two moons with short cuts between them, before and after three steps of each flow."""
    points, moon = make_moons(400, noise=0.07, random_state=0)
    edge_index, _ = rcf.knn_graph(torch.from_numpy(points), 8)
    random = np.random.default_rng(0)
    short_cuts = np.stack(
        [random.choice(np.flatnonzero(moon == side), 25, replace=False) for side in (0, 1)]
    )
    edges = torch.cat(
        [edge_index[:, edge_index[0] < edge_index[1]], torch.from_numpy(short_cuts)], 1
    )
    is_short_cut = np.not_equal(*moon[edges.numpy()])
    panels = {
        "Before": torch.ones(edges.shape[1]),
        "Resistance curvature": rcf.resistance_flow(edges, n_iter=3, eta=1.0),
        "Ricci flow": 1 / rcf.ricci_flow(edges, max_iter=3, tol=0).length,
        "Coherence": rcf.resistance_flow(edges, rule="coherence"),
    }
    figure = Figure(figsize=(12, 2.6), layout="constrained")
    for axes, (title, weight) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        relative = (weight / weight[~is_short_cut].median()).numpy()
        colours = np.where(is_short_cut, "#c0392b", "#34495e")
        lines = LineCollection(
            points[edges.T], colors=colours, linewidths=0.8 * relative.clip(max=2)
        )
        axes.add_collection(lines)
        axes.scatter(*points.T, s=1.5, color="#34495e")
        axes.set_title(
            f"{title}\nshort cuts weigh {np.median(relative[is_short_cut]):.2g}", size=11
        )
        axes.set_axis_off()
    figure.savefig(file, dpi=110)
    print(f"\nThe picture is in {file}.")


if __name__ == "__main__":
    main(__doc__, [auc, picture])
