"""Features, labels and a split from a NumPy archive."""

import re
import zipfile
from pathlib import Path

import numpy as np

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.files.split_names import split_named

_ROW_WORDS = re.compile(r"(?:^|_)(?:is|idxs?|index|indexes|indices|inds?|masks?|rows|nodes)(?=_|$)")
_SPLIT_WORDS = re.compile(r"(?:^|_)(?:test|splits?|folds?)(?:_|$)", re.IGNORECASE)


def read(path: Path) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """X, y, and the rows of each part of the split that the file names."""
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            check({"X", "y"} <= set(file), f"it needs the arrays X and y, and has {list(file)}")
            features, labels = file["X"].astype(np.float64), file["y"]
            parts = {key: file[key] for key in file if _split_of(key)}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    check(
        features.ndim == 2 and features.size and labels.shape == features.shape[:1],
        f"{path}: X must have shape (n, d) and y (n,), not {features.shape} and {labels.shape}",
    )
    split = {str(_split_of(key)): _rows(path, key, parts[key], len(labels)) for key in parts}
    check(len(split) == len(parts), f"{path}: two of {', '.join(parts)} name one part; delete one")
    return features, labels, split


def _split_of(key: str) -> str | None:
    """The part for names such as test_idx, idx_test and test_mask."""
    bare = _ROW_WORDS.sub("", key.casefold()).strip("_")
    if "_" not in bare and (split := split_named(bare)):
        return split
    check(
        not _SPLIT_WORDS.search(key),
        f"its array {key} seems to mark a split. Store the rows of X that are in each part as "
        "train_idx, val_idx and test_idx instead",
    )
    return None


def _rows(path: Path, key: str, array: np.ndarray, count: int) -> np.ndarray:
    if array.dtype == bool or re.search("mask|^is_", key, re.IGNORECASE):
        check(
            array.shape == (count,) and np.isin(array, (0, 1)).all(),
            f"{path}: {key} must hold true or false for each of the {count} rows",
        )
        return np.flatnonzero(array)
    check(
        array.dtype.kind in "iu" or not array.size,
        f"{path}: {key} must hold whole numbers, not {array.dtype}",
    )
    return array.ravel().astype(np.int64)
