"""MAP@R of unseen samples, after a linear head has been trained with `FlowLoss` and no labels."""

import time
from functools import cache
from itertools import product

import embeddings
import numpy as np
import torch
from edge_scores import jaccard
from embeddings import HELD_OUT, TUNING
from timing import duration, header, main, row
from torch import nn

import rcf_torch as rcf
from rcf_torch.dml import metrics

SEEDS, STEPS, BATCH, LEARNING_RATE, MOST_COLUMNS = range(3), 150, 256, 1e-3, 512


class JaccardLoss(rcf.FlowLoss):
    """In place of the flow, each edge is multiplied by a power of Jaccard's index."""

    def __init__(self, power, **options):
        super().__init__(n_iter=0, **options)
        self.power = power

    def refine(self, weight):
        edge_index = weight.nonzero().T
        factor = jaccard(edge_index.cpu()).to(weight) ** self.power
        return weight.index_put(tuple(edge_index), weight[tuple(edge_index)] * factor)


def static_loss(**options):
    return rcf.FlowLoss(n_iter=0, **options)


def grid_of(**values):
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


# The flow narrows the diffusion, so the static graph does best with fewer edges and shorter walks.
METHODS = {
    "Static graph": (static_loss, grid_of(k=(3, 4, 6), alpha=(0.9, 0.97))),
    "Jaccard weights": (JaccardLoss, grid_of(k=(5, 7, 10), power=(2, 4))),
    "**FlowLoss**": (rcf.FlowLoss, grid_of(k=(5, 7, 10), alpha=(0.97, 0.99))),
}


@cache
def halves(name, seed, device):
    """Samples to train on, and other samples with their labels."""
    x, labels = (torch.from_numpy(part) for part in embeddings.load(name))
    torch.manual_seed(seed)
    seen, unseen = torch.randperm(len(x)).chunk(2)
    if x.shape[1] > MOST_COLUMNS:  # A projection alone: centring would itself change the cosines.
        x = x @ torch.pca_lowrank(x[seen], MOST_COLUMNS, center=False)[2]
    return x[seen].to(device), x[unseen].to(device), labels[unseen]


def trained_head(loss, x, seed):
    head = nn.Linear(x.shape[1], x.shape[1], bias=False, device=x.device)
    nn.init.eye_(head.weight)
    optimizer = torch.optim.Adam(head.parameters(), LEARNING_RATE)
    torch.manual_seed(seed)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss(head(x[torch.randperm(len(x))[:BATCH]])).backward()
        optimizer.step()
    return head.requires_grad_(False)


@cache
def score(name, seed, device, make_loss=None, **options):
    """MAP@R and Recall@1, in per cent."""
    seen, unseen, labels = halves(name, seed, device)
    head = trained_head(make_loss(**options), seen, seed) if make_loss else nn.Identity()
    found = metrics.measure(head(unseen), labels, clustering=False)
    return 100 * found["MAP@R"], 100 * found["Recall@1"]


def best_of(grid, make_loss, device):
    def total(options):
        return sum(score(name, 0, device, make_loss, **options)[0] for name in TUNING)

    return max(grid, key=total)


def result_row(method, device, make_loss=None, **options):
    found = np.array(
        [
            [score(name, seed, device, make_loss, **options) for seed in SEEDS]
            for name in TUNING + HELD_OUT
        ]
    )
    held_out = found[len(TUNING) :].mean(0)
    columns = *found[..., 0], held_out[:, 0], held_out[:, 1]
    settings = ", ".join(f"{name}={value}" for name, value in options.items())
    row(method, settings, *(f"{part.mean():.1f} ± {part.std(ddof=1):.1f}" for part in columns))


def seconds_of_calls(loss, device):
    """Of the calls from one new teacher to the next, forward and backward, with a full memory."""
    clock, seconds = time.process_time if device == "cpu" else time.perf_counter, []
    for _ in range(loss.memory_size // BATCH + loss.refresh_every):
        x = torch.randn(BATCH, MOST_COLUMNS, device=device, requires_grad=True)
        start = clock()
        torch.autograd.grad(loss(x), x)[0].sum().item()  # Reading it waits for a GPU.
        seconds.append(clock() - start)
    return np.array(seconds[-loss.refresh_every :])


def loss(device):
    sets = *(f"{name} (tuning)" for name in TUNING), *(f"{name} (held out)" for name in HELD_OUT)
    header("MAP@R", "Settings", *sets, "Held-out mean", "Held-out Recall@1")
    result_row("No training", device)
    for method, (make_loss, grid) in METHODS.items():
        result_row(method, device, make_loss, **best_of(grid, make_loss, device))

    header(f"A call on {BATCH} × {MOST_COLUMNS}", "Usual", "With a new teacher", "Mean")
    for method, make_loss in ("Static graph", static_loss), ("**FlowLoss**", rcf.FlowLoss):
        seconds = seconds_of_calls(make_loss(), device)
        row(method, *map(duration, (np.median(seconds), seconds.max(), seconds.mean())))


if __name__ == "__main__":
    main(__doc__, [loss])
