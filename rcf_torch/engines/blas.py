"""SciPy's BLAS, held to one thread and lent to the CPU kernels, which bring their own threads."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

_LARGEST_FRONT_WITHOUT = 512  # top_block in csrc/star_mesh/sweeps.h

_lock = threading.Lock()
_users = 0
_limit: Any = None


@functools.cache
def _libraries() -> Any:
    # SciPy takes longer to import than most calls take, so it waits for the first large graph.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _connect(kernels: Any) -> None:
    from scipy.linalg.cython_blas import __pyx_capi__ as routines

    kernels.use_blas(routines["sgemm"], routines["dgemm"])


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    # The limit is process-wide: the first caller sets it, and the last to leave lifts it.
    global _users, _limit
    with _lock:
        if _users == 0:
            _limit = _libraries().limit(limits=1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.restore_original_limits()


def lent_to(kernels: Any, front_size: float = math.inf) -> contextlib.AbstractContextManager[None]:
    """The context in which `kernels` may work on fronts of up to `front_size` nodes."""
    if front_size <= _LARGEST_FRONT_WITHOUT:
        return contextlib.nullcontext()
    _connect(kernels)
    return single_threaded()
