"""GraphML and GEXF, through networkx."""

import collections
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.files.attributes import NAME_ATTRIBUTES, from_parsed
from rcf_torch.files.formats import unread
from rcf_torch.files.options import Options
from rcf_torch.files.text_graphs import parsing
from rcf_torch.networks.network import Network

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_GENERATED_ID = re.compile(r"n\d+(::n\d+)*")  # as igraph, yEd and graph-tool write them


def read_xml(path: Path, content: bytes, options: Options) -> Network:
    with parsing(path, "XML"):
        root = ElementTree.fromstring(content)
    namespace, _, tag = root.tag.removeprefix("{").rpartition("}")
    if tag not in ("graphml", "gexf"):
        raise unread(path, f"XML of the kind <{tag}>")
    graphs = root.findall("{*}graph")
    check(len(graphs) == 1, f"{path} holds {len(graphs)} graphs: save one graph in each file")
    if tag == "gexf":
        with parsing(path, "GEXF"):
            graph = _parse_gexf(graphs[0], namespace)
        return from_parsed(path, graph, options, directed=graph.is_directed(), usual_weight=1.0)
    with parsing(path, "GraphML"):
        graph = _parse_graphml(root, graphs[0], namespace)
    names = NAME_ATTRIBUTES if all(map(_GENERATED_ID.fullmatch, graph)) else ()
    return from_parsed(path, graph, options, directed=graph.is_directed(), name_attributes=names)


def _parse_gexf(element: Element, namespace: str) -> Any:
    from networkx.readwrite.gexf import GEXFReader

    reader = GEXFReader()
    reader.NS_GEXF, reader.NS_VIZ = namespace, f"{namespace}/viz"
    reader.python_type = _lenient_types()
    for attribute in element.iterfind("{*}attributes/{*}attribute[@type='boolean']"):
        attribute.set("type", "bool")  # networkx converts "boolean" itself, and strictly.
    return reader.make_graph(element)


def _parse_graphml(root: Element, element: Element, namespace: str) -> Any:
    from networkx.readwrite.graphml import GraphMLReader

    reader = GraphMLReader(force_multigraph=True)
    reader.NS_GRAPHML = namespace
    reader.python_type = _lenient_types()
    for key in root.iterfind("{*}key"):
        key.attrib = {"attr.name": key.get("id", ""), "attr.type": "string"} | key.attrib
    if len(list(element.iter(element.tag))) > 1:
        _flatten(element)
    return reader.make_graph(element, *reader.find_graphml_keys(root))


def _flatten(graph: Element) -> None:
    """Lifts the content of nested graphs, which networkx would skip, into the outer one."""
    nodes, edges = graph.findall(".//{*}node"), graph.findall(".//{*}edge")
    if graph.find(".//{*}hyperedge") is not None:
        raise UserError("it has hyperedges")
    linked = {edge.get(end) for edge in edges for end in ("source", "target")}
    members = [node for node in nodes if node.get("id") in linked or node.find("{*}graph") is None]
    for node in members:
        node.attrib.pop("yfiles.foldertype", None)  # networkx would read its content once more.
    graph[:] = [*graph.findall("{*}data"), *members, *edges]
    notify("nested graphs are read as one, without the groups that have no edge of their own")


def _lenient_types() -> dict[str, Callable[[Any], Any]]:
    """Converters that leave a faulty value as text, as its attribute may never be used."""

    def lenient(convert: Callable[[str], Any]) -> Callable[[Any], Any]:
        def converted(text: Any) -> Any:
            try:
                return convert(text)
            except (ValueError, TypeError, KeyError):
                return text

        return converted

    types: dict[str, Callable[[Any], Any]] = collections.defaultdict(lambda: lenient(str))
    types |= dict.fromkeys(("int", "integer", "long"), lenient(int))
    types |= dict.fromkeys(("float", "double"), lenient(float))
    types |= dict.fromkeys(
        ("boolean", "bool"), lenient(lambda t: _BOOLEANS[str(t).strip().lower()])
    )
    return types
