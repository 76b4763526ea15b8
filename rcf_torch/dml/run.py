"""Training, resuming and evaluating a run."""

import dataclasses
import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import lightning
from lightning.fabric.utilities.exceptions import MisconfigurationException

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.dml import checkpoints, datasets, duplicates, settings, testing
from rcf_torch.dml.config import Config, Hardware
from rcf_torch.dml.evaluation import Figures
from rcf_torch.dml.learner import Learner
from rcf_torch.dml.splits import check_validation
from rcf_torch.dml.testing import Results
from rcf_torch.files.output import remove_abandoned
from rcf_torch.training import runs
from rcf_torch.training.config import differences, load


def train(config: Config, export: Path | None = None) -> Results:
    """Train in a new folder, and test the checkpoint that did best in validation."""
    settings.check_new_run(config)
    trainer, learner = _trainer(config.hardware, config.optimizer.steps), _learner(config)
    _fit(trainer, learner, None)
    return _test(trainer, learner, export)


def validation_score(config: Config) -> float:
    """Train, and return the best MAP@R in validation. The test images stay unseen."""
    settings.check_new_run(config)
    trainer, learner = _trainer(config.hardware, config.optimizer.steps), _learner(config)
    _fit(trainer, learner, None)
    return learner.best_score()


def resume(folder: Path, overrides: Iterable[str] = (), export: Path | None = None) -> Results:
    """Continue from a run's last checkpoint. The results list the settings that were changed."""
    last = checkpoints.read(folder / "last.pt")
    check(
        (folder / "best.pt").is_file(),
        f"{folder} lacks best.pt: put it back, or copy last.pt to that name",
    )
    step = last["global_step"]
    config = settings.for_resuming(last["config"], overrides, step)
    trainer, learner = _trainer(config.hardware, config.optimizer.steps), _learner(config, folder)
    check(
        last.get("seen", learner.seen) == learner.seen,
        f"the training images in {config.data.root} are not those that the run began with: "
        "point data.root at those, or start a new run",
    )
    changed = differences(load(Config, last["config"]), config)
    learner.changes = last.get("changes", []) + [
        {"after step": step, "key": key, "from": old, "to": new}
        for key, (old, new) in changed.items()
    ]
    if trainer.is_global_zero:
        remove_abandoned(folder)
        if step < config.optimizer.steps:
            _set_results_aside(folder)
    _fit(trainer, learner, folder / "last.pt")
    return _test(trainer, learner, export)


def evaluate(path: Path, overrides: Iterable[str] = (), export: Path | None = None) -> Results:
    """Test a checkpoint, or the best of a run. The overrides may name another data set."""
    path = path / "best.pt" if path.is_dir() else path
    checkpoint = checkpoints.read(path)
    config = settings.for_evaluating(checkpoint["config"], overrides)
    device = _trainer(Hardware(config.hardware.accelerator)).strategy.root_device
    splits = datasets.load(dataclasses.replace(config.data, validation_share=0))
    seen, trained_on = checkpoint.get("seen", {}), checkpoint["config"]["data"]
    split, _ = duplicates.without_copies(
        splits.test, "test", seen.get("images", []), config.data.keeps_repeats(), config.progress
    )
    testing.check_testable(split)
    seen_classes = seen.get("classes")
    if config.data.name != trained_on["name"]:
        seen_classes = []  # Class 3 of one data set is not class 3 of another.
    elif seen_classes is None and config.data.root == trained_on["root"]:
        seen_classes = splits.train.classes
    results = _origin(path, checkpoint, config) | testing.describe(split, seen_classes)
    figures = testing.measure(checkpoint, config, split, device, export, keep=lambda _: None)
    return results | {"figures": figures}


def _learner(config: Config, folder: Path | None = None) -> Learner:
    data = config.data
    splits, digests = duplicates.separate(
        datasets.load(data), data.keeps_repeats(), config.progress
    )
    testing.check_testable(splits.test)
    if data.validation_share and data.split_rule == "auto":
        check_validation(splits.validation)
    return Learner(config, splits, folder, digests)


def _trainer(hardware: Hardware, steps: int = -1) -> lightning.Trainer:
    try:
        trainer = lightning.Trainer(
            accelerator=hardware.accelerator,
            devices=hardware.devices,
            num_nodes=hardware.nodes,
            precision=hardware.precision,  # type: ignore[arg-type]
            strategy="ddp" if hardware.devices * hardware.nodes > 1 else "auto",
            max_steps=steps,
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            plugins=[checkpoints.CheckpointIO()],
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise UserError(
            f"this machine cannot run hardware.accelerator={hardware.accelerator} with "
            f"hardware.devices={hardware.devices}; auto and 1 take what it has. {error}"
        ) from error
    check(
        trainer.precision == hardware.precision,
        f"this device lacks hardware.precision={hardware.precision}: use {trainer.precision}",
    )
    return trainer


def _fit(trainer: lightning.Trainer, learner: Learner, checkpoint: Path | None) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*module\(s\) in eval mode")  # They are frozen.
        warnings.filterwarnings("ignore", r".*not have many workers")  # That is data.workers.
        warnings.filterwarnings("ignore", r".*LeafSpec")  # Lightning's own use of torch
        trainer.fit(learner, ckpt_path=checkpoint)


def _test(trainer: lightning.Trainer, learner: Learner, export: Path | None) -> Results:
    """Test the best checkpoint. results.json is written after each protocol, so none is lost."""
    folder, config, split = learner.folder, learner.config, learner.test_images.split
    assert folder is not None
    checkpoint = checkpoints.read(folder / "best.pt")
    results = _origin(folder / "best.pt", checkpoint, config) | {
        "changes": learner.changes,
        "training images": len(learner.train_images),
        "training classes": len(learner.train_images.split.classes),
        "validation images": len(learner.validation_images),
        **testing.describe(split, learner.seen["classes"]),
    }

    def keep(figures: Figures, complete: bool = False) -> None:
        results.update(complete=complete, figures=figures)
        if trainer.is_global_zero:
            runs.write_results(folder / "results.json", results)

    if trainer.is_global_zero:
        runs.write_config(folder, config)
        runs.plot(folder, learner.history)
    device = trainer.strategy.root_device
    keep(testing.measure(checkpoint, config, split, device, export, keep), complete=True)
    return results


def _origin(path: Path, checkpoint: dict[str, Any], config: Config) -> Results:
    return {
        "checkpoint": str(path),
        "variant": config.variant,
        "step": checkpoint["global_step"],
        "data": "digits" if config.data.name == "digits" else config.data.root,
    }


def _set_results_aside(folder: Path) -> None:
    """Further steps may replace the checkpoint that results.json describes."""
    if (results := folder / "results.json").exists():
        step = json.loads(results.read_text(encoding="utf-8"))["step"]
        results.replace(folder / f"results-step-{step}.json")
