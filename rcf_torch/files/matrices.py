"""Adjacency matrices: Matrix Market, and rows of cells."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.files.column_names import named_pairs
from rcf_torch.files.options import Options
from rcf_torch.files.output import unescaped
from rcf_torch.files.sheet import Sheet, is_number
from rcf_torch.networks.arcs import Arcs
from rcf_torch.networks.convert import matrix_entries
from rcf_torch.networks.network import Network

_MOST_NODES_WITHOUT_EDGES = 10_000_000
_MOST_TITLES = 10
_BANNER = "%%MatrixMarket matrix coordinate real general"
_BANNER_START = re.compile(r"\A%+MatrixMarket", re.IGNORECASE)
_SIZE_LINE = re.compile(r"(?:\s*%.*\n)*+\s*\d+[ \t]+\d+[ \t]+\d+[ \t]*\n")


class Square(NamedTuple):
    sheet: Sheet  # the entries alone
    nodes: list[str]


def read_matrix_market(path: Path, text: str, options: Options) -> Network:
    role = _role(path, options)
    if not options.numbers_are_settled:
        role = "weight"
    try:
        matrix, is_pattern, is_half = _parse_matrix_market(text.strip() + "\n")
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path}: {error}") from error
    if is_pattern:
        check(not options.named_numbers, f"{path} is a pattern, and has no values")
        role = None
    elif not options.numbers_are_settled:
        notify("the entries are taken as weights; see --length value and --unweighted")
    nodes = [str(row + 1) for row in range(matrix.shape[0])]
    return _network(path, matrix, nodes, role, options, directed=not is_half)


def _parse_matrix_market(text: str) -> tuple[Any, bool, bool]:
    """The entries as listed, whether they lack values, and whether each stands for two."""
    import scipy.io

    check(
        _BANNER_START.match(text),
        f"it lacks a first line such as '{_BANNER}', with pattern for real if the entries have no "
        "values. Add that, above the line with the numbers of rows, columns and entries",
    )
    banner, _, body = _BANNER_START.sub("%%MatrixMarket", text).partition("\n")
    is_sparse = "coordinate" in banner.lower()
    remedy = "The first line below the comments must give the numbers of rows, columns and entries"
    check(not is_sparse or _SIZE_LINE.match(body), f"it has no size line. {remedy}")
    rows, columns, count, _, field, symmetry = scipy.io.mminfo(_file(banner, body))
    check(rows == columns, f"its size line says {rows} by {columns}, which is not square. {remedy}")
    check(count <= len(body), f"it is too short for its {count:,} entries. {remedy}")
    check(rows <= 2 * count + _MOST_NODES_WITHOUT_EDGES, f"{rows:,} nodes are too many")
    if not is_sparse or symmetry != "symmetric":
        return scipy.io.mmread(_file(banner, body)), field == "pattern", False
    listed = scipy.io.mmread(_file(re.sub("(?i)symmetric", "general", banner), body))
    check(
        not _has_mirrored_entries(listed),
        "it lists entries on both sides of the diagonal, which would count twice. Write general "
        "for symmetric in its first line",
    )
    return listed, field == "pattern", True


def _has_mirrored_entries(matrix: Any) -> bool:
    is_above = matrix.row < matrix.col
    if not is_above.any():
        return False
    rows, columns = np.stack(matrix.coords).astype(np.int64)
    size = matrix.shape[0]
    return bool(np.isin((columns * size + rows)[is_above], rows * size + columns).any())


def _file(banner: str, body: str) -> io.BytesIO:
    return io.BytesIO(f"{banner}\n{body}".encode())


def find_matrix(sheet: Sheet, options: Options) -> Square | None:
    """The adjacency matrix that the cells are, or None if they are an edge list."""
    if options.matrix is False or (options.matrix is None and options.source):
        return None
    height, width = sheet.cells.shape
    if height <= width + 1 + _MOST_TITLES:
        sheet = _without_titles(sheet)
        square = _labelled(sheet) or _unlabelled(sheet, options)
        if square:
            return square
    check(not options.matrix, f"{sheet.path} is no square matrix with the same nodes on both sides")
    return None


def read_matrix(square: Square, options: Options) -> Network:
    sheet, nodes = square
    role, matrix = _role(sheet.path, options, "header", "matrix"), _values(sheet)
    check(
        options.numbers_are_settled or np.isin(matrix, (0, 1)).all(),
        f"{sheet.path} is an adjacency matrix. Say what its entries are: --weight value for "
        "strengths, --length value for distances, or --unweighted",
    )
    notify("the file is read as an adjacency matrix; see --no-matrix")
    return _network(sheet.path, matrix, nodes, role, options, directed=True)


def _without_titles(sheet: Sheet) -> Sheet:
    height, width = sheet.cells.shape
    top = 0
    while top < height - 1:
        filled = list(filter(None, sheet.row(top)))
        if len(filled) in (width - 1, width) or all(map(is_number, filled)):
            break
        top += 1
    return sheet.below(top)


def _labelled(sheet: Sheet) -> Square | None:
    """A matrix whose first row and first column hold the same names, in any order."""
    across, down = sheet.row(0), sheet.text(sheet.cells[1:, 0])
    size = len(down)
    if size < 2 or len(set(down)) < size or len(across) <= size:
        return None
    # The corner is lost between spaces, and R leaves it out.
    names = across[:size] if not across[size] else across[1 : size + 1]
    spelling = {name.casefold(): name for name in down} | {name: name for name in down}
    names = [spelling.get(name) or spelling.get(name.casefold(), name) for name in names]
    if set(names) != set(down) or (is_number(across[0]) and across[size]):
        return None
    cells = sheet.cells[1:, [1 + names.index(name) for name in down]]
    if size == 2 and not _are_numbers(sheet, cells):  # It may be three edges between two names.
        return None
    return Square(replace(sheet.below(1), cells=cells), [unescaped(name) for name in down])


def _unlabelled(sheet: Sheet, options: Options) -> Square | None:
    """A square of numbers, perhaps below a row of names, that cannot well be an edge list."""
    width = np.count_nonzero(sheet.cells.any(0))
    sheet = replace(sheet, cells=sheet.cells[:, :width])
    nodes = [str(row + 1) for row in range(width)]
    if options.header is not False and len(sheet.cells) == width + 1:
        nodes, sheet = sheet.row(0), sheet.below(1)
        if not options.matrix and any(pair.is_sure for pair in named_pairs(nodes)):
            return None
    if len(sheet.cells) != width or len(set(nodes)) < width:
        return None
    if options.matrix:
        return Square(sheet, nodes)
    if width < 3 or not sheet.filled.all() or not _are_numbers(sheet, sheet.cells):
        return None
    matrix = _values(sheet)
    diagonal, is_symmetric = matrix.diagonal(), np.allclose(matrix, matrix.T)
    is_binary = np.isin(matrix, (0, 1)).all()
    if not diagonal.any() and (is_symmetric or is_binary):
        return Square(sheet, nodes)
    check(
        diagonal.any() and not (is_symmetric and (width > 3 or (diagonal == 1).all())),
        f"{sheet.path} may be an adjacency matrix or an edge list: use --matrix or --no-matrix",
    )
    return None


def _are_numbers(sheet: Sheet, cells: np.ndarray) -> bool:
    return all(is_number(text) for text in sheet.numbered(cells)[1] if text)


def _values(sheet: Sheet) -> np.ndarray:
    """An empty cell is no edge."""
    height, width = sheet.cells.shape
    column = replace(sheet, cells=sheet.cells.reshape(-1, 1), lines=sheet.lines.repeat(width))
    return np.where(sheet.filled, column.numbers(0, "an entry").reshape(height, width), 0)


def _role(path: Path, options: Options, *allowed: str) -> str | None:
    """What the user says that the entries are."""
    others = {"source", "target", "header", "matrix", "bipartite", "names"} - set(allowed)
    options.refuse(f"the matrix in {path}", *sorted(others))
    check(
        [name.casefold() for name in options.named_numbers.values()] in ([], ["value"], ["3"]),
        f"{path} is a matrix, whose one column of numbers is named value",
    )
    return next(iter(options.named_numbers), None)


def _network(
    path: Path, matrix: Any, nodes: list[str], role: str | None, options: Options, directed: bool
) -> Network:
    ends, entries, _ = matrix_entries(matrix, role)
    if role is None and not entries.all():
        notify(f"entries of 0 are no edges ({np.count_nonzero(entries == 0):,})")
        ends = ends[:, entries != 0]
    arcs = Arcs(nodes, ends, {role: entries} if role else {})
    return options.network(
        arcs, directed, lambda arc: f"{path}, entry ({', '.join(nodes[n] for n in ends[:, arc])})"
    )
