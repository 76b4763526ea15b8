"""How soon the library and the command answer, and how fast a large file is read."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from timing import duration, header, main, race, row

import rcf_torch as rcf

IMPORT = "import time, torch; t = time.time(); import rcf_torch; print(time.time() - t)"


def table(_):
    header("Start-up", "Time")
    added = (float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(3))
    row("`import rcf_torch`, after torch", duration(median(added)))
    command = [Path(sys.executable).with_name("rcf"), "--help"]
    row("`rcf --help`", duration(race(partial(subprocess.check_output, command))[0]))
    random = np.random.default_rng(0)
    edges = np.c_[random.integers(200_000, size=(10**6, 2)), random.random(10**6)]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, columns, form in ("SNAP", 2, "%d\t%d"), ("weighted CSV", 3, "n%d,n%d,%.6f"):
            np.savetxt(path := Path(folder, "edges.txt"), edges[:, :columns], form)
            (time,) = race(partial(rcf.read_graph, path))
            row(f"Reading a million edges among 200,000 nodes, {name}", duration(time))


if __name__ == "__main__":
    main(__doc__, [table])
