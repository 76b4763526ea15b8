"""Train an embedding network with the flow layer, and test it on unseen classes."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from rcf_torch import ranks
from rcf_torch.dml import run
from rcf_torch.dml.config import VARIANTS, Config
from rcf_torch.errors import UserError, check
from rcf_torch.training import runs
from rcf_torch.training.config import load


def main(arguments: Sequence[str] | None = None, prog: str | None = None) -> None:
    parser = argparse.ArgumentParser(prog, description=__doc__)
    job = parser.add_mutually_exclusive_group()
    job.add_argument(
        "--config",
        type=Path,
        default="demo",
        help="a YAML file, or a shipped one such as demo, the default",
    )
    job.add_argument("--resume", type=Path, metavar="RUN", help="continue the run in this folder")
    job.add_argument("--evaluate", type=Path, metavar="RUN", help="only test a run or checkpoint")
    parser.add_argument("--variants", help=f"train several, such as {','.join(VARIANTS)}")
    parser.add_argument("--export", type=Path, metavar="NPZ", help="save the test embeddings")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as layer.k=10")
    options = parser.parse_intermixed_args(arguments)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    try:
        finished = list(_run(options))
    except UserError as error:
        parser.exit(1, f"error: {error}\n")
    if ranks.position()[0] == 0:
        print(_report(finished))


def _run(options: argparse.Namespace) -> Iterator[run.Results]:
    if options.export:
        run.check_export(options.export)
    if options.variants:
        is_new = not (options.resume or options.evaluate)
        check(is_new and not options.export, "--variants needs --config, and no --export")
        choices = [[*options.overrides, f"variant={name}"] for name in options.variants.split(",")]
        yield from map(run.train, [load(Config, options.config, choice) for choice in choices])
    elif options.resume:
        yield run.resume(options.resume, options.overrides, options.export)
    elif options.evaluate:
        yield run.evaluate(options.evaluate, options.overrides, options.export)
    else:
        yield run.train(load(Config, options.config, options.overrides), options.export)


def _report(finished: list[run.Results]) -> str:
    rows = {
        f"{results['variant']}: {protocol}": figures
        for results in finished
        for protocol, figures in results["figures"].items()
    }
    count, lone = finished[0]["test images"], finished[0]["lone queries"]
    left_out = f"; {lone} alone in their class are left out as queries" if lone else ""
    sources = [f"{r['variant']}: step {r['step']}, {r['checkpoint']}" for r in finished]
    heading = f"Per cent, on {count} images of unseen classes{left_out}"
    return "\n".join(["", heading, runs.table(rows), "", *sources])
