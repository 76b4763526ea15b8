"""Edge lists: SNAP, KONECT, and CSV with or without a header."""

import re

import numpy as np

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.files import column_names
from rcf_torch.files.end_columns import column_numbers, end_columns
from rcf_torch.files.heading import Heading, split_heading
from rcf_torch.files.options import Options, kept_name, notify_unused, numbers_by_name
from rcf_torch.files.sheet import Sheet, spelled_alike
from rcf_torch.files.stray_rows import check_for_stray_rows
from rcf_torch.networks.arcs import Arcs
from rcf_torch.networks.network import Network

_DIRECTED = {"asym": True, "sym": False, "bip": False, None: None}
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+)?")
_YEARS, _DATES, _UNIX_SECONDS = (1800, 2100), (1800_01_01, 2100_12_31), (3e8, 4e9)
_TIMES = _YEARS, _DATES, *(np.multiply(_UNIX_SECONDS, 1e3**power) for power in range(4))


def read_edge_list(sheet: Sheet, options: Options) -> Network:
    heading, sheet = split_heading(sheet, options.header)
    check(len(sheet.cells), f"{sheet.path} has no edges")
    if sheet.cells.shape[1] < 2:
        raise sheet.fault(0, "an edge needs two nodes")
    columns = end_columns(sheet, heading.names, options)
    _check_shape(sheet, heading.names, columns)
    ends, nodes = _numbered_ends(sheet, columns)
    check_for_stray_rows(sheet, heading, ends, nodes, options)
    if _is_bipartite(sheet, heading, columns, ends, options):
        ends, nodes = _with_sides_apart(ends, nodes)

    roles = _number_columns(sheet, heading, columns, options)
    advice = ". Correct it, or leave the numbers out with --unweighted"
    numbers = {role: sheet.numbers(column, f"the {role}", advice) for role, column in roles.items()}
    if numbers and not (heading.names or options.numbers_are_settled):
        _check_unnamed_weights(sheet, roles["weight"], numbers["weight"])
    texts = {
        kept_name(name): sheet.texts.take(sheet.cells[:, column])
        for column, name in _other_columns(heading.names, [*columns, *roles.values()]).items()
    }
    return options.network(
        Arcs(nodes, ends.T, numbers, texts),
        _DIRECTED[heading.kind],
        lambda row: f"{sheet.path}, line {sheet.lines[row]}",
    )


def _check_shape(sheet: Sheet, names: list[str] | None, ends: list[int]) -> None:
    filled = sheet.filled
    if (lacking := ~filled[:, ends].all(1)).any():
        raise sheet.fault(int(lacking.argmax()), "an edge needs two nodes")
    width = sheet.usual_width() if names is None else 1 + np.flatnonzero(names)[-1]
    if (long := filled[:, width:].any(1)).any():
        raise sheet.fault(
            int(long.argmax()),
            f"it has more cells than the usual {width}. Give each row one edge, put quotes around "
            "an id that holds the separator, and name every column in any header",
        )


def _numbered_ends(sheet: Sheet, columns: list[int]) -> tuple[np.ndarray, list[str]]:
    """The ends ``(rows, 2)`` as indices into the ids, and the ids."""
    ends, nodes = sheet.numbered(sheet.cells[:, columns])
    pair = spelled_alike(nodes)
    if pair and all(map(_WHOLE_NUMBER.fullmatch, nodes)):  # pandas made one column a float.
        notify(f"all ids are whole numbers, so {pair[0]!r} and {pair[1]!r} are one node")
        index: dict[str, int] = {}
        renumbered = [index.setdefault(node.partition(".")[0], len(index)) for node in nodes]
        return np.array(renumbered)[ends], list(index)
    if pair:
        notify(f"ids are text, so {pair[0]!r} and {pair[1]!r} are two nodes")
    return ends, nodes


def _is_bipartite(
    sheet: Sheet, heading: Heading, columns: list[int], ends: np.ndarray, options: Options
) -> bool:
    if options.bipartite is not None:
        return options.bipartite
    names = [heading.names[column] for column in columns] if heading.names else None
    if names and heading.kind is None and column_names.are_two_kinds(*names):
        check(
            not np.isin(*ends.T).any(),
            f"{sheet.path}: the columns {names[0]} and {names[1]} share ids. Use --bipartite if "
            "they are different kinds of node, or else --no-bipartite",
        )
    return heading.kind == "bip"


def _with_sides_apart(ends: np.ndarray, nodes: list[str]) -> tuple[np.ndarray, list[str]]:
    notify("the graph is bipartite, and its ids start with left: and right:")
    (left, source), (right, target) = (np.unique(side, return_inverse=True) for side in ends.T)
    names = [f"left:{nodes[i]}" for i in left] + [f"right:{nodes[i]}" for i in right]
    return np.stack([source, target + len(left)], 1), names


def _other_columns(names: list[str] | None, used: list[int]) -> dict[int, str]:
    return {column: name for column, name in enumerate(names or ()) if name and column not in used}


def _number_columns(
    sheet: Sheet, heading: Heading, ends: list[int], options: Options
) -> dict[str, int]:
    """The column for each role."""
    names = heading.names
    if options.numbers_are_settled:
        known = names or column_numbers(sheet)
        roles = {role: sheet.column(known, name) for role, name in options.named_numbers.items()}
        check(set(ends).isdisjoint(roles.values()), "the ends of the edges are not their numbers")
        return roles
    if names:
        others = _other_columns(names, ends)
        found = numbers_by_name(others.values())
        if others and not found:
            if heading.is_commented:
                raise _unknown_numbers(sheet, min(others), f"is named {others[min(others)]}")
            notify_unused(others.values())
        return {role: sheet.column(names, name) for role, name in found.items()}
    unnamed = list(range(max(ends) + 1, sheet.usual_width()))
    if not unnamed:
        return {}
    # In KONECT's files, times follow the weights.
    if unnamed != [2] and not (heading.kind and unnamed == [2, 3]):
        reason = "has no name (if the rows are not one edge each, see --matrix)"
        raise _unknown_numbers(sheet, unnamed[-1], reason)
    return {"weight": 2}


def _check_unnamed_weights(sheet: Sheet, column: int, weights: np.ndarray) -> None:
    least, most = weights.min(), weights.max()
    if any(low <= least and most <= high for low, high in _TIMES):
        raise _unknown_numbers(sheet, column, "looks like times")
    notify(f"column {column + 1} is taken as weights; see --length {column + 1} and --unweighted")


def _unknown_numbers(sheet: Sheet, column: int, reason: str) -> UserError:
    number = column + 1
    return UserError(
        f"{sheet.path}: column {number} {reason}. Use --unweighted to leave it out, or give the "
        f"column of the strengths or distances, as in --weight {number} or --length {number}"
    )
