"""Graphs and oracles for the tests."""

import itertools

import mpmath
import torch
from hypothesis import strategies as st


def edges(pairs):
    return torch.tensor(list(pairs), dtype=torch.int64).reshape(-1, 2).T


def complete(n, first=0):
    return edges(itertools.combinations(range(first, first + n), 2))


def path(n):
    return torch.stack([torch.arange(n - 1), torch.arange(1, n)])


def cycle(n):
    return torch.stack([torch.arange(n), torch.arange(1, n + 1) % n])


def star(leaves):
    return torch.stack([torch.zeros(leaves, dtype=torch.int64), torch.arange(1, leaves + 1)])


def tree(n):
    children = torch.arange(1, n)
    return torch.stack([(torch.rand(n - 1) * children).long(), children])


def grid(side):
    nodes = torch.arange(side * side).view(side, side)
    across, down = (torch.stack([n[:-1], n[1:]]).flatten(1) for n in (nodes.T, nodes))
    return torch.cat([across, down], 1)


def hypercube(dimension):
    nodes = range(2**dimension)
    return edges((i, i | 1 << b) for i in nodes for b in range(dimension) if not i >> b & 1)


def petersen():
    rings = [((i, (i + 1) % 5), (i, i + 5), (i + 5, (i + 2) % 5 + 5)) for i in range(5)]
    return edges(itertools.chain(*rings))


def matrix(edge_index, weight=None, n=None):
    n = int(edge_index.max()) + 1 if n is None else n
    weight = torch.ones(edge_index.shape[1]) if weight is None else weight
    upper = weight.new_zeros(n, n).index_put(tuple(edge_index), weight)
    return upper + upper.T


def random_graph(n, degree=4, decades=1.0, connected=True, dtype=torch.float64):
    """Each edge once, on shuffled nodes, with weights log-uniform over `decades` around 1."""
    pairs = torch.randint(n, (2, int(n * degree / 2)))
    if connected:
        pairs = torch.cat([pairs, torch.randperm(n)[tree(n)]], 1)
    pairs = pairs[:, pairs[0] != pairs[1]].sort(0).values
    pairs = pairs.unique(dim=1) if pairs.numel() else pairs
    exponent = (torch.rand(pairs.shape[1], dtype=torch.float64) - 0.5) * decades
    return pairs, (10**exponent).to(dtype)


def random_matrix(n, **options):
    return matrix(*random_graph(n, **options), n)


@st.composite
def any_graphs(draw, most_nodes=30, decades=(0, 1, 6)):
    """(edge_index, weight, n): often disconnected, sometimes with all weights tied."""
    torch.manual_seed(draw(st.integers(0, 2**20)))
    n = draw(st.integers(1, most_nodes))
    degree, spread = draw(st.sampled_from([0, 1, 3, 10])), draw(st.sampled_from(decades))
    return *random_graph(n, degree, spread, connected=draw(st.booleans())), n


def exact_resistance(weight):
    """All resistances of a connected graph from its grounded Laplacian, in 400-bit integers."""
    bits, n = 400, len(weight)
    rows = [[int(mpmath.ldexp(w, bits)) for w in row] for row in weight.tolist()]
    table = [[sum(rows[i]) if i == j else -rows[i][j] for j in range(n - 1)] for i in range(n - 1)]
    for v, pivot_row in enumerate(table):  # Gauss-Jordan inversion in place
        pivot, pivot_row[v] = pivot_row[v], 1 << bits
        pivot_row[:] = [(x << bits) // pivot for x in pivot_row]
        for row in table:
            if row is not pivot_row and (factor := row[v]):
                row[v] = 0
                row[:] = [x - (factor * y >> bits) for x, y in zip(row, pivot_row, strict=True)]
    z = [[*row, 0] for row in table] + [[0] * n]
    pairs = [[(z[i][i] + z[j][j] - 2 * z[i][j]) / 2**bits for j in range(n)] for i in range(n)]
    return torch.tensor(pairs, dtype=torch.float64)


def textbook_curvature(weight):
    """(R, p, κ) of a connected, well-conditioned graph, by the pseudo-inverse."""
    z = torch.linalg.inv(torch.diag(weight.sum(1)) - weight + 1)
    resistance = z.diag()[:, None] + z.diag() - z - z.T
    node = 1 - (weight * resistance).sum(1) / 2
    edge = torch.where(weight > 0, 2 * (node[:, None] + node) / resistance, 0)
    return resistance, node, edge


def relative_error(actual, expected):
    """The largest error, relative to the largest expected entry."""
    return float((actual.detach() - expected.detach()).abs().max() / expected.detach().abs().max())


AWKWARD_BATCHES = {
    "duplicates": lambda: torch.cat([torch.randn(1, 8).expand(12, 8), torch.randn(9, 8)]),
    "all equal": lambda: torch.full((20, 8), 0.3),
    "all zero": lambda: torch.zeros(20, 8),
    "outlier": lambda: torch.cat([torch.randn(20, 8), 1000 * torch.randn(1, 8)]),
    "offset": lambda: torch.randn(20, 8) + 1e4,
    "no rows": lambda: torch.randn(0, 8),
    "one row": lambda: torch.randn(1, 8),
    "fewer than k": lambda: torch.randn(3, 8),
}
