"""Learn a graph and a classifier from a table with few labels."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rcf_torch.errors import UserError
from rcf_torch.gsl import run
from rcf_torch.gsl.config import VARIANTS, Config
from rcf_torch.training import runs
from rcf_torch.training.config import load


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
    names_data = any(text.startswith(("data.path=", "data.name=")) for text in options.overrides)
    source = options.config or ({} if names_data else Path("gsl/wine"))
    choices = [[f"variant={name}"] for name in (options.variants or "").split(",") if name] or [[]]
    try:
        configs = [load(Config, source, [*options.overrides, *choice]) for choice in choices]
        print(_report([run.train(config) for config in configs]))
    except (UserError, MemoryError) as error:
        parser.exit(1, f"error: {error}\n")


def _report(finished: list[dict[str, Any]]) -> str:
    (rows, features), classes = finished[0]["shape"], finished[0]["classes"]
    names = ", ".join(classes[:20]) + (", ..." if len(classes) > 20 else "")
    heading = f"Accuracy in per cent: {rows} rows, {features} features, classes {names}"
    table = runs.table({results["variant"]: results["accuracy"] for results in finished})
    sources = [f"{r['variant']}: epoch {r['epoch']}, {r['folder']}" for r in finished]
    return "\n".join(["", heading, table, "", *sources])
