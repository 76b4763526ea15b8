"""Table 4 of the RCF paper, the search for the flow's settings, and the cost of an epoch."""

import itertools
import json
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import inputs
import torch
from timing import duration, header, main, once, race, row

from rcf_torch.gsl import datasets, run
from rcf_torch.gsl.config import Config
from rcf_torch.gsl.learner import Learner
from rcf_torch.training.config import load

VARIANTS = "mlp", "knn-gcn", "slaps", "flow+loss"
PUBLISHED = {
    "wine": (96.1, 93.5, 96.5, 98.2),
    "cancer": (95.3, 95.3, 96.6, 97.5),
    "digits": (81.9, 95.4, 94.2, 97.4),
    "20news": (30.4, 46.3, 49.8, 50.8),
}


def prepared(name, *overrides):
    config = load(Config, Path("gsl", name), ["progress=false", *overrides])
    table = datasets.load(config.data)
    split = datasets.split(table, config.data, config.seed)
    return Learner(config, table, split), table, split


def scores(job):
    learner, table, split = prepared(*job)
    best = learner.fit()
    found = run.accuracies(best, table, split) | {"loss": best.loss, "epoch": best.epoch}
    print(json.dumps([job, found]), file=sys.stderr, flush=True)
    return found


def in_parallel(jobs):
    """A run on each core finishes more of them than all cores on one run."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), context, torch.set_num_threads, (1,)) as pool:
        return dict(zip(jobs, pool.map(scores, jobs), strict=True))


def spread(values, sign=""):
    return f"{100 * statistics.mean(values):{sign}.1f} ± {100 * statistics.stdev(values):.1f}"


def compare(names, splits, *overrides):
    def job(name, variant, seed):
        return name, f"variant={variant}", f"seed={seed}", *overrides

    found = in_parallel([job(*key) for key in itertools.product(names, VARIANTS, range(splits))])
    header("Test accuracy (published)", "MLP", "kNN-GCN", "SLAPS", "+RCF", "Paired gain")
    for name in names:
        tests = [[found[job(name, v, seed)]["test"] for seed in range(splits)] for v in VARIANTS]
        cells = (f"{spread(own)} ({p})" for own, p in zip(tests, PUBLISHED[name], strict=True))
        row(name, *cells, spread([b - a for a, b in zip(*tests[2:], strict=True)], "+"))


def table(device):
    compare(["wine", "cancer", "digits"], 10, f"device={device}")


def news(device):
    path = inputs.data() / "vectors/20news10.npz"
    schedule = "epochs=200", "graph.refresh_every=50"
    compare(["20news"], 3, f"device={device}", f"data.path={path}", *schedule)


def search(device):
    """Short runs, on splits that the table does not use. No test score is looked at."""
    settings = [
        (f"flow.eta={eta}", f"flow.loss_weight={weight}") for eta in (0.2, 1) for weight in (1, 30)
    ]
    header("Validation accuracy; loss", *map(" ".join, settings))
    for name, splits in ("wine", 5), ("cancer", 4), ("digits", 2):
        common = name, f"device={device}", "epochs=400"
        jobs = [[(*common, *s, f"seed={100 + i}") for i in range(splits)] for s in settings]
        found = in_parallel(list(itertools.chain(*jobs)))
        means = (
            [statistics.mean(found[job][key] for job in own) for key in ("validation", "loss")]
            for own in jobs
        )
        row(name, *(f"{100 * accuracy:.1f}; {loss:.3f}" for accuracy, loss in means))


def cost(device):
    learners = [prepared("digits", f"device={device}", f"variant={v}")[0] for v in VARIANTS[2:]]
    plain, flowed = race(*(partial(one.step, 1999) for one in learners), seconds=4, rounds=20)
    whole = once(prepared("digits", f"device={device}")[0].fit)
    header("Set", "A SLAPS epoch", "With the flow and its loss", "2,000 epochs with them")
    row(
        "Digits", duration(plain), f"{duration(flowed)}, {flowed / plain - 1:+.0%}", duration(whole)
    )


if __name__ == "__main__":
    main(__doc__, [cost], on_request=[table, news, search])
