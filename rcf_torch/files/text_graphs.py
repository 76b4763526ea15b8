"""GML, Pajek and networkx's own edge lists, through networkx."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.files.attributes import from_parsed
from rcf_torch.files.cells import without_comments
from rcf_torch.files.formats import unread
from rcf_torch.files.options import Options
from rcf_torch.networks.network import Network

_GML_START = re.compile(r"^\s*graph\s*\[", re.MULTILINE)
# Strings are matched only so that they are skipped.
_GML_ODD_NUMBER = re.compile(
    r'"[^"\n]*"|(?<=\s)(?:(?P<digits>[-+]?\d+)(?P<exponent>e[-+]?\d+)'
    r"|(?P<infinity>[-+]?inf)(?:inity)?|(?P<missing>[-+]?nan))(?=[\s\]])",
    re.IGNORECASE,
)
_PAJEK_EDGE = re.compile(r"\d+\s+\d+(\s+[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(\s.*)?)?")
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:float|u?int|str_)\d*\(([^()]*)\)")


@contextlib.contextmanager
def parsing(path: Path, format_name: str) -> Iterator[None]:
    """networkx's parsers meet a faulty file with errors of many kinds."""
    import networkx

    kinds = ParseError, ValueError, LookupError, TypeError, AttributeError, RuntimeError
    try:
        yield
    except (networkx.NetworkXError, *kinds) as error:
        cause = re.sub(r"at \((\d+), \d+\)", r"in line \1", str(error))
        raise UserError(f"{path} cannot be read as {format_name}: {cause}") from error


def read_gml(path: Path, text: str, options: Options) -> Network:
    import networkx

    # Published files often list an edge twice, which networkx refuses in a simple graph.
    text = _GML_START.sub(r"\g<0> multigraph 1 ", text, count=1)
    if _may_have_odd_numbers(text.lower()):
        text = _GML_ODD_NUMBER.sub(_as_networkx_spells, text)
    with parsing(path, "GML"):
        graph = networkx.parse_gml(text, label=None)
    return from_parsed(path, graph, options, directed=graph.is_directed())


def _may_have_odd_numbers(text: str) -> bool:
    """A quick look, which spares most files the slower search."""
    return "nan" in text or "inf" in text or bool(re.search(r"e(?<=\de)", text))


def _as_networkx_spells(number: re.Match[str]) -> str:
    """It would read 1e-05 as 1, followed by an attribute e of -5."""
    if number["digits"]:
        return f"{number['digits']}.0{number['exponent']}"
    if number["infinity"]:
        return number["infinity"].upper()
    return "NAN" if number["missing"] else number[0]


def read_pajek(path: Path, text: str, options: Options) -> Network:
    """Only a list of vertices and one of edges or arcs, as networkx misreads all else."""
    import networkx

    lines = [line.strip() for line in text.split("\n")]
    content = "\n".join(line for line in lines if line and not line.startswith("%"))
    sections = [section.splitlines() for section in f"\n{content}".split("\n*")[1:] if section]
    sections = [s for s in sections if len(s) > 1 or s[0].lower().startswith("vertices")]
    headings = " ".join(section[0].lower() for section in sections)
    layout = re.fullmatch(r"vertices\s+(\d+)(?:\s+\d+)? (edges|arcs)(?:\s+(?:\d+|:.*))?", headings)
    if not layout or len(sections) != 2:
        raise unread(path, "Pajek with other parts than *Vertices and one of *Edges and *Arcs")
    count, (_, *vertices), (_, *edges) = int(layout[1]), *sections
    for edge in edges:
        check(_PAJEK_EDGE.fullmatch(edge), f"{path}: {edge!r} is not two vertices and a weight")
    if not vertices and count <= len(text):
        vertices = [f"{number} {number}" for number in range(1, count + 1)]
    check(len(vertices) == count, f"{path} must list its {count} vertices, not {len(vertices)}")
    with parsing(path, "Pajek"):
        graph = networkx.parse_pajek([f"*vertices {count}", *vertices, f"*{layout[2]}", *edges])
    check(
        len({number for _, number in graph.nodes(data="id")} - {None}) == len(graph) == count,
        f"{path}: give each vertex a label of its own, and list every vertex that an edge names",
    )
    return from_parsed(path, graph, options, directed=graph.is_directed(), usual_weight=1.0)


def read_networkx_edge_list(path: Path, text: str, options: Options) -> Network:
    """Lines such as ``a b {'weight': 2}``."""
    import networkx

    text = _NUMPY_SCALAR.sub(r"\1", without_comments(text)[0])
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    separator = lines[0].partition("{")[0][-1:].strip(" ") or None
    with parsing(path, "a networkx edge list"):
        graph = networkx.parse_edgelist(lines, None, separator, networkx.MultiDiGraph)
    check(graph.number_of_edges() == len(lines), f"{path}: each line needs two nodes")
    return from_parsed(path, graph, options, directed=None)
