"""Training, resuming and testing a run."""

import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch

from rcf_torch import ranks
from rcf_torch.dml import checkpoints, datasets, evaluation, images, metrics, model
from rcf_torch.dml.config import Config
from rcf_torch.dml.learner import Learner
from rcf_torch.errors import check
from rcf_torch.files.output import atomically
from rcf_torch.training import runs
from rcf_torch.training.config import load

Results = dict[str, Any]


def train(config: Config, export: Path | None = None) -> Results:
    """Train in a new folder, and test the checkpoint that did best on the validation classes."""
    return _fit_and_test(_learner(config), None, export)


def validation_score(config: Config) -> float:
    """Train, and return the best MAP@R on the validation classes. The test classes stay unseen."""
    learner = _learner(config)
    _fit(learner, None)
    return learner.best_score()


def resume(folder: Path, overrides: Iterable[str] = (), export: Path | None = None) -> Results:
    """Continue from a run's last checkpoint."""
    config = load(Config, checkpoints.read(folder / "last.pt")["config"], overrides)
    return _fit_and_test(_learner(config, folder), folder / "last.pt", export)


def evaluate(path: Path, overrides: Iterable[str] = (), export: Path | None = None) -> Results:
    """Test a checkpoint, or the best of a run. The overrides may name another data set."""
    path = path / "best.pt" if path.is_dir() else path
    config = load(Config, checkpoints.read(path)["config"], overrides)
    split = datasets.load(config.data).test
    images.verify([split], config.progress)
    device = _trainer(config, devices=1, num_nodes=1, strategy="auto").strategy.root_device
    return _test(path, config, split, device, export)


def _learner(config: Config, folder: Path | None = None) -> Learner:
    splits = datasets.load(config.data)
    learner = Learner(config, splits, folder)
    images.verify(splits, config.progress)
    return learner


def _trainer(config: Config, **changes: Any) -> lightning.Trainer:
    hardware = config.hardware
    options: dict[str, Any] = {
        "accelerator": hardware.accelerator,
        "devices": hardware.devices,
        "num_nodes": hardware.nodes,
        "precision": hardware.precision,
        "strategy": "ddp" if hardware.devices * hardware.nodes > 1 else "auto",
        "max_steps": config.optimizer.steps,
        "max_epochs": math.ceil(config.optimizer.steps / config.evaluation.every) + 1,
        "reload_dataloaders_every_n_epochs": 1,
        "use_distributed_sampler": False,
        "plugins": [checkpoints.CheckpointIO()],
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": config.progress,
    }
    return lightning.Trainer(**options | changes)


def _fit(learner: Learner, checkpoint: Path | None) -> lightning.Trainer:
    trainer = _trainer(learner.config)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*module\(s\) in eval mode")  # They are frozen.
        warnings.filterwarnings("ignore", r".*not have many workers")  # That is data.workers.
        warnings.filterwarnings("ignore", r".*LeafSpec")  # Lightning's own use of torch
        trainer.fit(learner, ckpt_path=checkpoint)
    return trainer


def _fit_and_test(learner: Learner, checkpoint: Path | None, export: Path | None) -> Results:
    config, trainer = learner.config, _fit(learner, checkpoint)
    assert learner.folder is not None
    if trainer.is_global_zero:
        runs.plot(learner.folder, learner.history)
    best, split = learner.folder / "best.pt", learner.test_images.split
    results = _test(best, config, split, trainer.strategy.root_device, export)
    if trainer.is_global_zero:
        runs.write_results(learner.folder / "results.json", results)
    return results


def _test(
    path: Path, config: Config, split: datasets.Split, device: torch.device, export: Path | None
) -> Results:
    checkpoint = checkpoints.read(path)
    network = model.build(config, pretrained=False)
    weights, prefix = checkpoint["state_dict"], "network."
    network.load_state_dict(
        {k.removeprefix(prefix): weights[k] for k in weights if k.startswith(prefix)}
    )
    test_images = images.Images(split, network.backbone, config.data)
    labels = torch.from_numpy(split.labels)
    figures, embeddings = evaluation.evaluate(network.to(device), test_images, config)
    if config.evaluation.untrained:
        torch.manual_seed(config.seed)
        untrained = model.Embedder(config.model, config.data.image_size).backbone
        features = evaluation.embed(untrained.to(device), test_images, config)
        figures["inductive, untrained backbone"] = metrics.measure(features, labels)
    if export and ranks.position()[0] == 0:
        _export(export, embeddings, split)
    return {
        "checkpoint": str(path),
        "variant": config.variant,
        "step": checkpoint["global_step"],
        "test images": len(labels),
        "lone queries": metrics.lone_queries(labels),
        "figures": figures,
    }


def check_export(path: Path) -> None:
    check(not path.exists(), f"{path} exists already")
    check(path.parent.is_dir(), f"there is no folder {path.parent}")


def _export(path: Path, embeddings: torch.Tensor, split: datasets.Split) -> None:
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(
            file,
            embeddings=torch.nn.functional.normalize(embeddings).cpu().numpy(),
            labels=np.array(split.classes)[split.labels],
            files=[source if isinstance(source, str) else "" for source in split.images],
        )
