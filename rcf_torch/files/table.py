"""A table of features, with a label for some of its rows."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.files import giveaways, npz
from rcf_torch.files.labels import classes_of
from rcf_torch.files.sheet import Sheet, is_number, listed
from rcf_torch.files.split_names import split_named

_LABEL_NAMES = "label", "class", "target", "y"
_ID_NAMES = "id", "index", "name", "unnamed: 0"
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_LARGEST = float(np.finfo(np.float32).max)


class Table(NamedTuple):
    features: np.ndarray  # (n, d), float32
    labels: np.ndarray  # (n,), places in `classes`; -1 is unlabelled
    classes: list[str]
    ids: list[str]
    split: dict[str, np.ndarray]  # the rows that the file marks as train, validation or test


def read_table(
    path: Path,
    *,
    label: str | None = None,
    row_id: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    no_label: Sequence[str] | None = None,
    fill_missing: bool = False,
    encoding: str = "utf-8",
) -> Table:
    """Read CSV or npz. Columns go by name, in any letter case, or by number from 1.

    Columns that would give the labels away are left out or refused, unless they are in `keep`.
    """
    if path.suffix.lower() == ".npz":
        check(not (label or row_id), f"{path} has no named columns for data.label or data.id")
        return _read_npz(path, ignore, keep, no_label, fill_missing)
    sheet, names = _without_heading(Sheet.read(path, encoding))
    if _TOTAL.fullmatch(first := sheet.row(-1)[0]) and first not in sheet.text(sheet.cells[:-1, 0]):
        raise sheet.fault(-1, f"{first!r} sums up the other rows: delete it")
    ignored, kept = ({sheet.column(names, name) for name in given} for given in (ignore, keep))
    # The columns whose role is still open, with their names.
    rest = {c: name for c, name in enumerate(names) if c not in ignored | kept}
    rest = {c: name for c, name in rest.items() if sheet.cells[:, c].any()}

    label_column = _take_label(sheet, names, rest, label)
    labels, classes = classes_of(path, *sheet.numbered(sheet.cells[:, label_column]), no_label)
    ids = _take_ids(sheet, names, rest, row_id)
    split = _take_split(sheet, rest, labels)

    columns = {c: _feature(sheet, c, names[c], fill_missing) for c in sorted({*rest, *kept})}
    check(columns, f"{path} has no column of features")
    giveaways.check_columns(path, {_handle(names, c): columns[c] for c in rest}, labels)
    return Table(_filled(np.stack(list(columns.values()), 1)), labels, classes, ids, split)


def from_arrays(
    features: np.ndarray, labels: np.ndarray, source: Path, no_label: Sequence[str] | None = None
) -> Table:
    """Labels are text, or numbers, where NaN means none, and by default a negative one does too."""
    if labels.dtype.kind in "SU":
        texts = labels.astype(str).tolist()
    else:
        is_sign = set(labels[~np.isnan(labels)].tolist()) == {-1, 1}
        least = 0 if no_label is None and not is_sign else -np.inf
        texts = [str(y).removesuffix(".0") if y >= least else "" for y in labels.tolist()]
    classes = classes_of(source, np.arange(len(texts)), texts, no_label)
    return Table(_filled(features), *classes, _row_numbers(len(features)), {})


def _row_numbers(count: int) -> list[str]:
    return [str(row) for row in range(1, count + 1)]


def _handle(names: list[str], column: int) -> str:
    """What a user calls the column in a setting: its name, or its number if that is no help."""
    name = names[column]
    return name if name and names.count(name) == 1 else str(column + 1)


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


def _take_label(sheet: Sheet, names: list[str], rest: dict[int, str], label: str | None) -> int:
    """Take the label's column out of `rest`. A second one with such a name may be its copy."""
    found = [c for usual in _LABEL_NAMES for c, name in rest.items() if name.casefold() == usual]
    check(
        label or found,
        f"{sheet.path} has no filled column named {' or '.join(_LABEL_NAMES)}: set data.label to "
        f"one of {listed(names)}",
    )
    column = sheet.column(names, label) if label else found[0]
    rest.pop(column, None)
    has_coordinates = "x" in map(str.casefold, names)
    for other in found:
        if other != column and not (has_coordinates and names[other].casefold() == "y"):
            handle = _handle(names, other)
            raise UserError(
                f"{sheet.path}: both {names[column]} and {names[other]} are named like the label. "
                f"Leave one out, as with data.ignore=[{handle}], or set data.keep=[{handle}] if "
                "it is a true feature"
            )
    return column


def _take_ids(
    sheet: Sheet, names: list[str], rest: dict[int, str], row_id: str | None
) -> list[str]:
    """Take all columns of ids out of `rest`: in a sorted file they would give the labels away."""
    usual = [c for c, name in rest.items() if name.casefold() in _ID_NAMES or not (c or name)]
    further = [c for c, name in rest.items() if giveaways.is_id_name(name) and c not in usual]
    distinct = [c for c in usual + further if not _first_repeat(sheet, c)]
    if row_id:
        column: int | None = sheet.column(names, row_id)
    else:
        column = next(iter(usual or distinct), None)
    for other in {*usual, *further} - {column}:
        notify(f"{sheet.path}: column {_handle(names, other)} is named like an id, and is left out")
        del rest[other]
    if column is None:
        return _row_numbers(len(sheet.cells))
    rest.pop(column, None)
    if repeat := _first_repeat(sheet, column):
        raise sheet.fault(
            repeat[0],
            f"the id {repeat[1]}. Give each row its own, or have the rows numbered with "
            f'"data.ignore=[{_handle(names, column)!r}]" and no data.id',
        )
    codes, texts = sheet.numbered(sheet.cells[:, column])
    return [texts[code] for code in codes]


def _first_repeat(sheet: Sheet, column: int) -> tuple[int, str] | None:
    """The first row that its cell in `column` does not tell from all others, and why not."""
    codes, texts = sheet.numbered(sheet.cells[:, column])
    if "" in texts:
        return int((codes == texts.index("")).argmax()), "is empty"
    if len(texts) == len(codes):
        return None
    row = int((codes != np.arange(len(codes))).argmax())  # Codes count up until one repeats.
    return row, f"{texts[codes[row]]!r} is also on line {sheet.lines[codes[row]]}"


def _take_split(sheet: Sheet, rest: dict[int, str], labels: np.ndarray) -> dict[str, np.ndarray]:
    """Take a column of words such as train and test out of `rest`, and give each part's rows."""
    for column in rest:
        cells = sheet.cells[:, column]
        if not split_named(sheet.text(cells[cells > 0][:1])[0]):
            continue
        codes, texts = sheet.numbered(cells)
        if all(split_named(text) for text in texts if text):
            del rest[column]
            parts = np.array([split_named(text) or "" for text in texts])[codes]
            named = set(parts.tolist()) - {""}
            return {part: np.flatnonzero((parts == part) & (labels >= 0)) for part in named}
    return {}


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


def _read_npz(
    path: Path,
    ignore: Sequence[str],
    keep: Sequence[str],
    no_label: Sequence[str] | None,
    fill_missing: bool,
) -> Table:
    features, labels, split = npz.read(path)
    names = _row_numbers(features.shape[1])
    unknown = {*ignore, *keep} - {*names}
    check(not unknown, f"{path}: the columns of X go by 1 to {len(names)}, not {sorted(unknown)}")
    is_used = ~np.isin(names, list(ignore))
    check(is_used.any(), f"{path} has no column of features")
    faulty = np.abs(features) > _LARGEST if fill_missing else ~(np.abs(features) <= _LARGEST)
    if (faulty := faulty & is_used).any():
        row, column = np.argwhere(faulty)[0]
        raise UserError(
            f"{path}: X[{row}, {column}] is {features[row, column]}; data.fill_missing=true "
            "replaces NaN by the column's mean"
        )
    table = from_arrays(features.compress(is_used, 1), labels, path, no_label)
    rows = np.concatenate([np.empty(0, np.int64), *split.values()])
    check(
        np.isin(rows, np.flatnonzero(table.labels >= 0)).all() and len(set(rows)) == len(rows),
        f"{path}: the parts of its split must hold different labelled rows, counted from 0",
    )
    columns = zip(names, features.T, strict=True)
    suspects = {name: values for name, values in columns if name not in {*ignore, *keep}}
    giveaways.check_columns(path, suspects, table.labels)
    return table._replace(split=split)
