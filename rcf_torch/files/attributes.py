"""The network of a file that networkx has parsed, with the file's names and attributes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rcf_torch._runtime.errors import UserError, check, notify
from rcf_torch.files.options import Options, kept_name, notify_unused, numbers_by_name
from rcf_torch.files.sheet import is_number
from rcf_torch.networks.convert import networkx_arcs
from rcf_torch.networks.network import Network

NAME_ATTRIBUTES = "label", "name"


def from_parsed(
    path: Path,
    graph: Any,
    options: Options,
    *,
    directed: bool | None,
    name_attributes: Sequence[str] = NAME_ATTRIBUTES,
    usual_weight: float | None = None,
) -> Network:
    """Takes `graph` over.

    The nodes are named by the first of `name_attributes` that tells them apart. `usual_weight` is
    the format's weight for an edge that gives none.
    """
    options.refuse(f"the format of {path}", "source", "target", "header", "matrix", "bipartite")
    check(len(graph), f"{path} has no nodes")
    node_data = [data for _, data in graph.nodes(data=True)]
    edge_data = [data for *_, data in graph.edges(data=True)]
    _fill(node_data, graph.graph.pop("node_default", {}))
    _fill(edge_data, graph.graph.pop("edge_default", {}))
    if usual_weight is not None and any("weight" in data for data in edge_data):
        _fill(edge_data, {"weight": usual_weight})

    names = _node_names(path, graph, options.names, name_attributes)
    attributes = _number_attributes(path, edge_data, options)
    try:
        arcs = replace(networkx_arcs(graph, attributes), nodes=names)
    except UserError as error:
        raise UserError(f"{path}: {error}. Correct it, or use --unweighted") from error
    network = options.network(arcs, directed, lambda arc: f"{path}, {arcs.name(arc)}")

    _set_aside(node_data, used=())
    _set_aside(
        edge_data, used=[name for role, name in attributes.items() if name.casefold() == role]
    )
    if "weight" in arcs.numbers:  # An edge of weight 0 is no edge of the network, but is written.
        for data, weight in zip(edge_data, arcs.numbers["weight"].tolist(), strict=True):
            data["weight"] = weight
    return replace(network, origin=graph, renamed_nodes=dict(zip(graph, names, strict=True)))


def _fill(records: list[dict[str, Any]], defaults: dict[str, Any]) -> None:
    for data in records if defaults else ():
        data.update(defaults | data)


def _set_aside(records: list[dict[str, Any]], used: Iterable[str]) -> None:
    """Renames the attributes that results would overwrite. The network holds the `used` ones."""
    for name in {name for data in records for name in data if isinstance(name, str)}:
        if kept_name(name) == name:
            continue
        for data in records:
            if (value := data.pop(name, None)) is not None and name not in used:
                data[kept_name(name)] = value


def _node_names(path: Path, graph: Any, wanted: str | None, usual: Sequence[str]) -> list[str]:
    def names_by(attribute: str) -> list[str] | None:
        names = [str(name) for _, name in graph.nodes(data=attribute) if name not in (None, "")]
        return names if len(set(names)) == len(graph) else None

    ids = [str(node) for node in graph]
    if wanted == "id":
        return ids
    if wanted:
        if names := names_by(wanted):
            return names
        raise UserError(f"{path}: --names needs an attribute that differs on all nodes: {wanted!r}")
    for attribute in usual:
        if names := names_by(attribute):
            return names
    for attribute in NAME_ATTRIBUTES:
        if (names := names_by(attribute)) and names != ids:
            notify(f"the nodes go by their ids; see --names {attribute}")
        elif not names and any(attribute in data for _, data in graph.nodes(data=True)):
            notify(f"the nodes go by their ids, as their {attribute}s do not tell them all apart")
    return ids


def _number_attributes(path: Path, edges: list[dict[str, Any]], options: Options) -> dict[str, str]:
    """The attribute for each role."""
    examples = {str(name): value for data in edges for name, value in data.items()}
    spelling = {name.casefold(): name for name in examples}
    if options.numbers_are_settled:
        for name in options.named_numbers.values():
            check(
                name.casefold() in spelling, f"{path}: its edges have {[*examples]}, not {name!r}"
            )
        return {
            role: name if name in examples else spelling[name.casefold()]
            for role, name in options.named_numbers.items()
        }
    if found := numbers_by_name(examples):
        return found
    if "value" in spelling:
        notify("the edges' values are taken as weights; see --length value and --unweighted")
        return {"weight": spelling["value"]}
    notify_unused(
        name for name, value in examples.items() if name != "id" and is_number(str(value))
    )
    return {}
