"""Search with new queries: `Gallery` against its rivals and controls, and what it costs."""

import itertools
import subprocess
import sys
from functools import cache, lru_cache, partial

import embeddings
import numpy as np
import scipy.sparse
import torch
from edge_scores import jaccard
from embeddings import HELD_OUT, TUNING
from timing import duration, header, main, once, peak_memory, race, row
from torch.nn.functional import normalize

import rcf_torch as rcf
from rcf_torch.diffusion import Diffusion, Nodes
from rcf_torch.retrieval.settings import Settings
from rcf_torch.retrieval.walk_index import WalkIndex

QUERIES, SEEDS = 500, range(3)


class Split:
    """A set's queries and its other rows. Every method returns each query's `top` best rows."""

    def __init__(self, name, seed):
        x, labels = map(torch.from_numpy, embeddings.load(name))
        order = torch.from_numpy(np.random.default_rng(seed).permutation(len(x)))
        self.queries, self.rows = x[order[:QUERIES]], x[order[QUERIES:]]
        self.query_labels, self.labels = labels[order[:QUERIES]], labels[order[QUERIES:]]
        self.relevant = self.labels.bincount()[self.query_labels]
        self.top, self.seed = int(self.relevant.max()), seed
        self.nodes = Nodes.of(self.rows)
        self.centred = self.nodes.placed(self.queries), self.nodes.placed(self.rows)

    def score(self, found):
        """MAP@R and Recall@1."""
        rank = torch.arange(1, self.top + 1)
        hit = (self.labels[found] == self.query_labels[:, None]) & (rank <= self.relevant[:, None])
        precision = (hit.cumsum(1) / rank * hit).sum(1) / self.relevant
        return 100 * float(precision.mean()), 100 * float(hit[:, 0].float().mean())


def cosine(split):
    return (normalize(split.queries) @ normalize(split.rows).T).topk(split.top).indices


def expansion(split, k, power):
    """Database augmentation, then α-weighted query expansion (Radenović et al.), both centred."""

    def expanded(x, rows, own):
        similarity, near = torch.cat([part @ rows.T for part in x.split(2000)]).topk(k)
        weight = similarity.clamp(min=0) ** power
        sums = torch.nn.functional.embedding_bag(near, rows, per_sample_weights=weight, mode="sum")
        return normalize(own * x + sums)

    queries, rows = split.centred
    rows = expanded(rows, rows, own=0)  # A row finds itself.
    return (expanded(queries, rows, own=1) @ rows.T).topk(split.top).indices


def reciprocal(split, k1, k2, share):
    """k-reciprocal re-ranking (Zhong et al.), centred. As usual, it sees all queries at once."""
    distance, overlap = reciprocal_parts(split, k1, k2)
    mixed = share * distance + (1 - share) * (1 - overlap / (2 - overlap))
    return mixed.topk(split.top, largest=False).indices


@lru_cache(1)
def reciprocal_parts(split, k1, k2):
    x = torch.cat(split.centred)
    distance = (x @ x.T).mul_(-2).add_(2)
    distance /= distance.amax(1, keepdim=True)
    ranked = distance.topk(max(k1 + 1, k2), largest=False).indices.numpy()

    def nearest(k):
        entries = np.ones(len(x) * k, np.float32), ranked[:, :k].ravel(), np.arange(len(x) + 1) * k
        return scipy.sparse.csr_array(entries, distance.shape)

    wide, narrow = (near * near.T for near in (nearest(k1 + 1), nearest(round(k1 / 2) + 1)))
    shared = ((wide @ narrow.T) * wide / narrow.sum(1).clip(1)).tocsr()
    members = (wide + (shared > 2 / 3).astype(np.float32) @ narrow).tocoo()
    members.data = np.exp(-distance.numpy()[members.coords])
    codes = nearest(k2) @ (members / members.sum(1)[:, None]).tocsr() / k2
    by_column = codes[QUERIES:].tocsc()
    overlap = np.empty((QUERIES, len(split.rows)), np.float32)
    for query in range(QUERIES):
        own = slice(*codes.indptr[query : query + 2])
        part = by_column[:, codes.indices[own]]
        least = np.minimum(part.data, codes.data[own].repeat(np.diff(part.indptr)))
        overlap[query] = np.bincount(part.indices, least, len(split.rows))
    return distance[:QUERIES, QUERIES:].clone(), torch.from_numpy(overlap)


def control(split, k, alpha, sharpness=Settings.sharpness, jaccard_power=0):
    """All of `Gallery`, with other weights in place of the flow's."""
    edge_index, weight = rcf.knn_graph(split.nodes.points, k)
    weight = (weight**sharpness * jaccard(edge_index) ** jaccard_power).clamp(min=1e-13)
    diffusion = Diffusion(edge_index, weight, len(split.nodes), n_iter=0, seed=split.seed)
    settings = rcf.Gallery(split.rows[:1]).settings
    index = WalkIndex(split.nodes, diffusion.coordinates(settings.dimensions, alpha), settings)
    return index.search(split.queries, split.top)[1]


def gallery(split, **options):
    return rcf.Gallery(split.rows, seed=split.seed, **options).search(split.queries, split.top)[1]


def grid(**choices):
    return [
        dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())
    ]


ALPHAS = 0.97, 0.99, 0.997
METHODS = {
    "Cosine": (cosine, [{}]),
    "Query expansion and augmentation": (
        expansion,
        grid(k=(10, 20, 40, 80, 160, 320), power=(0, 3, 8)),
    ),
    "k-reciprocal re-ranking": (
        reciprocal,
        grid(k1=(30, 80, 160), k2=(6, 20, 50), share=(0.05, 0.3)),
    ),
    "Static graph": (control, grid(k=(4, 7, 15), alpha=ALPHAS, sharpness=(2, 5))),
    "Jaccard weights": (control, grid(k=(7, 15, 30), alpha=ALPHAS, jaccard_power=(2, 4))),
    "**`Gallery`**": (gallery, grid(k=(7, 15, 30), alpha=ALPHAS, leak=(0.003, 0.01))),
}


def best_options(method, candidates):
    means = np.mean([[tuning_score(name, method, o) for o in candidates] for name in TUNING], 0)
    return candidates[means.argmax()]


def tuning_score(name, method, options):
    return split_of(name, 0).score(method(split_of(name, 0), **options))[0]


split_of = cache(Split)


def search(_):
    """Each method takes the best of its 18 settings on the tuning sets."""
    names, scores = (*TUNING, *HELD_OUT), {}
    header("MAP@R", *(f"{name} (tuning)" for name in TUNING), *HELD_OUT, "Held-out mean", "Setting")
    for title, (method, candidates) in METHODS.items():
        options = best_options(method, candidates)
        splits = [[split_of(name, seed) for seed in SEEDS] for name in names]
        scores[title] = np.array([[s.score(method(s, **options)) for s in own] for own in splits])
        setting = ", ".join(f"{key} {value}" for key, value in options.items())
        row(title, *cells(scores[title][..., 0]), setting)
    header("Recall@1", *names, "Held-out mean")
    for title, found in scores.items():
        row(title, *cells(found[..., 1]))


def cells(by_set_and_seed):
    values = *by_set_and_seed, by_set_and_seed[len(TUNING) :].mean(0)
    return [f"{seeds.mean():.1f} ± {seeds.std(ddof=1):.1f}" for seeds in values]


def clustered(n, width, device="cpu"):
    """Five rows a class, as in Stanford Online Products, near a subspace of 32 dimensions."""
    torch.manual_seed(0)
    latent = torch.randn(n // 5, 32)[torch.randint(n // 5, (n,))] + 0.5 * torch.randn(n, 32)
    return (latent @ torch.randn(32, width)).add_(torch.randn(n, width)).to(device)


def cost(device):
    header("Synthetic rows", "Build", "Peak memory of the process", "1,000 queries", "Flat search")
    for size in "60502 512 auto", "20000 128 faiss-approximate", "200000 128 faiss-approximate":
        subprocess.run([sys.executable, __file__, "alone", device, *size.split()], check=True)


def alone(device, n, width, method):
    queries, rows = clustered(int(n) + 1000, int(width), device).split([1000, int(n)])
    rcf.Gallery(rows[:500], method=method)  # Loads the libraries.
    built = []
    seconds = once(lambda: built.append(rcf.Gallery(rows, method=method, progress=False)))
    search = partial(built[0].search, queries)
    search()
    memory, rows = peak_memory(), normalize(rows)
    ours, *flat = race(search, *flat_searches(normalize(queries), rows))
    title = f"{int(n):,} × {width}, {method}"
    row(title, duration(seconds), f"{memory / 1e9:.2f} GB", duration(ours), duration(min(flat)))


def flat_searches(queries, rows):
    """By PyTorch and by faiss. The faster one counts."""
    import faiss

    index = faiss.IndexFlatIP(rows.shape[1])
    index.add(rows.cpu().numpy())
    yield lambda: [(part @ rows.T).topk(10) for part in queries.split(250)]
    yield partial(index.search, queries.cpu().numpy(), 10)


if __name__ == "__main__":
    alone(*sys.argv[2:]) if sys.argv[1:2] == ["alone"] else main(__doc__, [search, cost])
