"""Where the flow layer belongs, and whether it helps: Caltech-101 and Omniglot.

Each stage of the search keeps the setting with the best validation MAP@R, averaged over both data
sets and the seeds. Only then are the four variants trained again and tested. Finished runs are kept
in --results, so the script can be stopped and started again.
"""

import argparse
import itertools
import json
import logging
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import torch
from timing import header, row

from rcf_torch.dml import run
from rcf_torch.dml.config import PROTOCOLS, VARIANTS, Config
from rcf_torch.training.config import load

SETS = ("caltech101", "omniglot")
SEARCH_SEEDS, TEST_SEEDS = (10, 11), (0, 1, 2)
STAGES = [
    ("plain", {"optimizer.backbone_rate": [3e-5, 1e-4, 3e-4, 1e-3]}),
    (
        "flow",
        {
            "layer.after": ["backbone.layer2", "backbone.layer3", "backbone", "head"],
            "layer.lam": [0.03, 0.1, 1.0],
        },
    ),
    ("flow", {"layer.k": [3, 10, 20], "layer.eta": [0.2, 0.8]}),
    ("flow+loss", {"curvature.weight": [0.1, 1.0, 10.0]}),
]


def train(job, data, extra):
    name, is_search, *overrides = job
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as output:
        place = [f"data.root={data / name}", f"output={output}", "progress=false", *extra]
        config = load(Config, Path(__file__).parents[1] / f"configs/{name}.yaml", overrides + place)
        return run.validation_score(config) if is_search else run.train(config)["figures"]


class Runs:
    def __init__(self, options):
        self.options, path = options, options.results
        lines = path.read_text().splitlines() if path.exists() else []
        self.done = {tuple(job): result for job, result in map(json.loads, lines)}
        threads = max(1, torch.get_num_threads() // options.processes)
        spawn = multiprocessing.get_context("spawn")
        self.pool = ProcessPoolExecutor(options.processes, spawn, torch.set_num_threads, [threads])

    def finish(self, jobs):
        arguments = self.options.data, self.options.overrides
        missing = [job for job in jobs if job not in self.done]
        futures = {self.pool.submit(train, job, *arguments): job for job in missing}
        for future in as_completed(futures):
            self.done[futures[future]] = future.result()
            with self.options.results.open("a") as file:
                print(json.dumps([futures[future], future.result()]), file=file)


def job(name, is_search, variant, seed, settings):
    overrides = {"variant": variant, "seed": seed, **settings}
    return name, is_search, *(f"{key}={value}" for key, value in sorted(overrides.items()))


def spread(values):
    return f"{100 * statistics.mean(values):.1f} ± {100 * statistics.stdev(values):.1f}"


def search(runs):
    """The learning rate is chosen for each set, on the plain variant; the rest is shared."""
    chosen = {name: {"layer.k": 20, "layer.eta": 0.8} for name in SETS}  # the paper's, at first
    for variant, grid in STAGES:
        candidates = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
        jobs = {
            (i, name): [job(name, True, variant, s, chosen[name] | c) for s in SEARCH_SEEDS]
            for i, c in enumerate(candidates)
            for name in SETS
        }
        runs.finish(itertools.chain(*jobs.values()))
        score = {key: statistics.mean(runs.done[j] for j in group) for key, group in jobs.items()}
        header(f"Validation MAP@R, {variant}: {', '.join(grid)}", *SETS)
        for i, candidate in enumerate(candidates):
            row(
                ", ".join(map(str, candidate.values())), *(f"{100 * score[i, n]:.1f}" for n in SETS)
            )
        for name in SETS:
            judges = [name] if variant == "plain" else SETS
            totals = [sum(score[i, judge] for judge in judges) for i in range(len(candidates))]
            chosen[name] |= candidates[totals.index(max(totals))]
    print("\nChosen:", chosen)
    return chosen


def compare(runs, chosen):
    everything = {"evaluation.protocols": f"[{','.join(PROTOCOLS)}]"}
    jobs = {
        (name, variant): [
            job(name, False, variant, s, chosen[name] | everything) for s in TEST_SEEDS
        ]
        for name in SETS
        for variant in VARIANTS
    }
    runs.finish(itertools.chain(*jobs.values()))
    figures = {key: [runs.done[j] for j in group] for key, group in jobs.items()}
    shown = "Recall@1", "MAP@R", "NMI", "F1"
    for name in SETS:
        header(f"{name}: protocol", "Variant", *shown, "MAP@R less plain, paired")
        for protocol, variant in itertools.product(figures[name, "plain"][0], VARIANTS):
            own, plain = ([f[protocol] for f in figures[name, v]] for v in (variant, "plain"))
            gains = [a["MAP@R"] - b["MAP@R"] for a, b in zip(own, plain, strict=True)]
            cells = [spread([f[metric] for f in own]) for metric in shown]
            if variant == "plain" or "untrained" not in protocol:
                row(protocol, variant, *cells, "" if variant == "plain" else spread(gains))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds caltech101/ and omniglot/")
    parser.add_argument("--results", type=Path, required=True, help="a file of finished runs")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    runs = Runs(parser.parse_args())
    compare(runs, search(runs))
