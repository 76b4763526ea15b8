"""A numbering of a graph's nodes that does not depend on the one that they came with."""

import numpy as np
from scipy.sparse import csr_array

_MOST_ROUNDS = 20


def canonical_numbers(graph: csr_array) -> np.ndarray:
    """A new number for each node, by colour refinement.

    Nodes that no weights within 20 hops tell apart stay in their given order.
    """
    n = graph.shape[0]
    weight_bits, ones = graph.data.view(np.uint64), np.ones(n, np.uint64)
    colour, colours = ones, 1
    for _ in range(_MOST_ROUNDS):
        # Integer sums wrap around, so unlike those of floats they ignore the order of the terms.
        seen = _hashed(weight_bits + _hashed(colour)[graph.indices])
        colour = colour + csr_array((seen, graph.indices, graph.indptr), (n, n)) @ ones
        before, colours = colours, len(np.unique(colour))
        if colours in (before, n):
            break
    return colour.argsort(kind="stable").argsort()


def _hashed(bits: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)
