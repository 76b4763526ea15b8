"""Rows of text cells, from a delimited file as programs and spreadsheets save it."""

import collections
import contextlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rcf_torch._runtime.errors import UserError, check
from rcf_torch._runtime.extras import require

require("graphs", "networkx", "pyarrow", "webencodings")

import pyarrow as pa
import pyarrow.compute as pc

from rcf_torch.files.cells import SAMPLED_LINES, split, without_comments
from rcf_torch.files.output import unescaped
from rcf_torch.files.text import read_text

_MOST_GAPS_PER_CELL = 10  # Only a few rows far wider than the rest can pass this.
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


@dataclass
class Sheet:
    path: Path
    texts: Any  # in Arrow; the first is empty
    cells: np.ndarray  # (rows, columns) places in `texts`, with no empty row or column
    lines: np.ndarray  # each row's number in the file
    separator: str
    comments: dict[int, str] = field(default_factory=dict)  # by their lines' numbers

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8") -> "Sheet":
        return cls.parse(path, read_text(path, encoding))

    @classmethod
    def parse(cls, path: Path, text: str) -> "Sheet":
        text, comments = without_comments(text)
        texts, starts, separator = split(path, text)
        filled = np.flatnonzero(pc.binary_length(texts).to_numpy())
        check(len(filled), f"{path} is empty")
        line = np.arange(len(starts) - 1).repeat(np.diff(starts))[filled]
        (lines, row), (columns, column) = _without_gaps(line), _without_gaps(filled - starts[line])
        if len(lines) * len(columns) > _MOST_GAPS_PER_CELL * len(filled) + 10**6:
            raise UserError(f"{path}, line {line[column.argmax()] + 1}: it has far too many cells")
        cells = np.zeros((len(lines), len(columns)), np.int64)
        cells[row, column] = filled + 1
        texts = pa.concat_arrays([pa.array([""], texts.type), texts])
        return cls(path, texts, cells, lines + 1, separator, comments)

    @property
    def filled(self) -> np.ndarray:
        return self.cells > 0

    def below(self, top: int) -> "Sheet":
        return self.rows(slice(top, None))

    def rows(self, chosen: slice) -> "Sheet":
        return replace(self, cells=self.cells[chosen], lines=self.lines[chosen])

    def text(self, cells: np.ndarray) -> list[str]:
        return self.texts.take(cells.ravel()).to_pylist()

    def row(self, index: int) -> list[str]:
        return self.text(self.cells[index])

    def split(self, line: str) -> list[str]:
        """The cells of a line that is not among the rows, such as a comment."""
        cells = line.split(None if self.separator == " " else self.separator)
        return [cell.strip().strip('"') for cell in cells]

    def numbered(self, cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """For each cell the number of its text, and the texts in order of first appearance."""
        found = self.texts.take(cells.ravel()).dictionary_encode()
        codes = found.indices.to_numpy()
        if pc.any(pc.starts_with(found.dictionary, "'")).as_py():
            found = pa.array(map(unescaped, found.dictionary.to_pylist())).dictionary_encode()
            codes = found.indices.to_numpy()[codes]
        return codes.reshape(cells.shape), found.dictionary.to_pylist()

    def usual_width(self) -> int:
        widths = np.count_nonzero(self.cells[-SAMPLED_LINES:], 1)
        return int(collections.Counter(widths[::-1].tolist()).most_common(1)[0][0])

    def column(self, names: list[str], wanted: str) -> int:
        """By name, in any letter case, or by number from 1."""
        found = [c for c, name in enumerate(names) if name.casefold() == wanted.casefold()]
        if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
        count = len(found) or "no"
        check(count == 1, f"{self.path} has {count} columns named {wanted!r} among {listed(names)}")
        return found[0]

    def fault(self, row: int, message: str) -> UserError:
        return UserError(f"{self.path}, line {self.lines[row]}: {message}")

    def numbers(self, column: int, name: str, advice: str = "") -> np.ndarray:
        """A column as floats, with NaN for its empty cells."""
        places = self.cells[:, column]
        texts = self.texts.take(pa.array(places, mask=places == 0))
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
        cells = self.text(places)
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        for row, cell in enumerate(cells):
            if cell and not (_DECIMAL_COMMA.fullmatch(cell) if "," in cell else is_number(cell)):
                raise self.fault(row, f"{name} is {cell!r}, which is not a number{advice}")
        may_be_thousands = all(_THOUSANDS.fullmatch(cells[row]) for row in commas)
        is_mixed = any("." in cell for cell in cells)
        if commas and (is_mixed or (may_be_thousands and self.separator != ";")):
            raise self.fault(
                commas[0],
                f"the comma in {name}, {cells[commas[0]]!r}, may mark decimals or thousands. "
                "Save the numbers with a decimal point and no other mark",
            )
        return np.array([cell.replace(",", ".") or "nan" for cell in cells], np.float64)


def listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:8], "...", *names[-3:]])


def spelled_alike(texts: list[str]) -> tuple[str, str] | None:
    """Two texts that differ only in letter case or a final ".0", if there are any."""
    seen: dict[str, str] = {}
    for text in texts:
        if (other := seen.setdefault(text.casefold().removesuffix(".0"), text)) is not text:
            return other, text
    return None


def _without_gaps(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, in linear time."""
    occurs = np.bincount(numbers) > 0
    return np.flatnonzero(occurs), occurs.cumsum()[numbers] - 1
