"""Edge lists: SNAP, KONECT, and CSV with or without a header."""

import re
from typing import NamedTuple

import numpy as np

from rcf_torch.errors import check, notify
from rcf_torch.files.sheet import Sheet, is_number, spelled_alike
from rcf_torch.networks.arcs import first_fault, merged
from rcf_torch.networks.network import Network

_SOURCE = re.compile(r"(source|src|from|origin|start)(node)?(id)?|u|(node|id)[1a]")
_TARGET = re.compile(r"(target|dst|to|dest|destination|end)(node)?(id)?|v|(node|id)[2b]")
_MOST_ROWS_ABOVE = 10


class Columns(NamedTuple):
    weight: str | None
    length: str | None
    guess: bool  # whether to look for both, as neither was named


def read_edge_list(sheet: Sheet, columns: Columns, header: bool | None) -> Network:
    top, has_names = _heading(sheet, header)
    if titles := sheet.lines[: top - has_names].tolist():
        notify(f"skipped as a title: line {', '.join(map(str, titles))}")
    names, sheet = sheet.row(top - 1) if has_names else None, sheet.below(top)
    check(len(sheet.cells), f"{sheet.path} has no edges")
    ends = list(_named_ends(names or []) or (0, 1))
    _check_shape(sheet, names, ends)
    arcs, nodes = sheet.numbered(sheet.cells[:, ends])
    if header is None and not has_names and _may_be_names(arcs, nodes):
        notify(f"line {sheet.lines[0]} is read as an edge; if it names the columns, use --header")
    if pair := spelled_alike(nodes):
        notify(f"ids are text, so {pair[0]!r} and {pair[1]!r} are two nodes")
    weight, length = (
        None if column is None else _numbers(sheet, column, name, arcs)
        for name, column in zip(
            ("weight", "length"), _chosen(sheet, names, ends, columns), strict=True
        )
    )
    return merged(nodes, arcs.T, weight, length)


def _named_ends(row: list[str]) -> tuple[int, int] | None:
    plain = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row]
    source, target = (
        [c for c, text in enumerate(plain) if e.fullmatch(text)] for e in (_SOURCE, _TARGET)
    )
    return (source[0], target[0]) if source and target else None


def _heading(sheet: Sheet, header: bool | None) -> tuple[int, bool]:
    """The number of rows above the first edge, and whether the last of them names the columns."""
    rows, width = range(min(_MOST_ROWS_ABOVE, len(sheet.cells))), sheet.usual_width()
    for r in rows if header is not False else ():
        if (ends := _named_ends(sheet.row(r))) and not _are_nodes(sheet, r, ends):
            return r + 1, True
    for r in rows:
        filled = list(filter(None, sheet.row(r)))
        is_full = len(filled) == width or (len(filled) > width and sheet.separator != " ")
        if is_full and (header or (header is None and _is_text_over_numbers(sheet, r))):
            if header or r + 1 == len(sheet.cells) or not _is_text_over_numbers(sheet, r + 1):
                notify(f"line {sheet.lines[r]} is read as the names of the columns")
                return r + 1, True
        elif is_full or all(map(is_number, filled)):
            return r, False
    return 0, False


def _are_nodes(sheet: Sheet, row: int, ends: tuple[int, int]) -> bool:
    below = sheet.text(sheet.cells[row + 1 : row + 10_000][:, ends])
    return any(sheet.row(row)[end] in below for end in ends)


def _is_text_over_numbers(sheet: Sheet, row: int) -> bool:
    below = map(sheet.text, sheet.cells[row + 1 :][-50:].T)
    is_name = [
        bool(cell) and not is_number(cell) and 2 * sum(map(is_number, column)) > len(column)
        for cell, column in zip(sheet.row(row), below, strict=True)
    ]
    has_ids = any(map(is_number, sheet.row(row)[:2]))
    return not has_ids and (all(is_name[:2]) or any(is_name[2:]))


def _may_be_names(arcs: np.ndarray, nodes: list[str]) -> bool:
    return not any(is_number(nodes[end]) or (arcs[1:] == end).any() for end in arcs[0])


def _check_shape(sheet: Sheet, names: list[str] | None, ends: list[int]) -> None:
    if sheet.cells.shape[1] < 2:
        raise sheet.fault(0, "an edge needs two nodes")
    if (lacking := ~sheet.filled[:, ends].all(1)).any():
        raise sheet.fault(int(lacking.argmax()), "an edge needs two nodes")
    width = sheet.usual_width() if names is None else 1 + np.flatnonzero(names)[-1]
    if (long := sheet.filled[:, width:].any(1)).any():
        raise sheet.fault(int(long.argmax()), f"it has more cells than the usual {width}")


def _chosen(
    sheet: Sheet, names: list[str] | None, ends: list[int], columns: Columns
) -> list[int | None]:
    """The columns of the weights and of the lengths."""
    width = sheet.usual_width()
    if not columns.guess:
        known = names or [str(c + 1) for c in range(width)]
        return [sheet.column(known, name) if name else None for name in columns[:2]]
    if names is None:
        if width > 2:
            notify("column 3 is taken as weights; see --length 3 and --unweighted")
        return [2 if width > 2 else None, None]
    plain = [name.casefold() for name in names]
    found = [plain.index(name) if name in plain else None for name in ("weight", "length")]
    others = [name for c, name in enumerate(names) if name and c not in ends]
    if others and found == [None, None]:
        notify(f"not used: {', '.join(others)}; see --weight and --length")
    return found


def _numbers(sheet: Sheet, column: int, name: str, arcs: np.ndarray) -> np.ndarray:
    values = sheet.numbers(column, f"the {name}", "; --unweighted leaves the column out")
    if fault := first_fault(name, values, arcs[:, 0] != arcs[:, 1]):
        raise sheet.fault(*fault)
    return values
