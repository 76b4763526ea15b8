"""MAP@R after `smooth_embeddings`: each rule is tuned on three sets, and then tested on others."""

import itertools

import embeddings
import numpy as np
import torch
from sklearn.datasets import load_digits
from timing import header, main, row

import rcf_torch as rcf
from rcf_torch.dml import metrics

TUNING, HELD_OUT = (
    ("Digits", "Caltech-101", "Banking77"),
    ("MNIST", "USPS", "Medical MNIST", "20News"),
)
STEPS = [{"n_iter": n_iter, "eta": eta} for n_iter, eta in ((1, 0.2), (1, 1), (2, 1), (3, 1))]
GRIDS = {
    "static": [{"rule": rule, "n_iter": 0} for rule in ("stable", "coherence")],  # Both scalings
    "stable": [{"rule": "stable", **steps} for steps in STEPS],
    "coherence": [
        {"rule": "coherence", "leak": leak, **steps} for steps in STEPS for leak in (0.003, 0.03)
    ],
}
MIXES = 0.3, 1, 10, 1000


def sample(name, seed):
    """1,500 rows, from a quarter of the classes where there are many."""
    x, labels = load_digits(return_X_y=True) if name == "Digits" else embeddings.load(name)
    rows = np.flatnonzero((labels % 4 == 0) | (labels.max() < 50))
    rows = np.random.default_rng(seed).permutation(rows)[:1500]
    return torch.tensor(x[rows]).float(), torch.tensor(labels[rows])


def score(x, labels, options):
    """MAP@R and Recall@1, in per cent."""
    found = metrics.measure(rcf.smooth_embeddings(x, **options), labels, clustering=False)
    return 100 * found["MAP@R"], 100 * found["Recall@1"]


def table(_):
    tuning, chosen = [sample(name, 0) for name in TUNING], {}
    for method, grid in GRIDS.items():
        tried = [options | {"lam": lam} for options, lam in itertools.product(grid, MIXES)]
        chosen[method] = max(tried, key=lambda o: sum(score(*pair, o)[0] for pair in tuning))
    chosen |= {"defaults": {}, "stable, untuned": {"rule": "stable"}, "cosine": {"lam": 0}}

    header("MAP@R (paired gain over static), five samples", "Settings", *HELD_OUT, "Mean Recall@1")
    samples, found = [[sample(name, seed) for seed in range(5)] for name in HELD_OUT], {}
    for method, options in chosen.items():
        both = np.array([[score(*pair, options) for pair in own] for own in samples])
        found[method], recall = both[..., 0], both[..., 1].mean()
        cells = [
            f"{values.mean():.1f} ({gains.mean():+.1f} ± {gains.std(ddof=1):.1f})"
            for values, gains in zip(found[method], found[method] - found["static"], strict=True)
        ]
        row(method, options, *cells, f"{recall:.1f}")


if __name__ == "__main__":
    main(__doc__, [table])
