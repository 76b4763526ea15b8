"""Train an embedding network with the flow layer, and test it on images that it has not seen."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from rcf_torch._runtime import ranks
from rcf_torch._runtime.errors import check
from rcf_torch.dml import run, settings, testing
from rcf_torch.dml.config import VARIANTS, Config
from rcf_torch.training import command, runs
from rcf_torch.training.config import keys_of, load, refuse_unused


def main(arguments: Sequence[str] | None = None, prog: str | None = None) -> None:
    parser = argparse.ArgumentParser(prog, description=__doc__)
    job = parser.add_mutually_exclusive_group()
    job.add_argument(
        "--config",
        type=Path,
        help="a YAML file, or a shipped one; default: photos with a data.root, and else demo",
    )
    job.add_argument("--resume", type=Path, metavar="RUN", help="continue the run in this folder")
    job.add_argument("--evaluate", type=Path, metavar="RUN", help="only test a run or checkpoint")
    parser.add_argument("--variants", help=f"train several, such as {','.join(VARIANTS)}")
    parser.add_argument("--export", type=Path, metavar="NPZ", help="save the test embeddings")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as layer.k=10")
    options = parser.parse_intermixed_args(arguments)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    with command.plain_messages(parser):
        finished = list(_run(options))
    if ranks.position()[0] == 0:
        print(_report(finished))


def _run(options: argparse.Namespace) -> Iterator[testing.Results]:
    if options.export:
        testing.check_export(options.export)
    if options.variants:
        is_new = not (options.resume or options.evaluate)
        check(is_new and not options.export, "--variants needs --config, and no --export")
    if options.resume:
        yield run.resume(options.resume, options.overrides, options.export)
    elif options.evaluate:
        yield run.evaluate(options.evaluate, options.overrides, options.export)
    else:
        for config in _new_configs(options):
            yield run.train(config, options.export)


def _new_configs(options: argparse.Namespace) -> list[Config]:
    keys = keys_of(options.overrides)
    source = options.config or Path("photos" if "data.root" in keys else "demo")
    choices = command.overrides_by_variant(options.overrides, options.variants)
    configs = [load(Config, source, overrides) for overrides in choices]
    settings.check_new_run(configs[0])
    refuse_unused(keys, [settings.unused(config) for config in configs])
    return configs


def _report(finished: list[testing.Results]) -> str:
    rows = {
        f"{results['variant']}: {protocol}": figures
        for results in finished
        for protocol, figures in results["figures"].items()
    }
    count, lone = finished[0]["test images"], finished[0]["lone queries"]
    left_out = f"; {lone} alone in their class are left out as queries" if lone else ""
    sources = [f"{r['variant']}: step {r['step']}, {r['checkpoint']}" for r in finished]
    heading = f"Per cent, on {count} images of {finished[0]['tested on']}{left_out}"
    return "\n".join(["", heading, runs.table(rows), "", *sources])
