"""The arguments of the rcf command: outside rcf_torch, so that --help need not import torch."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

_TRAINERS = {
    "train-dml": "train an image embedding with the flow layer",
    "train-gsl": "learn a graph and a classifier from a table with few labels",
}
_GRAPH_COMMANDS = {
    "curvature": "the curvature or the coherence of each edge",
    "flow": "the weights after resistance flow, or the lengths after Ricci flow",
    "communities": "each node's community, by cutting the edges that a flow made long",
}


def _add_graph_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    add("file", type=Path, help="an edge list, a matrix, GML, GraphML, GEXF or Pajek; may be .gz")
    kinds = "resistance", "ricci"
    if command == "curvature":
        add("--kind", choices=(*kinds, "coherence"), help="default: resistance")
        add("--alpha", type=float, help="Ollivier's laziness, for Ricci; default: Lin-Lu-Yau")
        add("--nodes", action="store_true", help="write a row for each node, not each edge")
    else:
        kind = "ricci, or resistance with a --rule" if command == "communities" else "resistance"
        add("--kind", choices=kinds, help=f"default: {kind}")
        rules = "stable", "paper", "coherence"
        add("--rule", choices=rules, help="for resistance; default: stable")
        add("--steps", type=int, help="default: 5; 3 for coherence; at most 100 for Ricci")
        add(
            "--eta", type=float, help="the step size, for resistance; default: 0.2; 1 for coherence"
        )
        add("--tol", type=float, help="stop at this deviation, for Ricci; default: 0.01")
    add("--leak", type=float, help="for coherence: a walk lasts about 1/LEAK steps; default: 0.03")
    methods = "exact", "sketch", "auto"
    add("--method", choices=methods, help="for coherence: a sketch fits any size; default: exact")

    add = parser.add_argument_group("input").add_argument
    add("--weight", metavar="COLUMN", help="strengths of the edges: a name, or a number from 1")
    add("--length", metavar="COLUMN", help="lengths of the edges, likewise")
    add("--unweighted", action="store_true", help="use no column but those named above")
    add("--min-length", type=float, metavar="LENGTH", help="raise shorter lengths, such as 0")
    add("--source", metavar="COLUMN", help="one end of each edge, in an edge list")
    add("--target", metavar="COLUMN", help="the other end")
    yes_or_no = argparse.BooleanOptionalAction
    add("--header", action=yes_or_no, help="whether a row names the columns")
    add("--matrix", action=yes_or_no, help="whether the rows are an adjacency matrix")
    add("--bipartite", action=yes_or_no, help="whether the two ends are different kinds of node")
    direction = partial(add, dest="directed", action="store_const")
    direction("--directed", const=True, help="'a b' and 'b a' are the directions of one edge")
    direction("--undirected", const=False, help="'a b' and 'b a' are parallel edges")
    add("--names", metavar="ATTRIBUTE", help="the node attribute that names the nodes, or id")
    add("--encoding", default="utf-8", help="default: utf-8")

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, help=".csv or .graphml; default: CSV on standard output")
    add("--plot", type=Path, metavar="IMAGE", help="also draw a picture: .png, .pdf or .svg")
    add("-q", "--quiet", action="store_true", help="show no progress")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("rcf", description="Curvature and curvature flow on graphs.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _GRAPH_COMMANDS.items():
        _add_graph_options(commands.add_parser(name, help=purpose, description=purpose), name)
    for name, purpose in _TRAINERS.items():
        commands.add_parser(name, help=purpose)
    commands.add_parser("info", help="the native backend, its vector instructions, and CUDA")
    return parser


def _load(module: str) -> ModuleType:
    """Collecting garbage among torch's objects would be a quarter of a short command's time."""
    gc.disable()
    try:
        return importlib.import_module(f"rcf_torch.{module}")
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments and arguments[0] in _TRAINERS:
            trainer = _load(f"{arguments[0].removeprefix('train-')}.cli")
            trainer.main(arguments[1:], f"rcf {arguments[0]}")
        elif (options := _parser().parse_args(arguments)).command == "info":
            print(_load("commands.info").describe())
        else:
            _load("commands.graphs").run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (ValueError, MemoryError, ImportError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
