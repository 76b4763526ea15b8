"""What the command lines of both training scripts do alike."""

import argparse
import contextlib
import io
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from rcf_torch._runtime.errors import Notice, UserError, check
from rcf_torch.training.config import keys_of


def overrides_by_variant(overrides: list[str], variants: str | None) -> list[list[str]]:
    """The overrides of each run that ``--variants`` asks for, or of the only one."""
    if variants is None:
        return [overrides]
    check("variant" not in keys_of(overrides), "give either --variants or variant=, not both")
    return [[*overrides, f"variant={name}"] for name in variants.strip(",").split(",")]


@contextlib.contextmanager
def plain_messages(parser: argparse.ArgumentParser) -> Iterator[None]:
    """Print notices, and faults that a user can mend, as a line each with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a class's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        show_warning = warnings.showwarning

        def show(message: Any, category: type[Warning], *details: Any, **more: Any) -> None:
            if issubclass(category, Notice):
                print(f"note: {message}", file=sys.stderr)
            else:
                show_warning(message, category, *details, **more)

        warnings.showwarning = show
        try:
            yield
        except (UserError, OSError, MemoryError, torch.OutOfMemoryError) as error:
            parser.exit(1, f"error: {str(error) or 'out of memory'}\n")
