"""The tables to learn on, and their splits."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import sklearn.datasets
from sklearn.preprocessing import scale

from rcf_torch._runtime.errors import check, notify
from rcf_torch.files.table import Table, from_arrays, read_table
from rcf_torch.gsl.config import BUILT_IN, Data

# Equal rows are copies where fewer pairs than this would be equal by chance.
_MOST_CHANCE_PAIRS = 0.01


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def load(data: Data) -> Table:
    if data.path:
        table = read_table(
            Path(data.path).expanduser(),
            label=data.label,
            row_id=data.id,
            ignore=data.ignore,
            keep=data.keep,
            no_label=data.no_label,
            fill_missing=data.fill_missing,
            encoding=data.encoding,
        )
    else:
        loader = getattr(sklearn.datasets, BUILT_IN[str(data.name)])
        features, labels = loader(return_X_y=True)
        table = from_arrays(features, labels, Path(str(data.name)))
    check(len(table.classes) > 1, f"the labels must have two classes or more, not {table.classes}")
    if data.standardise:
        return table._replace(features=scale(table.features.astype(np.float64)).astype(np.float32))
    return table


def split(table: Table, data: Data, seed: int) -> Split:
    """The parts that the file marks, with the others drawn, class by class, from the other rows."""
    own = table.split
    for part, rows in own.items():
        check(
            len(rows) or part == "test",
            f"{data.path} marks no labelled row for the {part} part: add some, or leave that part "
            "out to have it drawn",
        )
    labelled = np.flatnonzero(table.labels >= 0)
    free = np.setdiff1d(labelled, np.concatenate([labelled[:0], *own.values()]))
    if "train" in own and "validation" in own:
        train, validation, rest = own["train"], own["validation"], free
    else:
        pool = _stratified(own.get("train", free), table.labels, seed)
        drawn = 0 if "validation" in own else _count(data.validation, len(pool))
        trained = len(pool) - drawn if _fixes_training(table) else _count(data.train, len(pool))
        classes = len(np.unique(table.labels[pool]))
        check(
            max(classes, 1) <= trained <= len(pool) - drawn,
            f"{len(pool)} labelled rows in {classes} classes cannot give {trained} for training, "
            f"with each class among them, and {drawn} for validation: check the label column, or "
            "set data.train and data.validation",
        )
        train, validation, rest = np.split(pool, [trained, trained + drawn])
        validation, rest = own.get("validation", validation), free if "train" in own else rest
    return _without_copies(Split(train, validation, own.get("test", rest)), table.features)


def unused_settings(table: Table) -> dict[str, str]:
    """The keys that the file's own split overrules, each with the reason."""
    overruled = {
        "data.train": _fixes_training(table),
        "data.validation": "validation" in table.split,
    }
    return {key: "the file has its own split" for key in overruled if overruled[key]}


def _fixes_training(table: Table) -> bool:
    """Beside marked test rows, all rows train that do not validate."""
    return "train" in table.split or "test" in table.split


def _count(size: float, rows: int) -> int:
    return int(size) if size >= 1 else max(1, round(size * rows))


def _stratified(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Shuffled so that each class is among the first rows, and every stretch has its share."""
    rows = np.random.default_rng(seed).permutation(rows)
    rows = rows[labels[rows].argsort(kind="stable")]
    ordered = labels[rows]
    place_in_class = np.arange(len(rows)) - ordered.searchsorted(ordered)
    return rows[(place_in_class / np.bincount(ordered)[ordered]).argsort(kind="stable")]


def _without_copies(split: Split, features: np.ndarray) -> Split:
    """A copy of a row that was learned from is not scored."""
    known: set[bytes] = set()
    repeats = []
    for rows in split:
        contents = [features[row].tobytes() for row in rows]
        repeats += [row for row, content in zip(rows, contents, strict=True) if content in known]
        known.update(contents)
    if not repeats:
        return split
    # In a table of a few coarse columns, different samples are often equal.
    chance_pairs = np.full(len(repeats), len(features) ** 2 / 2)
    for column in features.T:
        ordered, values = np.sort(column), column[repeats]
        equal = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
        chance_pairs *= equal / len(features)
    copies = np.array(repeats)[chance_pairs < _MOST_CHANCE_PAIRS]
    if len(copies):
        notify(f"{len(copies)} validation or test rows are copies of others, and are not scored")
    split = Split(*(rows[~np.isin(rows, copies)] for rows in split))
    check(len(split.validation), "every validation row copies a training row: delete the copies")
    return split
