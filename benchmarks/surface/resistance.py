"""Resistance, curvature, flow and loss, against the dense inverse in plain PyTorch."""

from functools import partial

import plain
import torch

import rcf_torch as rcf
from surface import kinds
from surface.case import Case, both_ways

FUNCTIONS = {
    "effective_resistance": (rcf.effective_resistance, plain.resistance),
    "resistance_curvature": (lambda *g: rcf.resistance_curvature(*g).edge, plain.curvature),
    "resistance_flow": (rcf.resistance_flow, partial(plain.flow, n_iter=1, eta=0.2)),
    "ResistanceFlow": (rcf.ResistanceFlow(), partial(plain.flow, n_iter=1, eta=0.2)),
    "curvature_loss": (rcf.curvature_loss, plain.loss),
}
FORMS = {
    "matrix": lambda matrix: matrix,
    "COO": torch.Tensor.to_sparse_coo,
    "CSR": torch.Tensor.to_sparse_csr,
}


def operations(edge_index):
    """A front with p pivots and q other nodes takes (p + q)³ - q³."""
    arranged = rcf.Plan(edge_index).arrange(edge_index, "auto")
    if arranged.engine.kind != "sparse":
        return arranged.n**3
    plan = arranged.engine.plan
    pivots, rest, _ = plan[3 : 3 + 3 * plan[0]].view(-1, 3).T.double()
    return float(((pivots + rest) ** 3 - rest**3).sum())


def from_edges(name, kind, backward, n, prepare=lambda edge_index: edge_index):
    """The rival starts from the same list, and returns its values on the edges."""
    (ours, theirs), (edge_index, weight) = FUNCTIONS[name], kinds.graph(n, kind)
    is_batch = kind == "tiny components"
    places = (edge_index[0] // kinds.TINY, *edge_index % kinds.TINY) if is_batch else (*edge_index,)

    def rival(weight):
        found = theirs((kinds.as_batch if is_batch else kinds.as_matrix)(edge_index, weight))
        return found[places] if found.dim() else found

    return Case(
        both_ways(partial(ours, prepare(edge_index)), weight, backward),
        both_ways(rival, weight, backward),
        operations(edge_index) * (4 if backward else 1),
        None
        if is_batch
        else (name.replace("_", "").lower(), backward, int(edge_index.max()) // 10),
    )


def from_matrix(name, form, backward, n):
    (ours, theirs), (edge_index, weight) = FUNCTIONS[name], kinds.graph(n)
    matrix = kinds.as_matrix(edge_index, weight)
    is_dense = form == "matrix" and (name == "effective_resistance" or n < 768)
    return Case(
        both_ways(ours, FORMS[form](matrix), backward),
        both_ways(theirs, matrix, backward),
        (n**3 if is_dense else operations(edge_index)) * (4 if backward else 1),
        (name, backward, n, "matrix"),
    )


def from_batch(name, n):
    weight = torch.rand(n // 10, 32, 32)
    weight = (weight + weight.mT) * (1 - torch.eye(32))
    return Case(*(both_ways(f, weight, True) for f in FUNCTIONS[name]), n // 10 * 4 * 32**3)


def far_pairs(n):
    (edge_index, weight), pairs = kinds.graph(n), torch.randint(n, (2, 10))
    return from_edges("effective_resistance", "4-D kNN", False, n)._replace(
        ours=partial(rcf.effective_resistance, edge_index, weight, pairs=pairs), operations=0
    )


def rows():
    for name, backward in ("effective_resistance", False), ("resistance_flow", True):
        for kind in kinds.KINDS:
            yield name + "*" * backward, kind, "dense", partial(from_edges, name, kind, backward)
    for name, backward in (
        ("effective_resistance", True),
        ("resistance_curvature", False),
        ("resistance_curvature", True),
        ("ResistanceFlow", True),
        ("curvature_loss", True),
    ):
        make = partial(from_edges, name, "4-D kNN", backward)
        yield name + "*" * backward, "4-D kNN", "dense", make
    planned = partial(from_edges, "resistance_flow", "4-D kNN", True, prepare=rcf.Plan)
    yield "resistance_flow*", "Plan", "dense", planned
    yield "effective_resistance", "pairs", "dense", far_pairs
    for form in FORMS:
        for name, backward in ("effective_resistance", False), ("resistance_flow", True):
            yield name + "*" * backward, form, "dense", partial(from_matrix, name, form, backward)
    for name in "effective_resistance", "resistance_curvature", "resistance_flow", "curvature_loss":
        yield f"{name}*", "(n/10, 32, 32)", "dense", partial(from_batch, name)
