"""A progress bar that the engines can move without being handed it."""

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass
class _Display:
    bar: Any
    finished: int = 0


_current: contextvars.ContextVar[_Display | None] = contextvars.ContextVar("progress", default=None)


def shown(wanted: bool, label: str, calls: int = 1) -> contextlib.AbstractContextManager[None]:
    """Show one bar on standard error for the next `calls` calls of an engine."""
    return _showing(label, max(calls, 1)) if wanted else contextlib.nullcontext()


@contextlib.contextmanager
def _showing(label: str, calls: int) -> Iterator[None]:
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(desc=label, total=calls, bar_format=layout, miniters=0) as bar:
        token = _current.set(_Display(bar))
        try:
            yield
            bar.n = calls
        finally:
            _current.reset(token)


def report(share: float) -> None:
    """This share of the current call is done."""
    if display := _current.get():
        display.bar.update(min(display.finished + share, display.bar.total) - display.bar.n)


def finish_call() -> None:
    if display := _current.get():
        display.finished += 1
        report(0)
