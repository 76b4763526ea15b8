"""Lines of an edge list that may or may not be edges. Each is refused, with what settles it."""

import numpy as np

from rcf_torch._runtime.errors import UserError, notify
from rcf_torch.files.heading import Heading
from rcf_torch.files.options import Options
from rcf_torch.files.sheet import Sheet, is_number

_LEAST_EDGES_BELOW_A_SIZE = 3


def check_for_stray_rows(
    sheet: Sheet, heading: Heading, ends: np.ndarray, nodes: list[str], options: Options
) -> None:
    """`ends` ``(rows, 2)`` are indices into `nodes`."""
    _check_titles(heading.titles, nodes)
    _check_comments(sheet, nodes)
    if heading.names:
        _check_repeated_header(sheet, heading.names, ends, nodes)
    elif options.header is None and len(ends) > 1:
        _check_first_row(sheet, ends, nodes)
    _check_marked_numbers(sheet, ends, nodes)


def _check_titles(titles: Sheet, nodes: list[str]) -> None:
    for row in range(len(titles.cells)):
        if any(cell in nodes for cell in titles.row(row)[:2]):
            raise titles.fault(
                row,
                "it names a node, but has not the cells of the other rows. Complete it, or if it "
                "is a title, start it with # and a space",
            )
    if len(titles.cells):
        notify(f"skipped as a title: line {', '.join(map(str, titles.lines))}")


def _check_comments(sheet: Sheet, nodes: list[str]) -> None:
    """Between spaces or tabs, an edge from the node # looks like a comment."""
    width = sheet.usual_width() if sheet.comments else 0
    for line, comment in sheet.comments.items():
        mark, *cells = sheet.split(comment)
        if len(mark) > 1 or len(cells) + 1 != width or not all(map(is_number, cells[1:])):
            continue
        if mark in nodes or (cells[0] in nodes and not is_number(cells[0])):
            raise UserError(
                f"{sheet.path}, line {line}: it may be a comment, or an edge from the node {mark}. "
                f'Delete the comment, or write the node as "{mark}"'
            )


def _check_repeated_header(
    sheet: Sheet, names: list[str], ends: np.ndarray, nodes: list[str]
) -> None:
    named = [nodes.index(name) for name in names if not is_number(name) and name in nodes]
    if len(named) > 1 and (is_header := np.isin(ends, named).all(1)).any():
        raise sheet.fault(int(is_header.argmax()), "it repeats the header: delete it")


def _check_first_row(sheet: Sheet, ends: np.ndarray, nodes: list[str]) -> None:
    first = [nodes[end] for end in ends[0]]
    edge_count = len(ends) - 1
    if not any(map(is_number, sheet.row(0))) and _is_isolated(ends):
        doubt = "the names of the columns"
    elif edge_count >= _LEAST_EDGES_BELOW_A_SIZE and _is_size(first, ends[1:]):
        doubt = "the numbers of nodes and edges"
    elif first == ["0", "1"] and sheet.separator != " " and edge_count > 1 and _is_isolated(ends):
        doubt = "pandas' numbers of the columns"
    else:
        return
    raise sheet.fault(
        0, f"it may be an edge, or {doubt}. Use --no-header if it is an edge, or else --header"
    )


def _is_isolated(ends: np.ndarray) -> bool:
    """Whether the first row's ends occur in no other."""
    return not np.isin(ends[1:], ends[0]).any()


def _is_size(row: list[str], ends: np.ndarray) -> bool:
    return row[1] == str(len(ends)) and row[0] == str(len(np.unique(ends)))


def _check_marked_numbers(sheet: Sheet, ends: np.ndarray, nodes: list[str]) -> None:
    """Among ids that are numbers, "#3 4" is an edge that was commented out, not a hashtag."""
    joined = "\n" + "\n".join(nodes)
    if "\n#" not in joined and "\n%" not in joined:
        return
    is_marked = np.array([len(node) > 1 and node[0] in "#%" for node in nodes])[ends[:, 0]]
    others = np.unique(ends[~is_marked])
    if is_marked.any() and len(others) and all(is_number(nodes[node]) for node in others):
        raise sheet.fault(int(is_marked.argmax()), "if it is a comment, put a space after its mark")
