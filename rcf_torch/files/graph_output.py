"""A network's values as CSV columns or GraphML."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from rcf_torch._runtime.errors import UserError
from rcf_torch.files.output import atomically, escaped
from rcf_torch.networks.network import Network

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _ids(network: Network) -> np.ndarray:
    return np.array([escaped(str(node)) for node in network.nodes], object)


def _printed(columns: dict[str, Tensor]) -> dict[str, Iterable[Any]]:
    """Twelve digits are sound, and the rest would show rounding such as 0.9999999999999998."""
    return {name: map("%.12g".__mod__, values.tolist()) for name, values in columns.items()}


def edge_columns(network: Network) -> dict[str, Iterable[Any]]:
    source, target = _ids(network)[network.edge_index.numpy()]
    return {"source": source, "target": target, **_printed(network.edge_columns())}


def node_columns(network: Network) -> dict[str, Iterable[Any]]:
    return {"node": _ids(network), **_printed(network.node_values)}


def write_graphml(path: Path, network: Network) -> None:
    import networkx

    for node in filter(_NOT_XML.search, map(str, network.nodes)):
        raise UserError(f"GraphML cannot hold the control character in the id {node!r}")
    graph = network.to_networkx()
    if network.origin is not None or network.edge_texts:
        for data in graph.graph, *graph.nodes.values(), *graph.edges.values():
            _make_writable(data)
    with atomically(path) as partial:
        networkx.write_graphml(graph, partial)


def _make_writable(attributes: dict[str, Any]) -> None:
    """GraphML holds numbers and text only, so a value such as GML's graphics becomes JSON."""
    for name, value in list(attributes.items()):
        if value is None:
            del attributes[name]
        elif isinstance(value, str):
            attributes[name] = _NOT_XML.sub("\ufffd", value)
        elif not isinstance(value, int | float):
            attributes[name] = json.dumps(value, default=str)
