"""Reading a graph from a file of any supported format."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from rcf_torch.errors import UserError, check, notify
from rcf_torch.files.edge_lists import Columns, read_edge_list
from rcf_torch.files.sheet import Sheet
from rcf_torch.files.text import read_bytes, read_text
from rcf_torch.networks.convert import from_networkx, from_scipy
from rcf_torch.networks.network import Network

_MOST_NODES_WITHOUT_EDGES = 10_000_000
_GML_START = re.compile(r"^\s*graph\s*\[", re.MULTILINE)


def read_graph(
    path: str | Path,
    *,
    weight: str | None = None,
    length: str | None = None,
    unweighted: bool = False,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Network:
    """Read Matrix Market (.mtx), GML (.gml), GraphML (.graphml) or else an edge list; also as .gz.

    Node ids stay text. ``weight`` and ``length`` name a column or an attribute; a matrix's entries
    are the column ``"value"``. Unless one is given, or ``unweighted``, those named so are used, or
    else an unnamed third column or a ``value`` is the weight, with a warning. ``header`` says
    whether an edge list names its columns, where that cannot be told. A faulty file raises
    ``ValueError`` with the line.
    """
    path, columns = Path(path), Columns(weight, length, not (weight or length or unweighted))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".mtx":
        return _read_matrix(path, columns, encoding)
    if suffix in (".gml", ".graphml", ".xml"):
        return _from_attributes(path, _parse(path, suffix, encoding), columns)
    return read_edge_list(Sheet.read(path, encoding), columns, header)


def _read_matrix(path: Path, columns: Columns, encoding: str) -> Network:
    import scipy.io

    named = [name for name in columns[:2] if name]
    check(named in ([], ["value"], ["3"]), f"{path} has one column of numbers, named value")
    content = (read_text(path, encoding).strip() + "\n").encode()
    try:
        n, _, entries, _, field, _ = scipy.io.mminfo(io.BytesIO(content))
        check(entries <= len(content), f"it is too short for its {entries:,} entries")
        check(n <= 2 * entries + _MOST_NODES_WITHOUT_EDGES, f"{n:,} nodes are too many")
        check(not (named and field == "pattern"), "it is a pattern, and has no values")
        if is_guess := columns.guess and field != "pattern":
            notify("the entries are taken as weights; see --length value and --unweighted")
        values: Any = "length" if columns.length else "weight" if named or is_guess else None
        network = from_scipy(scipy.io.mmread(io.BytesIO(content)), values=values)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path}: {error}") from error
    return replace(network, nodes=[str(node + 1) for node in range(n)])


def _parse(path: Path, suffix: str, encoding: str) -> Any:
    import networkx

    content = read_text(path, encoding) if suffix == ".gml" else read_bytes(path)
    try:
        if isinstance(content, bytes):
            return networkx.read_graphml(io.BytesIO(content), force_multigraph=True)
        # Published files often list an edge twice, which networkx refuses in a simple graph.
        graph = networkx.parse_gml(_GML_START.sub(r"\g<0> multigraph 1 ", content, 1), label=None)
    except (
        networkx.NetworkXError,
        ParseError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = re.sub(r"at \((\d+), \d+\)", r"in line \1", str(error))
        raise UserError(f"{path} is not valid {suffix[1:].upper()}: {cause}") from error
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    if len(set(labels.values())) < len(graph):
        labels = {node: str(node) for node in graph}
    graph.graph["labels"] = list(labels.values())
    return graph


def _from_attributes(path: Path, graph: Any, columns: Columns) -> Network:
    weight, length, guess = columns
    present = {name.casefold(): name for *_, data in graph.edges(data=True) for name in data}
    if guess:
        weight, length = present.get("weight"), present.get("length")
        if not (weight or length) and (weight := present.get("value")):
            notify("the edges' values are taken as weights; see --length value and --unweighted")
    for name in filter(None, (weight, length)):
        check(name.casefold() in present, f"{path}: its edges have {[*present]}, not {name!r}")
    weight, length = (present[name.casefold()] if name else None for name in (weight, length))
    defaults = graph.graph.get("edge_default", {})
    for *_, data in graph.edges(data=True) if defaults else ():
        data.update(defaults | data)
    network = from_networkx(graph, weight=weight, length=length)
    nodes = graph.graph.get("labels", network.nodes)
    return Network(nodes, network.edge_index, network.weight, network.length)
