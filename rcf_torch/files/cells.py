"""Splitting text into cells. They stay in Arrow: a million Python strings would take seconds."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rcf_torch._runtime.errors import UserError

SAMPLED_LINES = 200
_SEPARATORS = "\t", ";", ",", "|", " "

# A mark with text right after it may start an id, such as a hashtag, and one before a comma is a
# whole id. Spreadsheets pad a bare mark with empty cells.
_COMMENT = re.compile(r"\n([#%]+(?:[ \t][^\n]*|[,;]*))(?=\n)")
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_WITH_DECIMAL_COMMA = re.compile(r"[^\s,]+(?: +[^\s,]+)+ +-?\d+,\d+(?:[eE][-+]?\d+)?\s*")


def without_comments(text: str) -> tuple[str, dict[int, str]]:
    """The text with its comment lines left empty, and those lines by their numbers."""
    if "#" not in text and "%" not in text:
        return text, {}
    pieces = _COMMENT.split(f"\n{text}\n")
    comments, line = {}, 0
    for before, comment in zip(pieces[:-1:2], pieces[1::2], strict=True):
        line += before.count("\n") + 1
        comments[line] = comment
    return "\n".join(pieces[::2])[1:], comments


def split(path: Path, text: str) -> tuple[Any, Any, str]:
    """All cells without their padding, the place of each line's first, and the separator."""
    separator = _separator(text)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    if separator == " ":
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        rows = pc.split_pattern(lines, separator)
    cells = rows.flatten()
    if '"' in text:
        if pc.all(pc.match_substring_regex(cells, '^(?:"[^"]*"|[^"]*)$')).as_py():
            cells = pc.ascii_trim(cells, '"')
        else:  # Some quotes hold more than a plain cell.
            rows = pa.array(_quoted_rows(path, text, separator), pa.list_(pa.large_string()))
            cells = rows.flatten()
    return pc.utf8_trim_whitespace(cells), rows.offsets.to_numpy(), separator


def _separator(text: str) -> str:
    """The first that splits nearly all first and last lines, or else the one that splits most."""
    *head, rest = text.split("\n", SAMPLED_LINES)
    lines = [
        line for line in head + rest.rsplit("\n", SAMPLED_LINES)[-SAMPLED_LINES:] if line.strip()
    ]
    spaced = sum(bool(_SPACED_WITH_DECIMAL_COMMA.fullmatch(line)) for line in lines if "," in line)
    if spaced >= len(lines) / 4:
        return " "
    bare = [_QUOTED.sub("_", line).strip(" ") for line in lines]
    return max(_SEPARATORS, key=lambda mark: min(0.8 * len(bare), sum(mark in b for b in bare)))


def _quoted_rows(path: Path, text: str, separator: str) -> list[list[str]]:
    """A row for each line; a cell with line breaks is followed by empty ones."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
    except csv.Error as error:
        line = len(rows) + 1
        raise UserError(f"{path}, line {line}: a quote is never closed, or misplaced") from error
    return rows
