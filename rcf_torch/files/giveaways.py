"""Finding columns that give the labels away: ids, row order, and copies of the label."""

import re

import numpy as np

from rcf_torch._runtime.errors import UserError

_ID_NAME = re.compile(
    r"index|idx|level \d+|unnamed( \d+)*|row( ?(no|nr|num|number|index|name))?|rowid|sampleid"
    r"|(.* )?(id|uid|uuid|idx)( \d+)?|id .*"
)
_LEAST_ROWS = 12  # With fewer, chance alone makes such patterns.
_LEAST_EVIDENCE = 5
_JUDGED_ROWS = 2000


def is_id_name(name: str) -> bool:
    """Such as sample_id, PatientID and "Unnamed: 0", but not "refractive index"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().casefold()
    return bool(_ID_NAME.fullmatch(words))


def check_columns(source: object, columns: dict[str, np.ndarray], labels: np.ndarray) -> None:
    """Refuse a column whose values betray the labels, whatever its name."""
    # Shuffled, so that equal values do not inherit the order of a file that is sorted by class.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    rows = rows[: max(_JUDGED_ROWS, 20 * labels.max())]
    if len(rows) < _LEAST_ROWS:
        return
    for name, column in columns.items():
        if _recodes(column[rows], labels[rows]):
            fault = "has one value for each class, like a copy of the label"
        elif _numbers_by_class(column, rows, labels[rows]):
            fault = "numbers or orders the rows class by class, like an id"
        else:
            continue
        raise UserError(
            f"{source}: column {name} {fault}, and would give the labels away. Leave it out with "
            f'"data.ignore=[{name!r}]", or set "data.keep=[{name!r}]" if it is a true feature'
        )


def _recodes(values: np.ndarray, labels: np.ndarray) -> bool:
    by_class = np.zeros(labels.max() + 1)
    by_class[labels] = values
    if not np.array_equal(by_class[labels], values, equal_nan=True):
        return False
    # Classes of one row have one value in any column, so they are no evidence.
    repeated = values[np.bincount(labels)[labels] > 1]
    counts = np.unique(repeated, return_counts=True)[1]
    return bool(counts.sum() - counts.max(initial=0) >= _LEAST_EVIDENCE)


def _numbers_by_class(column: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the column looks like an id, and sorting by it brings each class together."""
    changes = np.count_nonzero(np.diff(labels[column[rows].argsort(kind="stable")]))
    sizes = np.bincount(labels)
    by_chance = len(labels) - (sizes**2).sum() / len(labels)
    if by_chance < _LEAST_EVIDENCE or changes > by_chance / 2:
        return False
    present = column[~np.isnan(column)]
    steps = np.diff(present)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if min(rises, falls) <= 0.05 * (rises + falls):  # It follows the order of the file.
        return True
    if (present % 1).any() or len(np.unique(present)) < len(present):
        return False
    is_counter = np.ptp(present) < 2 * len(present)
    return bool(is_counter or changes < np.count_nonzero(sizes))
