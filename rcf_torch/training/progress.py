"""Showing progress: bars on a terminal, and a few lines in a log."""

import math
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_MOST_LINES = 5


def track(items: Iterable[Item], task: str, total: int, enabled: bool) -> Iterable[Item]:
    """A bar for a short task, which leaves nothing in a log."""
    return tqdm(items, task, total, leave=False, disable=not (enabled and sys.stderr.isatty()))


class TrainingProgress:
    """The steps of a run, with their loss."""

    def __init__(self, task: str, total: int, enabled: bool, done: int = 0) -> None:
        self._task, self._total = task, total
        shows_bar = enabled and sys.stderr.isatty()
        self._bar = tqdm(desc=task, total=total, initial=done, disable=not shows_bar)
        self._prints_lines = enabled and not shows_bar

    def advance(self, step: int, loss: float) -> None:
        """Report that `step`, counted from 1, is done."""
        self._bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        self._bar.update()
        is_due = step % math.ceil(self._total / _MOST_LINES) == 0 or step == self._total
        if self._prints_lines and is_due:
            print(f"{self._task}: {step} of {self._total}, loss {loss:.4g}", file=sys.stderr)
        if step == self._total:
            self._bar.close()
