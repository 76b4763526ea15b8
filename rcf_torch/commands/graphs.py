"""rcf curvature, rcf flow and rcf communities."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from rcf_torch._runtime.errors import Notice, check
from rcf_torch.commands.advice import suggesting_sketch
from rcf_torch.files import graph_output
from rcf_torch.files.graphs import read_graph
from rcf_torch.files.options import Options
from rcf_torch.files.output import atomically, print_csv, write_csv
from rcf_torch.networks.network import Network

_KIND_OF_OPTION = {"alpha": "ricci", "tol": "ricci", "eta": "resistance", "rule": "resistance"}
_STEPS_BY_CURVATURE = 5  # One step of the stable rule or the paper's would hardly show.


def run(options: Namespace) -> None:
    if options.kind is None:
        is_ricci = options.command == "communities" and options.rule is None
        options.kind = "ricci" if is_ricci else "resistance"
    _check(options)
    with suggesting_sketch(f"{_coherence_option(options)} --method sketch"):
        _run(options)


def _run(options: Namespace) -> None:
    with warnings.catch_warnings(action="always", category=Notice):
        warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
        reading = {field.name: getattr(options, field.name) for field in fields(Options)}
        given = read_graph(options.file, encoding=options.encoding, **reading)
        if not options.quiet:
            print(f"{len(given.nodes):,} nodes, {given.edge_count:,} edges", file=sys.stderr)
        result = (_measured if options.command == "curvature" else _flowed)(given, options)
        if options.command == "communities":
            result = result.with_communities(given.weight)
    try:
        _write(result, options)
    finally:  # `| head` must not cost the picture.
        if options.plot:
            _plot(given, result, options)


def _check(options: Namespace) -> None:
    """All that can be refused before the work is done."""
    for name, kind in _KIND_OF_OPTION.items():
        is_unset = getattr(options, name, None) is None
        check(is_unset or options.kind == kind, f"--{name} goes with --kind {kind}")
    for name in _given(leak=options.leak, method=options.method):
        check(_is_by_coherence(options), f"--{name} goes with {_coherence_option(options)}")
    _check_target(options.output, options.file, ".csv", ".graphml")
    _check_target(options.plot, options.file, ".png", ".pdf", ".svg")


def _check_target(path: Path | None, source: Path, *suffixes: str) -> None:
    if path is not None:
        check(path.suffix.lower() in suffixes, f"{path} must end in {' or '.join(suffixes)}")
        check(path.parent.is_dir(), f"there is no folder {path.parent}")
        is_source = path.exists() and source.exists() and path.samefile(source)
        check(not is_source, f"{path} is the input, and would be lost")


def _is_by_coherence(options: Namespace) -> bool:
    return "coherence" in (options.kind, getattr(options, "rule", None))


def _coherence_option(options: Namespace) -> str:
    return "--kind coherence" if options.command == "curvature" else "--rule coherence"


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _measured(network: Network, options: Namespace) -> Network:
    if _is_by_coherence(options):
        settings = _given(leak=options.leak, method=options.method)
        return network.with_coherence(**settings, progress=not options.quiet)
    if options.kind == "ricci":
        alpha = getattr(options, "alpha", None)
        return network.with_ricci_curvature(alpha, progress=not options.quiet)
    return network.with_resistance_curvature(progress=not options.quiet)


def _flowed(network: Network, options: Namespace) -> Network:
    if options.kind == "resistance":
        settings = {} if _is_by_coherence(options) else {"n_iter": _STEPS_BY_CURVATURE}
        settings |= _given(n_iter=options.steps, eta=options.eta, rule=options.rule)
        settings |= _given(leak=options.leak, method=options.method)
        return network.with_resistance_flow(**settings, progress=not options.quiet)
    settings = _given(max_iter=options.steps, tol=options.tol)
    return network.with_ricci_flow(**settings, progress=not options.quiet)


def _write(network: Network, options: Namespace) -> None:
    if options.output and options.output.suffix.lower() == ".graphml":
        return graph_output.write_graphml(options.output, network)
    by_node = options.command == "communities" or getattr(options, "nodes", False)
    columns = (graph_output.node_columns if by_node else graph_output.edge_columns)(network)
    if options.output:
        return write_csv(options.output, columns)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print_csv(sys.stdout, columns)


def _plot(given: Network, result: Network, options: Namespace) -> None:
    from matplotlib.figure import Figure

    from rcf_torch import plots

    draw_edges: Callable[..., Any]
    if _is_by_coherence(options):
        name, label, draw_edges = "coherence", "coherence", plots.coherence
    else:
        name, label, draw_edges = f"{options.kind}_curvature", "curvature", plots.graph
    panels = 1 if options.command != "flow" else 2 if result.history is None else 3
    figure = Figure(figsize=(6.5 * panels, 5.5), layout="constrained")
    first, *others = figure.subplots(1, panels, squeeze=False)[0]
    if options.command == "communities":
        plots.communities(result.edge_index, result.node_values["community"], axes=first)
    else:
        before = (_measured(given, options) if others else result).edge_values[name]
        draw_edges(given.edge_index, before, axes=first)
    if others:
        result = result if name in result.edge_values else _measured(result, options)
        plots.before_and_after(before, result.edge_values[name], label=label, axes=others[0])
        if result.history is not None:
            plots.convergence(result.history, axes=others[1])
    with atomically(options.plot) as partial:
        figure.savefig(partial, dpi=130)
