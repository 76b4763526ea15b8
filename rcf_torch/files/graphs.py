"""Reading a graph from a file of any supported format."""

from pathlib import Path

from rcf_torch._runtime.extras import require

require("graphs", "networkx", "pyarrow", "webencodings")

from rcf_torch.files import formats, matrices, text_graphs
from rcf_torch.files.edge_lists import read_edge_list
from rcf_torch.files.options import Options
from rcf_torch.files.sheet import Sheet
from rcf_torch.files.text import decoded, read_bytes
from rcf_torch.files.xml_graphs import read_xml
from rcf_torch.networks.network import Network

_TEXT_READERS = {
    "Matrix Market": matrices.read_matrix_market,
    "GML": text_graphs.read_gml,
    "Pajek": text_graphs.read_pajek,
    "networkx edge list": text_graphs.read_networkx_edge_list,
}


def read_graph(
    path: str | Path,
    *,
    weight: str | None = None,
    length: str | None = None,
    unweighted: bool = False,
    min_length: float | None = None,
    source: str | None = None,
    target: str | None = None,
    header: bool | None = None,
    matrix: bool | None = None,
    bipartite: bool | None = None,
    directed: bool | None = None,
    names: str | None = None,
    encoding: str = "utf-8",
) -> Network:
    """Read an edge list, an adjacency matrix, Matrix Market, GML, GraphML, GEXF or Pajek.

    Node ids stay text, and the file may end in ``.gz``. A column goes by its name, or by its number
    from 1.

    Args:
        weight: The column or attribute of the edges' strengths. A matrix's entries are ``"value"``.
        length: That of their lengths. Unless one of the two is given, those named so are used, or
            else an unnamed third column or a ``value`` is the weight, with a warning.
        unweighted: Use no numbers but those named by ``weight`` and ``length``.
        min_length: Raise shorter lengths, such as 0, to this.
        source: The column of an edge list that holds one end of each edge.
        target: That of the other end.
        header: Whether the first row names the columns.
        matrix: Whether the rows of cells are an adjacency matrix, and not an edge list.
        bipartite: Whether the two ends are different kinds of node, even where their ids are equal.
        directed: Whether ``a b`` and ``b a`` are the directions of one edge, or parallel edges.
        names: The node attribute that names the nodes, or ``"id"``.
        encoding: That of a text file without a byte-order mark.

    A faulty file raises ``ValueError`` with the line. So does one that could mean several graphs;
    the message names the option that settles it as the command spells it, where ``--no-header``
    stands for ``header=False`` and ``--undirected`` for ``directed=False``.
    """
    path = Path(path)
    options = Options(
        weight=weight,
        length=length,
        unweighted=unweighted,
        min_length=min_length,
        source=source,
        target=target,
        header=header,
        matrix=matrix,
        bipartite=bipartite,
        directed=directed,
        names=names,
    )
    formats.check_suffix(path)
    content = read_bytes(path)
    if formats.is_xml(path, content):
        return read_xml(path, content, options)
    text = decoded(path, content, encoding)
    del content  # A large file should not be held twice.
    if name := formats.text_format(path, text):
        if name not in _TEXT_READERS:
            raise formats.unread(path, name)
        return _TEXT_READERS[name](path, text, options)
    sheet = Sheet.parse(path, text)
    options.refuse("rows of cells", "names")
    if square := matrices.find_matrix(sheet, options):
        return matrices.read_matrix(square, options)
    return read_edge_list(sheet, options)
