"""A structure-learning run, and the files that it leaves."""

from pathlib import Path
from typing import Any

import numpy as np

from rcf_torch.files.output import escaped, write_csv
from rcf_torch.files.table import Table
from rcf_torch.gsl import datasets
from rcf_torch.gsl.config import Config
from rcf_torch.gsl.learner import Learner, Snapshot
from rcf_torch.training import runs


def accuracies(best: Snapshot, table: Table, split: datasets.Split) -> dict[str, float]:
    correct = best.logits.argmax(1).cpu().numpy() == table.labels
    return {
        part: float(correct[rows].mean()) for part, rows in split._asdict().items() if len(rows)
    }


def train(config: Config, table: Table | None = None) -> dict[str, Any]:
    """Train on `table`, or the configured one, and keep what the best epoch predicted."""
    table = datasets.load(config.data) if table is None else table
    split = datasets.split(table, config.data, config.seed)
    learner = Learner(config, table, split)
    name = f"{config.name}-{config.variant}"
    folder = runs.new_folder(Path(config.output).expanduser(), name, config)
    best = learner.fit()
    ids = np.array([escaped(text) for text in table.ids], object)
    write_csv(folder / "predictions.csv", {"id": ids} | _predictions(best, table, split))
    if best.graph is not None:
        (source, target), weight = (part.cpu().numpy() for part in best.graph.edges())
        write_csv(
            folder / "graph.csv", {"source": ids[source], "target": ids[target], "weight": weight}
        )
    results = {
        "folder": str(folder),
        "variant": config.variant,
        "seed": config.seed,
        "epoch": best.epoch,
        "shape": table.features.shape,
        "classes": table.classes,
        "rows": {part: len(rows) for part, rows in split._asdict().items()},
        "accuracy": accuracies(best, table, split),
    }
    runs.write_results(folder / "results.json", results)
    runs.log(folder, learner.history)
    runs.plot(folder, learner.history)
    return results


def _predictions(best: Snapshot, table: Table, split: datasets.Split) -> dict[str, np.ndarray]:
    names = np.array([*map(escaped, table.classes), ""], object)
    confidence, predicted = best.logits.softmax(1).cpu().max(1)
    part = np.where(table.labels < 0, "unlabelled", "unused").astype(object)
    for name, rows in split._asdict().items():
        part[rows] = name
    return {
        "label": names[table.labels],
        "prediction": names[predicted.numpy()],
        "confidence": confidence.numpy().round(4),
        "part": part,
    }
