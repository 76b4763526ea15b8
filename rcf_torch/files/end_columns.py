"""Which two columns of an edge list hold the ends of the edges."""

import itertools
import operator

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.files import column_names
from rcf_torch.files.cells import SAMPLED_LINES
from rcf_torch.files.options import Options
from rcf_torch.files.sheet import Sheet, is_number, listed

_LEAST_ROWS_FOR_A_PATTERN = 4


def end_columns(sheet: Sheet, names: list[str] | None, options: Options) -> list[int]:
    """Those that the user or the header names, or else the first two if nothing speaks against."""
    if options.source or options.target:
        check(options.source and options.target, "--source and --target go together")
        known = names or column_numbers(sheet)
        ends = [sheet.column(known, str(name)) for name in (options.source, options.target)]
        check(ends[0] != ends[1], "--source and --target must be different columns")
        return ends
    if sheet.usual_width() <= 2 and len(list(filter(None, names or ()))) <= 2:
        return [0, 1]
    if names is None:
        return _first_two(sheet, None, 0, options)

    start = 0
    while column_names.is_index(names[start]) and _holds_row_numbers(sheet, start):
        start += 1
        if start + 2 > len(names):
            raise _doubt(sheet, names, "there are row numbers, and too few other columns")
    pairs = column_names.named_pairs(names)
    sure = [pair for pair in pairs if pair.is_sure]
    # One column may stand before the ends, as an edge's id does. Two could be the ends themselves.
    leading = [pair for pair in pairs if min(pair.source, pair.target) <= start + 1]
    for source, target, _ in (sure or leading)[:1]:
        if not sure and abs(source - target) > 1 and len(pairs) > 1:
            raise _doubt(sheet, names, "several pairs of columns may be the ends", source, target)
        return [source, target]
    if pairs and not _share_ids(*_samples(sheet, start)[:2]):
        raise _doubt(sheet, names, "several pairs of columns may be the ends", *pairs[0][:2])
    ends = _first_two(sheet, names, start, options)
    notify(f"the ends are the columns {names[ends[0]]} and {names[ends[1]]}; see --source")
    return ends


def column_numbers(sheet: Sheet) -> list[str]:
    return [str(column + 1) for column in range(sheet.cells.shape[1])]


def _first_two(sheet: Sheet, names: list[str] | None, start: int, options: Options) -> list[int]:
    """The two columns from `start` on, unless another one looks more like an end than they do."""
    first, second, *others = _samples(sheet, start)
    if names and not names[start]:
        raise _doubt(sheet, names, "the first column has no name, as in a matrix or an index")
    if names and column_names.is_number_name(names[start + 1]) and is_number(second[0]):
        raise _doubt(sheet, names, f"the column {names[start + 1]} may hold no nodes")
    if others and _are_matrix_entries(first, second):
        raise _doubt(sheet, names, "the first two columns look like entries of a matrix (--matrix)")

    known = names or column_numbers(sheet)
    numbers = {sheet.column(known, name) for name in options.named_numbers.values()}
    for column, cells in enumerate(others, start + 2):
        if column in numbers or (names and column_names.is_number_name(names[column])):
            continue
        is_third = column == start + 2
        is_id = names and column_names.may_be_edge_id(names[start]) and _are_distinct(first)
        if is_third and (is_id or _is_numbered_list(first, second, cells)):
            raise _doubt(sheet, names, "the first column may number the rows", start + 1, column)
        for end, end_cells, other_cells in (start, first, second), (start + 1, second, first):
            if _is_better_end(cells, end_cells, other_cells):
                raise _doubt(sheet, names, f"column {column + 1} holds nodes too", end, column)
    return [start, start + 1]


def _samples(sheet: Sheet, start: int) -> list[list[str]]:
    return [sheet.text(cells) for cells in sheet.cells[:SAMPLED_LINES, start:].T]


def _holds_row_numbers(sheet: Sheet, column: int) -> bool:
    return all(map(str.isdecimal, sheet.text(sheet.cells[:SAMPLED_LINES, column])))


def _are_matrix_entries(first: list[str], second: list[str]) -> bool:
    """Fractions, or zeros and ones that would make self-loops."""
    try:
        numbers = {float(text.replace(",", ".")) for text in {*first, *second}}
    except ValueError:
        return False
    is_binary = numbers <= {0, 1} and len(first) > 2 and any(map(operator.eq, first, second))
    return is_binary or any(number % 1 > 0 for number in numbers)


def _are_distinct(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells)


def _share_ids(one: list[str], other: list[str]) -> bool:
    return bool(set(one).intersection(other) - {""})


def _is_better_end(cells: list[str], end: list[str], other_end: list[str]) -> bool:
    """As in "ant eats bee": names that recur in one end, while the two ends share none."""
    return _share_ids(cells, end) and not (_share_ids(end, other_end) or any(map(is_number, cells)))


def _is_numbered_list(first: list[str], second: list[str], third: list[str]) -> bool:
    """Whether row numbers, ids or times come first, and two ends follow."""
    if not all(map(str.isdecimal, first)):
        return False
    steps = {b - a for a, b in itertools.pairwise(map(int, first))}
    if not any(map(is_number, second + third)):
        return steps == {1}
    if len(first) < _LEAST_ROWS_FOR_A_PATTERN or not all(map(str.isdecimal, second + third)):
        return False
    if first[1:] == second[:-1]:  # a path
        return False
    is_apart = steps != {0} and min(map(int, first)) > max(map(int, second + third))
    third_holds_nodes = (
        len(set(third)) > 2
        and all(a != b for a, b in zip(second, third, strict=True))
        and _share_ids(second, third)
    )
    return third_holds_nodes and (steps == {1} or is_apart)


def _doubt(sheet: Sheet, names: list[str] | None, reason: str, *likely: int) -> UserError:
    example = f", such as --source {likely[0] + 1} --target {likely[1] + 1}" if likely else ""
    among = f". The columns are {listed(names)}" if names else ""
    return UserError(
        f"{sheet.path}: {reason}. Name or number the two columns of an edge's ends with --source "
        f"and --target{example}{among}"
    )
