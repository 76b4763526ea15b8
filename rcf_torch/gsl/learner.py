"""Building the model that a configuration describes, and training it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.files.table import Table
from rcf_torch.gsl import generators
from rcf_torch.gsl.adjacency import Adjacency
from rcf_torch.gsl.config import Config
from rcf_torch.gsl.datasets import Split
from rcf_torch.gsl.gcn import GCN
from rcf_torch.gsl.slaps import SLAPS, Denoiser, LearnedGraph
from rcf_torch.nn import ResistanceFlow
from rcf_torch.training.progress import TrainingProgress
from rcf_torch.training.runs import History


class Snapshot(NamedTuple):
    """The model at one epoch, with its accuracy and loss on the validation rows."""

    accuracy: float
    loss: float
    epoch: int
    logits: Tensor
    graph: Adjacency | None


def build(config: Config, x: Tensor, classes: int) -> SLAPS:
    features, first, second = x.shape[1], config.classifier, config.denoiser
    classifier = GCN(features, first.width, classes, first.dropout, first.edge_dropout)
    if config.variant == "mlp":
        return SLAPS(classifier, None)
    if config.variant == "knn-gcn":
        fixed = generators.NeighbourGenerator(config.graph.k)
        return SLAPS(classifier, LearnedGraph(fixed, refresh_every=config.epochs + 1))
    network = GCN(features, second.width, features, second.dropout, second.edge_dropout)
    denoiser = Denoiser(network, second.ratio, second.zeros, bool(((x == 0) | (x == 1)).all()))
    graph = LearnedGraph(
        _generator(config, x),
        None if config.variant == "slaps" else ResistanceFlow(**config.flow.flow_options()),
        with_loss=config.variant == "flow+loss",
        target=config.flow.target,
        refresh_every=config.graph.refresh_every,
    )
    return SLAPS(classifier, graph, denoiser)


def _generator(config: Config, x: Tensor) -> nn.Module:
    graph, full = config.graph, generators.FullGenerator
    if graph.generator == "fp":
        check(len(x) <= full.MOST_NODES, f"graph.generator=fp holds {full.MOST_NODES:,} rows")
        return full(x, graph.k)
    kind = generators.MLPGenerator if graph.generator == "mlp" else generators.DiagonalGenerator
    return kind(x.shape[1], graph.k, nn.ReLU if graph.activation == "relu" else nn.Tanh)


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device="cuda" if name == "gpu" else name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(
            f"this machine cannot run device={name}; device=auto takes what it has. "
            f"{str(error).splitlines()[0]}"
        ) from error


def _keep_freed_memory() -> None:
    """Spare each epoch the page faults of taking its memory from the system anew.

    glibc's malloc returns freed memory at once, until it has seen a large block freed: see the
    dynamic M_MMAP_THRESHOLD in mallopt(3), which rises to at most 32 MiB. Without this an epoch on
    Digits takes 7% longer. To other allocators it is an unused tensor.
    """
    torch.empty(30 << 20, dtype=torch.uint8, device="cpu")


class Learner:
    """Full-batch training. It is given no test label."""

    def __init__(self, config: Config, table: Table, split: Split) -> None:
        device = _device(config.device)
        self.config, self.x = config, torch.from_numpy(table.features).to(device)
        self.train, self.validation = (
            [torch.from_numpy(part).to(device) for part in (rows, table.labels[rows])]
            for rows in (split.train, split.validation)
        )
        torch.manual_seed(config.seed)
        self.model = model = build(config, self.x, len(table.classes)).to(device)
        own = {"lr": config.classifier.rate, "weight_decay": config.classifier.weight_decay}
        others = [p for name, p in model.named_parameters() if not name.startswith("classifier.")]
        groups: list[dict[str, Any]] = [
            {"params": model.classifier.parameters(), **own},
            {"params": others},
        ]
        self.optimizer = torch.optim.Adam(groups, config.denoiser.rate, fused=True)
        self.warm_up = int(config.warm_up * config.epochs) if model.denoiser else 0
        self.history: History = []
        _keep_freed_memory()

    def fit(self) -> Snapshot:
        """The epoch with the best validation accuracy; of equals, the last with the least loss."""
        snapshots = filter(None, self._epochs())
        return max(snapshots, key=lambda seen: (seen.accuracy, -seen.loss, seen.epoch))

    def _epochs(self) -> Iterator[Snapshot | None]:
        config = self.config
        progress = TrainingProgress(config.variant, config.epochs, config.progress)
        for epoch in range(config.epochs):
            yield self.step(epoch)
            progress.advance(epoch + 1, self.history[-1]["loss"])

    def step(self, epoch: int) -> Snapshot | None:
        """Train for one epoch. Returns the model as it was before, once the warm-up is over."""
        config, (rows, labels) = self.config, self.train
        logits, denoising, curvature, graph = self.model(self.x)
        loss = config.denoiser.loss_weight * denoising + config.flow.loss_weight * curvature
        figures, snapshot = {"denoising": denoising.item(), "curvature": curvature.item()}, None
        if epoch >= self.warm_up:
            classification = cross_entropy(logits[rows], labels)
            loss, snapshot = loss + classification, self._validate(epoch, graph)
            figures |= {"classification": classification.item(), "validation": snapshot.accuracy}
        check(loss.isfinite(), f"the loss is not finite in epoch {epoch}: lower the rates")
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.history.append({"step": epoch, **figures, "loss": loss.item()})
        return snapshot

    @torch.no_grad()
    def _validate(self, epoch: int, graph: Adjacency | None) -> Snapshot:
        # The graph has no dropout of its own, so the one just built for training serves.
        graph = None if graph is None else graph._replace(weight=graph.weight.detach())
        logits = self.model.classifier.eval()(self.x, None if graph is None else graph.normalised())
        self.model.classifier.train()
        rows, labels = self.validation
        accuracy = (logits[rows].argmax(1) == labels).double().mean().item()
        return Snapshot(accuracy, cross_entropy(logits[rows], labels).item(), epoch, logits, graph)
