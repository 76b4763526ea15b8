"""CHOLMOD's side of solves.py, for an interpreter that has scikit-sparse and needs no torch.

Arguments: a SciPy matrix file and a number of right-hand sides. Prints the seconds of each way to
analyse, factor and solve.
"""

import json
import sys
import time

import numpy as np
import scipy.sparse
from sksparse.cholmod import cholesky

matrix = scipy.sparse.csc_matrix(scipy.sparse.load_npz(sys.argv[1]))
rhs = np.asfortranarray(
    np.random.default_rng(0).standard_normal((matrix.shape[0], int(sys.argv[2])))
)
seconds = {}
for ordering in "default", "amd":
    start = time.perf_counter()
    cholesky(matrix, ordering_method=ordering)(rhs)
    seconds[ordering] = time.perf_counter() - start
print(json.dumps(seconds))
