"""What stands above the edges of an edge list: titles, comments and the columns' names."""

import re
from typing import NamedTuple

from rcf_torch._runtime.errors import notify
from rcf_torch.files.column_names import is_number_name, named_pairs
from rcf_torch.files.sheet import Sheet, is_number

_MOST_ROWS_ABOVE = 10
_ROWS_SEARCHED = 10_000
_NUMBERING = re.compile(r"\d+|[A-Z]$|(?<![a-zA-Z])[a-z]$")
_KONECT = re.compile(r"%\s*(sym|asym|bip)\b")
_SNAP_DIRECTED = re.compile(r"#\s*directed\b", re.IGNORECASE)


class Heading(NamedTuple):
    titles: Sheet
    names: list[str] | None
    is_commented: bool  # whether the names are in a comment, as NumPy and SNAP write them
    kind: str | None  # what a comment declares, in KONECT's words: "sym", "asym" or "bip"


def split_heading(sheet: Sheet, header: bool | None) -> tuple[Heading, Sheet]:
    """The heading, and the rows of the edges."""
    above = [text for line, text in sheet.comments.items() if line < sheet.lines[0]]
    top, has_names = _first_edge(sheet, None if header and _in_comment(sheet, above) else header)
    names = sheet.row(top - 1) if has_names else None
    if not has_names and header is not False:
        names = _in_comment(sheet, above)
    titles = sheet.rows(slice(top - has_names))
    heading = Heading(titles, names, bool(names) and not has_names, _declared_kind(above))
    return heading, sheet.below(top)


def _declared_kind(comments: list[str]) -> str | None:
    for comment in comments:
        if konect := _KONECT.match(comment):
            return konect[1]
        if _SNAP_DIRECTED.match(comment):
            return "asym"
    return None


def _in_comment(sheet: Sheet, comments: list[str]) -> list[str] | None:
    """The columns' names, if a comment has one for each."""
    for comment in reversed(comments):
        text = comment.lstrip("#%").strip(" \t")
        for names in sheet.split(text), text.replace(",", " ").split():
            if len(names) != sheet.usual_width() or not all(names) or any(map(is_number, names)):
                continue
            if named_pairs(names) or any(map(is_number_name, names[2:])):
                return names + [""] * (sheet.cells.shape[1] - len(names))
    return None


def _first_edge(sheet: Sheet, header: bool | None) -> tuple[int, bool]:
    """The number of rows above the first edge, and whether the last of them names the columns."""
    rows, width = range(min(_MOST_ROWS_ABOVE, len(sheet.cells))), sheet.usual_width()
    for row in rows if header is not False else ():
        cells = sheet.row(row)
        if cells == ["", *map(str, range(len(cells) - 1))]:  # a data frame without names
            return row + 1, True
        if all(map(is_number, filter(None, cells))):
            break
        if not is_number(cells[-1]) and _names_the_ends(sheet, row):
            return row + 1, True
    for row in rows:
        cells = sheet.row(row)
        filled = list(filter(None, cells))
        count = len(filled) + (not cells[0] and sheet.separator != " ")  # pandas' index has no name
        is_full = count == width or (count > width and sheet.separator != " ")
        if is_full and (header or (header is None and _is_text_over_numbers(sheet, row))):
            if header or row + 1 == len(sheet.cells) or not _is_text_over_numbers(sheet, row + 1):
                notify(f"line {sheet.lines[row]} is read as the names of the columns")
                return row + 1, True
        elif is_full or all(map(is_number, filled)):
            return (row + 1, True) if header else (row, False)
    return 0, False


def _names_the_ends(sheet: Sheet, row: int) -> bool:
    cells = sheet.row(row)
    for source, target, is_sure in named_pairs(cells)[:1]:
        if _are_nodes(sheet, row, [source, target]):
            return False
        # n1 and n2 are names of columns, unless n3 and n4 stand below them.
        below = sheet.text(sheet.cells[row + 1 :][:_MOST_ROWS_ABOVE, [source, target]])
        stems = {_NUMBERING.sub("", text) for text in below}
        is_below_edges = (sheet.rows(slice(row)).filled.sum(1) == sheet.usual_width()).any()
        return is_sure or not (is_below_edges or _NUMBERING.sub("", cells[source]) in stems)
    return False


def _are_nodes(sheet: Sheet, row: int, columns: list[int]) -> bool:
    """Whether any of these cells stands in another row, other than a copy of this one."""
    cells = [sheet.row(row)[column] for column in columns]
    others = sheet.cells[:_ROWS_SEARCHED][:, columns]
    ids, texts = sheet.numbered(others)
    is_other = (ids != ids[row]).any(1)
    return any(cell and cell in texts and texts.index(cell) in ids[is_other] for cell in cells)


def _is_text_over_numbers(sheet: Sheet, row: int) -> bool:
    cells = sheet.row(row)
    if any(map(is_number, cells[:2])):
        return False
    below = map(sheet.text, sheet.cells[row + 1 :][-50:].T)
    is_name = [
        not is_number(cell) and 2 * sum(map(is_number, column)) > len(column)
        for cell, column in zip(cells, below, strict=True)
    ]
    if not cells[0] and is_name[0]:  # the corner above pandas' index
        return True
    is_name = [bool(cell) and named for cell, named in zip(cells, is_name, strict=True)]
    return all(is_name[:2]) or (any(is_name[2:]) and not _are_nodes(sheet, row, [0, 1]))
