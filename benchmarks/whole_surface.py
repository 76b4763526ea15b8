"""Every public function, module, transform, estimator and command at three sizes, with a rival.

A star marks rows that include the backward pass. RCF_ROWS may hold a pattern for the rows to run.
"""

import contextlib
import ctypes
import os
import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from surface import interfaces, points, resistance, ricci
from timing import duration, header, main, once, peak_memory, race, row

SIZES = 50, 500, 5000
SLOW = 0.3  # seconds, past which one call is the measurement
slow_rivals = {}


@cache
def gemm_rate():
    """Float32 operations a second, in NumPy's BLAS on all cores."""
    square = np.ones((2000, 2000), np.float32)
    return 2 * 2000**3 / race(lambda: square @ square)[0]


def times(case):
    theirs = slow_rivals.get(case.shared) or once(case.theirs)
    if theirs < SLOW:
        return race(case.ours, case.theirs, seconds=0.12)
    if case.shared:
        slow_rivals[case.shared] = theirs
    ours = once(case.ours)
    return ours if ours > SLOW else race(case.ours, seconds=0.12)[0], theirs


def memory(case):
    """The rise of the resident set in one more call. Linux only."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory()
    case.ours()
    return peak_memory() - before


def table(rows):
    sizes = (f"n = {n:,}" for n in SIZES)
    header("Call", "Input", "Rival", *sizes, "MB", f"Of {gemm_rate() / 1e9:.0f} GFLOP/s")
    for name, form, rival, make in rows:
        if not re.search(os.environ.get("RCF_ROWS", ""), f"{name} {form}"):
            continue
        cells = []
        for case in map(make, SIZES):
            ours, theirs = times(case)
            cells.append(f"{duration(ours)}, {theirs / ours:.{int(theirs < 10 * ours)}f}x")
        megabytes = "" if name.startswith("rcf ") else f"{memory(case) / 1e6:.0f}"
        share = f"{case.operations / ours / gemm_rate():.0%}" if case.operations else ""
        row(name.replace("*", "\\*"), form, rival, *cells, megabytes, share)


def graphs(_):
    table(resistance.rows())


def transport(_):
    table(ricci.rows())


def learning(_):
    table(points.rows())


def connections(_):
    table(interfaces.rows())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(__doc__, [graphs, transport, learning, connections])
