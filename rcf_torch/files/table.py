"""A table of features, with a label for some of its rows."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rcf_torch.errors import UserError, check
from rcf_torch.files.sheet import Sheet, is_number, listed, spelled_alike

_LABEL_NAMES = "label", "class", "target", "y"
_ID_NAMES = "id", "index", "name", "unnamed: 0"
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_SPLIT_KEYS = "train_idx", "val_idx", "test_idx"
_LARGEST = float(np.finfo(np.float32).max)


class Table(NamedTuple):
    features: np.ndarray  # (n, d), float32
    labels: np.ndarray  # (n,), places in `classes`; -1 is unlabelled
    classes: list[str]
    ids: list[str]
    split: list[np.ndarray] | None = None  # the file's own training, validation and test rows


def read_table(
    path: Path,
    *,
    label: str | None = None,
    row_id: str | None = None,
    ignore: Sequence[str] = (),
    fill_missing: bool = False,
    encoding: str = "utf-8",
) -> Table:
    """Read CSV or npz. Columns go by name, in any letter case, or by number from 1."""
    if path.suffix.lower() == ".npz":
        return _read_npz(path, fill_missing)
    sheet, names = _without_heading(Sheet.read(path, encoding))
    if _TOTAL.fullmatch(first := sheet.row(-1)[0]) and first not in sheet.text(sheet.cells[:-1, 0]):
        raise sheet.fault(-1, f"{first!r} sums up the other rows: delete it")
    label_column = sheet.column(names, label) if label else _only_label(sheet, names)
    id_column = sheet.column(names, row_id) if row_id else _usual_id(names, label_column)
    others = {label_column, id_column, *(sheet.column(names, name) for name in ignore)}
    columns = [c for c in range(len(names)) if c not in others and sheet.cells[:, c].any()]
    check(columns, f"{path} has no column of features")
    features = np.stack([_feature(sheet, c, names[c], fill_missing) for c in columns], 1)
    ids = _row_numbers(len(features))
    if id_column is not None:
        codes, texts = sheet.numbered(sheet.cells[:, id_column])
        ids = [texts[code] for code in codes]
    return Table(
        _filled(features), *_classes(path, *sheet.numbered(sheet.cells[:, label_column])), ids
    )


def from_arrays(features: np.ndarray, labels: np.ndarray, source: Path) -> Table:
    """Labels are text, where empty means none, or numbers, where negative and NaN do."""
    if labels.dtype.kind in "SU":
        texts = labels.astype(str).tolist()
    else:
        texts = [str(y).removesuffix(".0") if y >= 0 else "" for y in labels.tolist()]
    classes = _classes(source, np.arange(len(texts)), texts)
    return Table(_filled(features), *classes, _row_numbers(len(features)))


def _row_numbers(count: int) -> list[str]:
    return [str(row) for row in range(1, count + 1)]


def _without_heading(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """The rows below any title and header, and the columns' names."""
    least = max(2, sheet.usual_width() // 2 + 1)
    top = next((r for r, row in enumerate(sheet.filled) if row.sum() >= least), None)
    if top is None:
        raise UserError(f"{sheet.path} needs a column of labels and at least one of features")
    names = sheet.row(top)
    check(len(sheet.cells) > top + 1, f"{sheet.path} has no rows below its first")
    is_header = any(name.casefold() in _LABEL_NAMES for name in names) or any(
        name and not is_number(name) and is_number(cell)
        for name, cell in zip(names, sheet.row(top + 1), strict=True)
    )
    if is_header:
        return sheet.below(top + 1), names
    return sheet.below(top), _row_numbers(len(names))


def _only_label(sheet: Sheet, names: list[str]) -> int:
    for usual in _LABEL_NAMES:
        if usual in map(str.casefold, names):
            return sheet.column(names, usual)
    raise UserError(
        f"{sheet.path} has no column named {' or '.join(_LABEL_NAMES)}: set data.label to one of "
        f"{listed(names)}"
    )


def _usual_id(names: list[str], label_column: int) -> int | None:
    """Row numbers must not become a feature: in a sorted file they would give the labels away."""
    found = (c for c, name in enumerate(names) if name.casefold() in _ID_NAMES or not (c or name))
    return next((c for c in found if c != label_column), None)


def _feature(sheet: Sheet, column: int, name: str, fill_missing: bool) -> np.ndarray:
    if not name:
        row = int(sheet.filled[:, column].argmax())
        raise sheet.fault(row, f"column {column + 1} has a value, but no name in the header")
    advice = f". Empty the cell, or leave the column out with data.ignore=[{name}]"
    values = sheet.numbers(column, f"column {name}", advice)
    if (huge := np.abs(values) > _LARGEST).any():
        raise sheet.fault(int(huge.argmax()), f"column {name} is infinite or beyond 3e38")
    if not fill_missing and (missing := np.isnan(values)).any():
        message = f"column {name} has no value. data.fill_missing=true takes the column's mean"
        raise sheet.fault(int(missing.argmax()), message)
    return values


def _filled(features: np.ndarray) -> np.ndarray:
    missing = np.isnan(features)
    mean = np.nansum(features, 0, np.float64) / np.maximum((~missing).sum(0), 1)
    return np.where(missing, mean, features).astype(np.float32)


def _classes(path: Path, codes: np.ndarray, texts: list[str]) -> tuple[np.ndarray, list[str]]:
    classes = sorted(
        filter(None, dict.fromkeys(texts)), key=lambda text: (len(text), text.casefold())
    )
    if pair := spelled_alike(classes):
        raise UserError(f"{path} has the labels {pair[0]!r} and {pair[1]!r}: spell them alike")
    place = {text: number for number, text in enumerate(classes)}
    return np.array([place.get(text, -1) for text in texts], np.int64)[codes], classes


def _read_npz(path: Path, fill_missing: bool) -> Table:
    try:
        with np.load(path) as file:
            check({"X", "y"} <= set(file), f"it needs the arrays X and y, and has {list(file)}")
            features, labels = file["X"].astype(np.float64), file["y"]
            split = [file[key] for key in _SPLIT_KEYS] if set(_SPLIT_KEYS) <= set(file) else None
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    check(
        features.ndim == 2 and features.size and labels.shape == features.shape[:1],
        f"{path}: X must have shape (n, d) and y (n,), not {features.shape} and {labels.shape}",
    )
    faulty = np.abs(features) > _LARGEST if fill_missing else ~(np.abs(features) <= _LARGEST)
    if faulty.any():
        row, column = np.argwhere(faulty)[0]
        raise UserError(
            f"{path}: X[{row}, {column}] is {features[row, column]}; data.fill_missing=true "
            "replaces NaN by the column's mean"
        )
    table = from_arrays(features, labels, path)._replace(split=split)
    if split is not None:
        rows = np.concatenate(split, axis=None)
        check(
            rows.dtype.kind in "iu"
            and np.isin(rows, np.flatnonzero(table.labels >= 0)).all()
            and len(np.unique(rows)) == len(rows),
            f"{path}: {', '.join(_SPLIT_KEYS)} must hold different labelled rows, counted from 0",
        )
    return table
