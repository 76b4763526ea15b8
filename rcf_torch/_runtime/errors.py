"""Faults in what a user gave to a script or a command."""

import warnings
from collections.abc import Iterable


class UserError(ValueError):
    """A fault in a file, an option or a configuration, which is reported without a traceback."""


class Notice(UserWarning):
    """How an input that could be read in several ways was read."""


def notify(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=2)


def check(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def check_choice(key: str, value: str, choices: Iterable[str]) -> None:
    check(value in choices, f"{key} must be one of {', '.join(choices)}, not {value!r}")
