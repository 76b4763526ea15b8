"""SciPy's BLAS, held to one thread and lent to the CPU kernels, which bring their own threads."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

_LARGEST_FRONT_WITHOUT = 512  # kLargestWithoutBlas in csrc/star_mesh/matrix.h

ThreadCounts = list[tuple[Any, int]]  # libraries, each with its number of threads


@functools.cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """The libraries whose limit holds for the process, and those whose limit holds for a thread.

    OpenMP builds are in neither list. Their limit is OpenMP's own, so it would hold torch and the
    kernels to one thread too, and inside the kernels' threads they start no more by themselves.
    """
    # SciPy takes longer to import than most calls take, so it waits for the first large graph.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController().select(user_api="blas").lib_controllers
    limited = [library for library in loaded if not _follows_openmp(library.info())]
    per_thread = [library for library in limited if library.internal_api == "mkl"]
    return [library for library in limited if library not in per_thread], per_thread


def _follows_openmp(library: dict[str, Any]) -> bool:
    if library["internal_api"] == "flexiblas":
        return "openmp" in library["current_backend"].lower()
    return library["internal_api"] == "openblas" and library["threading_layer"] == "openmp"


def _limit(libraries: list[Any]) -> ThreadCounts:
    """Hold the libraries to one thread. Returns the earlier counts of those that changed."""
    changed = []
    for library in libraries:
        if (count := library.num_threads) != 1:
            library.set_num_threads(1)
            if library.num_threads == 1:  # It is ignored while another thread has set a limit.
                changed.append((library, count))
    return changed


def _restore(counts: ThreadCounts) -> None:
    for library, count in counts:
        library.set_num_threads(count)


class _SharedLimit:
    """The process-wide limit: the first caller sets it, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.earlier: ThreadCounts = []

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                self.earlier = _limit(_libraries()[0])
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        from threadpoolctl import OpenBLASController

        with self.lock:
            self.callers -= 1
            if self.callers == 0 and self.earlier:
                # threadpoolctl obeys only the thread that set the limit, which may be another one.
                OpenBLASController.clear_controlling_thread(force=True)
                _restore(self.earlier)
                OpenBLASController.clear_controlling_thread()


_shared_limit = _SharedLimit()


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    with _shared_limit:
        earlier = _limit(_libraries()[1])
        try:
            yield
        finally:
            _restore(earlier)


@functools.cache
def _connect(kernels: Any) -> None:
    from scipy.linalg.cython_blas import __pyx_capi__ as routines

    kernels.use_blas(routines["sgemm"], routines["dgemm"])


def lent_to(kernels: Any, front_size: float = math.inf) -> contextlib.AbstractContextManager[None]:
    """The context in which `kernels` may work on fronts of up to `front_size` nodes."""
    if front_size <= _LARGEST_FRONT_WITHOUT:
        return contextlib.nullcontext()
    _connect(kernels)
    return single_threaded()
