"""Testing a checkpoint, and the record of what was measured."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rcf_torch._runtime import ranks
from rcf_torch._runtime.errors import UserError, check
from rcf_torch.dml import evaluation, metrics, model
from rcf_torch.dml.config import Config
from rcf_torch.dml.folders import class_key
from rcf_torch.dml.images import Images
from rcf_torch.dml.splits import Split
from rcf_torch.files.output import atomically
from rcf_torch.training import runs

Results = dict[str, Any]


def check_testable(split: Split) -> None:
    check(
        len(split.classes) >= 2 and np.bincount(split.labels).max() >= 2,
        f"{len(split.images)} test images in {len(split.classes)} classes are too few: testing "
        "needs two classes, one of them with two different images that were not trained on",
    )


def check_export(path: Path) -> None:
    check(not path.exists(), f"{path} exists already")
    check(path.parent.is_dir(), f"there is no folder {path.parent}")


def describe(split: Split, seen_classes: list[str] | None) -> Results:
    """What is tested on. `seen_classes` are those of training and validation, if they are known."""
    protocol, seen = "classes that training may have seen", None
    if seen_classes is not None:
        keys = set(map(class_key, seen_classes))
        seen = sum(class_key(name) in keys for name in split.classes)
        whole = {0: "unseen classes", len(split.classes): "the same classes as in training"}
        protocol = whole.get(seen, f"{len(split.classes)} classes, {seen} of them seen in training")
    return {
        "tested on": protocol,
        "test classes": len(split.classes),
        "test classes seen in training": seen,
        "test images": len(split.images),
        "lone queries": metrics.lone_queries(torch.from_numpy(split.labels)),
    }


def measure(
    checkpoint: dict[str, Any],
    config: Config,
    split: Split,
    device: torch.device,
    export: Path | None,
    keep: Callable[[evaluation.Figures], None],
) -> evaluation.Figures:
    """The figures of every protocol. `keep` gets those measured so far, after each."""
    network = _network(checkpoint, config).to(device)
    images = Images(split, network.backbone, config.data)
    embeddings = evaluation.embed(network, images, config)
    figures = {"inductive": metrics.measure(embeddings, torch.from_numpy(split.labels))}
    keep(figures)
    try:
        if export and ranks.position()[0] == 0:
            _export(export, embeddings, split)
        for name, measured in evaluation.further_protocols(network, images, embeddings, config):
            figures[name] = measured
            keep(figures)
    except (ValueError, RuntimeError, MemoryError, OSError) as error:
        raise UserError(
            f"testing stopped: {str(error) or type(error).__name__}\n"
            f"Measured before that, in per cent:\n{runs.table(figures)}"
        ) from error
    return figures


def _network(checkpoint: dict[str, Any], config: Config) -> model.Embedder:
    network = model.build(config, pretrained=False)
    weights, prefix = checkpoint["state_dict"], "network."
    try:
        network.load_state_dict(
            {key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)}
        )
    except RuntimeError as error:
        raise UserError(f"the checkpoint does not fit these settings: {error}") from error
    return network


def _export(path: Path, embeddings: torch.Tensor, split: Split) -> None:
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(
            file,
            embeddings=torch.nn.functional.normalize(embeddings).cpu().numpy(),
            labels=np.array(split.classes)[split.labels],
            files=[source if isinstance(source, str) else "" for source in split.images],
        )
