"""The library's advice, in the words of a command line."""

import contextlib
from collections.abc import Iterator

from rcf_torch._runtime.errors import UserError
from rcf_torch.engines.dense.base import WITHOUT_A_FACTOR


@contextlib.contextmanager
def suggesting_sketch(options: str) -> Iterator[None]:
    """Where a factor is refused as too large, name these options in place of Python's keywords."""
    try:
        yield
    except (MemoryError, ValueError) as error:
        if WITHOUT_A_FACTOR not in str(error):
            raise
        advice = f"Coherence and its flow need no factor with {options}"
        raise UserError(str(error).replace(WITHOUT_A_FACTOR, advice)) from error
