"""Learn a graph and a classifier from a table with few labels."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rcf_torch.commands.advice import suggesting_sketch
from rcf_torch.gsl import datasets, run, settings
from rcf_torch.gsl.config import VARIANTS, Config
from rcf_torch.training import command, runs
from rcf_torch.training.config import keys_of, load, refuse_unused


def main(arguments: Sequence[str] | None = None, prog: str | None = None) -> None:
    parser = argparse.ArgumentParser(prog, description=__doc__)
    parser.add_argument(
        "--config", type=Path, help="a YAML file, or a shipped one such as gsl/wine, the default"
    )
    parser.add_argument("--variants", help=f"train several, such as {','.join(VARIANTS)}")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as data.path=my.csv"
    )
    options = parser.parse_intermixed_args(arguments)
    without_a_factor = "variant=flow flow.rule=coherence flow.method=sketch"
    with command.plain_messages(parser), suggesting_sketch(without_a_factor):
        print(_report(_run(options)))


def _run(options: argparse.Namespace) -> list[dict[str, Any]]:
    keys = keys_of(options.overrides)
    source = options.config or ({} if {"data.path", "data.name"} & {*keys} else Path("gsl/wine"))
    choices = command.overrides_by_variant(options.overrides, options.variants)
    configs = [load(Config, source, overrides) for overrides in choices]
    refuse_unused(keys, [settings.unused(config) for config in configs])
    table = datasets.load(configs[0].data)
    refuse_unused(keys, [datasets.unused_settings(table)])
    return [run.train(config, table) for config in configs]


def _report(finished: list[dict[str, Any]]) -> str:
    (rows, features), classes = finished[0]["shape"], finished[0]["classes"]
    names = ", ".join(classes[:20]) + (", ..." if len(classes) > 20 else "")
    heading = f"Accuracy in per cent: {rows} rows, {features} features, classes {names}"
    table = runs.table({results["variant"]: results["accuracy"] for results in finished})
    sources = [f"{r['variant']}: epoch {r['epoch']}, {r['folder']}" for r in finished]
    return "\n".join(["", heading, table, "", *sources])
