"""The tables to learn on, and their splits."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import sklearn.datasets
from sklearn.preprocessing import scale

from rcf_torch.errors import check
from rcf_torch.files.table import Table, from_arrays, read_table
from rcf_torch.gsl.config import BUILT_IN, Data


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
    """The file's own split, or a stratified one in which every class is trained on."""
    if table.split is not None:
        return Split(*(rows.ravel().astype(np.int64) for rows in table.split))
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(table.labels >= 0))
    rows = rows[table.labels[rows].argsort(kind="stable")]
    labels = table.labels[rows]
    place_in_class = np.arange(len(rows)) - labels.searchsorted(labels)
    rows = rows[(place_in_class / np.bincount(labels)[labels]).argsort(kind="stable")]
    train, validation = (
        int(size) if size >= 1 else max(1, round(size * len(rows)))
        for size in (data.train, data.validation)
    )
    check(
        len(table.classes) <= train <= len(rows) - validation,
        f"{len(rows)} labelled rows in {len(table.classes)} classes cannot give {train} for "
        f"training, with each class among them, and {validation} for validation: check the label "
        "column, or set data.train and data.validation",
    )
    return Split(*np.split(rows, [train, train + validation]))
