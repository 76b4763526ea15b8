"""Rows of text cells, from a delimited file as programs and spreadsheets save it."""

import collections
import csv
import gzip
import io
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rcf_torch.errors import UserError, check
from rcf_torch.extras import require
from rcf_torch.files.output import unescaped

require("graphs", "networkx", "pandas", "webencodings")

import pandas
import webencodings

MOST_BYTES = 1 << 31
_MOST_CELLS_PER_BYTE = 4  # Only a few rows far wider than the rest can pass this.
_SAMPLED_LINES = 200
_SEPARATORS = "\t", ";", ",", "|", " "

# A mark with text right after it may start an id, such as a hashtag.
_COMMENT = re.compile(r"\n[#%]+(?:[ \t,;][^\n]*)?(?=\n)")
_SPACED_WITH_DECIMAL_COMMA = re.compile(r"[^\s,]+(?: +[^\s,]+)+ +-?\d+,\d+(?:[eE][-+]?\d+)?\s*")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+(?:[eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            pieces, size = [], 0
            while size <= MOST_BYTES and (piece := file.read(1 << 24)):
                pieces.append(piece)
                size += len(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error
    check(size <= MOST_BYTES, f"{path} holds more than {MOST_BYTES >> 30} GB, which is the limit")
    return b"".join(pieces)


def read_text(path: Path, encoding: str) -> str:
    """With plain line ends. A byte-order mark overrules `encoding`."""
    try:
        text: str = webencodings.decode(read_bytes(path), encoding, errors="strict")[0]
    except LookupError as error:
        raise UserError(f"there is no encoding {encoding!r}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not {encoding} text. Save it as UTF-8 CSV, or give its "
            "encoding, such as windows-1252"
        ) from error
    check("\0" not in text, f"{path} is not {encoding} text: save it as UTF-8 CSV")
    return io.StringIO(text, newline=None).read() if "\r" in text else text


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


@dataclass
class Sheet:
    path: Path
    cells: np.ndarray  # of str, (rows, columns), with no empty row or column
    lines: np.ndarray  # each row's number in the file
    separator: str

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8") -> "Sheet":
        text = _COMMENT.sub("\n", f"\n{read_text(path, encoding)}\n")[1:]
        sample = _sample(text)
        check(sample, f"{path} is empty")
        separator = _separator(sample)
        cells = _split(path, text, separator, sample)
        filled = cells != ""
        rows = filled.any(1)
        check(rows.any(), f"{path} is empty")
        return cls(path, cells[rows][:, filled.any(0)], np.flatnonzero(rows) + 1, separator)

    def below(self, rows: int) -> "Sheet":
        return Sheet(self.path, self.cells[rows:], self.lines[rows:], self.separator)

    def row(self, index: int) -> list[str]:
        return [cell.strip() for cell in self.cells[index]]

    def usual_width(self) -> int:
        widths = (self.cells[-_SAMPLED_LINES:] != "").sum(1)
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
        cells = self.cells[:, column]
        try:
            return np.where(cells == "", "nan", cells).astype(np.float64)
        except ValueError:
            pass
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        for row, cell in enumerate(cells):
            if cell and not (_DECIMAL_COMMA.fullmatch(cell) if "," in cell else is_number(cell)):
                raise self.fault(row, f"{name} is {cell!r}, which is not a number{advice}")
        may_be_thousands = all(_THOUSANDS.fullmatch(cells[row]) for row in commas)
        if (may_be_thousands and self.separator != ";") or any("." in cell for cell in cells):
            raise self.fault(
                commas[0],
                f"the comma in {name}, {cells[commas[0]]!r}, may mark decimals or thousands. "
                "Save the numbers with a decimal point and no other mark",
            )
        return np.array([cell.replace(",", ".") or "nan" for cell in cells], np.float64)


def listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:8], "...", *names[-3:]])


def numbered(cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """For each cell the number of its text, and the texts in order of first appearance."""
    codes, raw = pandas.factorize(cells.ravel())
    tidy = [unescaped(text.strip()) for text in raw]
    if tidy != raw.tolist():
        merged, raw = pandas.factorize(np.array(tidy, object))
        codes = merged[codes]
    return codes.reshape(cells.shape), raw.tolist()


def spelled_alike(texts: list[str]) -> tuple[str, str] | None:
    """Two texts that differ only in letter case or a final ".0", if there are any."""
    seen: dict[str, str] = {}
    for text in texts:
        if (other := seen.setdefault(text.casefold().removesuffix(".0"), text)) is not text:
            return other, text
    return None


def _sample(text: str) -> list[str]:
    """The first and the last lines that hold something."""
    *head, rest = text.split("\n", _SAMPLED_LINES)
    return [
        line for line in head + rest.rsplit("\n", _SAMPLED_LINES)[-_SAMPLED_LINES:] if line.strip()
    ]


def _separator(sample: list[str]) -> str:
    """The first that splits nearly every line, or else the one that splits the most."""
    if sum(bool(_SPACED_WITH_DECIMAL_COMMA.fullmatch(line)) for line in sample) > len(sample) / 4:
        return " "
    bare = [re.sub(r'"[^"]*"', "_", line).strip(" ") for line in sample]
    return max(
        _SEPARATORS, key=lambda mark: min(0.8, sum(mark in line for line in bare) / len(bare))
    )


def _split(path: Path, text: str, separator: str, sample: list[str]) -> np.ndarray:
    width = 2 + max(
        len(line.split()) if separator == " " else line.count(separator) for line in sample
    )
    check(
        width * text.count("\n") <= _MOST_CELLS_PER_BYTE * len(text) + 10**6,
        f"{path} has a line of about {width:,} cells, far more than its other lines",
    )
    try:
        frame = pandas.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (pandas.errors.ParserError, csv.Error) as error:
        if found := re.search(r"line (\d+), saw (\d+)", str(error)):
            raise UserError(f"{path}, line {found[1]}: {found[2]} cells are too many") from error
        if found := re.search(r"starting at row (\d+)", str(error)):
            raise UserError(f"{path}, line {int(found[1]) + 1}: a quote is never closed") from error
        raise UserError(f"cannot read {path}: {error}") from error
    return frame.to_numpy()
