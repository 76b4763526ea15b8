"""A run's folder: its configuration, curves and results."""

import contextlib
import itertools
import json
from pathlib import Path
from typing import Any

from rcf_torch.files.output import atomically, write_csv
from rcf_torch.training.config import as_yaml

History = list[dict[str, float]]  # Rows with a "step" and any other columns.


def new_folder(parent: Path, name: str, config: Any) -> Path:
    """The first free of name-1, name-2 and so on, so that no run overwrites another."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (folder := parent / f"{name}-{number}").mkdir(parents=True)
            break
    write_config(folder, config)
    return folder


def write_config(folder: Path, config: Any) -> None:
    with atomically(folder / "config.yaml") as partial:
        partial.write_text(as_yaml(config), encoding="utf-8")


def write_results(path: Path, results: Any) -> None:
    with atomically(path) as partial:
        partial.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")


def log(folder: Path, history: History, new_from: int = 0) -> None:
    """Write metrics.csv afresh, and add the rows from `new_from` on to TensorBoard."""
    from torch.utils.tensorboard import SummaryWriter

    columns = {name: [row.get(name) for row in history] for name in _columns(history)}
    write_csv(folder / "metrics.csv", columns)
    # The purge hides what a killed run logged after its last checkpoint.
    with SummaryWriter(folder / "tensorboard", purge_step=int(history[new_from]["step"])) as board:
        for row in history[new_from:]:
            for name in row.keys() - {"step"}:
                board.add_scalar(name, row[name], int(row["step"]))


def plot(folder: Path, history: History) -> None:
    """curves.png: a panel for each column."""
    from matplotlib.figure import Figure

    names = _columns(history)[1:]
    figure = Figure(figsize=(3.2 * len(names), 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        rows = [row for row in history if name in row]
        axes.plot([row["step"] for row in rows], [row[name] for row in rows], ".-", markersize=2)
        axes.set(title=name, xlabel="step")
    with atomically(folder / "curves.png") as partial:
        figure.savefig(partial)


def table(rows: dict[str, dict[str, float]]) -> str:
    """Named rows of percentages, as aligned text."""
    columns, width = _columns(list(rows.values())), max(map(len, rows))
    lines = [" " * width + "".join(f"{name:>11}" for name in columns)]
    for name, row in rows.items():
        cells = (f"{100 * row[c]:11.2f}" if c in row else " " * 11 for c in columns)
        lines.append(f"{name:<{width}}" + "".join(cells))
    return "\n".join(lines)


def _columns(rows: History) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))
