"""Writing files whole or not at all, and CSV that spreadsheets read as data."""

import contextlib
import csv
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import psutil

# A spreadsheet would run these as formulas. An apostrophe before them means "text" to it.
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+\.?\d*\Z))")


def escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the writing finishes."""
    remove_abandoned(path.parent, path.name)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())  # Or a power cut could leave the new name without its data.
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path, name: str | None = None) -> None:
    """Delete what killed processes left while they wrote the file `name`, or any file."""
    for partial in folder.glob(f".partial-*-{glob.escape(name) if name else '*'}"):
        writer = partial.name.split("-")[1]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            with contextlib.suppress(OSError):  # It may be another user's.
                partial.unlink()


def print_csv(file: TextIO, columns: Mapping[str, Iterable[Any]]) -> None:
    """Text from users must have been `escaped`."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))


def write_csv(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    with atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        print_csv(file, columns)
