"""Turning a table's labels into classes, and telling which of them mean "no label"."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rcf_torch._runtime.errors import UserError, notify
from rcf_torch.files.sheet import is_number

_MISSING = re.compile(r"nan|#?n/a|#na|<na>|null|\\n|\?+|-+|[–—.]|unlabell?ed", re.IGNORECASE)
# Each of these is a class in some tables.
_PERHAPS_MISSING = re.compile(r"na|n\.a\.|none|unknown|missing|-1(\.0*)?|-9{2,}", re.IGNORECASE)


def classes_of(
    path: Path, codes: np.ndarray, texts: list[str], no_label: Sequence[str] | None
) -> tuple[np.ndarray, list[str]]:
    """Each row's place in the classes, or -1, and the classes. Row i's label is texts[codes[i]].

    `no_label` lists the labels that mean none, beside the empty one. By default the usual ones do.
    """
    distinct = list(dict.fromkeys(texts))
    missing = _usual_missing(path, distinct) if no_label is None else no_label
    if no_label is None and missing:
        notify(f"{path}: rows labelled {' or '.join(missing)} count as unlabelled")
    classes = [text for text in distinct if text and text not in missing]
    classes.sort(key=lambda text: (len(text), text.casefold()))
    _check_spelling(path, classes)
    place = {text: number for number, text in enumerate(classes)}
    return np.array([place.get(text, -1) for text in texts], np.int64)[codes], classes


def _check_spelling(path: Path, classes: list[str]) -> None:
    """One class must not become two through letter case, width, accents' form or a final stop."""
    spellings: dict[str, str] = {}
    for text in classes:
        key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        if (other := spellings.setdefault(key.removesuffix(".0"), text)) != text:
            raise UserError(f"{path} has the labels {other!r} and {text!r}: spell them alike")


def _usual_missing(path: Path, texts: list[str]) -> list[str]:
    if {*texts} - {""} == {"+", "-"}:
        return []
    missing = [text for text in texts if _MISSING.fullmatch(text)]
    doubtful = [text for text in texts if _PERHAPS_MISSING.fullmatch(text)]
    others = [text for text in texts if text and text not in missing + doubtful]
    for text in doubtful:
        means_missing = _means_missing(text, others, has_blanks="" in texts)
        if means_missing is None:
            listed = ", ".join(map(repr, missing)), ", ".join(map(repr, [*missing, *doubtful]))
            raise UserError(
                f"{path}: the label {text!r} may be a class, or mean that there is none. Set "
                f'"data.no_label=[{listed[0]}]" if it is a class, and '
                f'"data.no_label=[{listed[1]}]" if not'
            )
        if means_missing:
            missing = [*missing, text]
    return missing


def _means_missing(text: str, others: list[str], has_blanks: bool) -> bool | None:
    """Judged by the labels around it. None if it could go either way."""
    are_numbers = all(map(is_number, others))
    if is_number(text) and are_numbers:
        values = {float(other.replace(",", ".")) for other in others}
        if len(values) < 2 or min(values) < 0:  # Classes such as -1 and 1, or -2 to 2.
            return False
        return None if has_blanks or (values == {0, 1} and float(text) == -1) else True
    if are_numbers:
        return True
    are_codes = all(len(other) <= 4 and other.isupper() for other in others)  # EU, NA, APAC
    is_word = text.casefold() in ("none", "unknown", "missing")
    return None if has_blanks or is_word or (are_codes and text == "NA") else True
