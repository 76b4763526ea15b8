"""Star-mesh elimination on torch.linalg, a block of nodes at a time.

Between blocks the work is matrix products and triangular solves that never subtract. Inside a block
it is the recurrence of csrc/star_mesh: in PyTorch for the twin, which runs on any device
and never branches on values, or in the CUDA kernel for graphs too large for one thread block.

Tensors are (planes, ..., rows, columns); see `dual`. Row v of `shares` holds 1/d_v on the
diagonal and π_v after it.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rcf_torch._runtime import native, precision
from rcf_torch.engines.dense import dual
from rcf_torch.engines.dense.base import PANEL

_BLOCK = 64


class TorchSweeps:
    """The two sweeps over the leading nodes of a small graph."""

    @staticmethod
    def down(rows: Tensor) -> Tensor:
        """From those nodes' rows of weights to their shares."""
        one, shares = dual.ones_like(rows[..., :1, :1]), []
        for v in range(rows.shape[-2]):
            weights = rows[..., :1, 1:]
            share = dual.divide(torch.cat([one, weights], -1), weights.sum(-1, keepdim=True))
            shares.append(pad(share, (v, 0)))
            rows = rows[..., 1:, 1:] + dual.times(share[..., 1 : rows.shape[-2]].mT, weights)
        return torch.cat(shares, -2)

    @staticmethod
    def up(shares: Tensor, resistance: Tensor, masses: Tensor) -> Tensor:
        """From their shares and the resistances among the other nodes to all resistances.

        A node may stand for a weighted sum of nodes; the row `masses` holds each one's total.
        """
        zero = torch.zeros_like(shares[..., :1, :1])
        for v in reversed(range(shares.shape[-2])):
            inverse_degree, share = shares[..., v, None, v, None], shares[..., v, None, v + 1 :]
            mean = dual.matmul(share, resistance)
            offset = inverse_degree - dual.matmul(mean, share.mT) / 2
            row = mean + dual.times(offset, masses[..., v + 1 :])
            resistance = _bordered(zero, row, resistance)
        return resistance


class NativeSweeps:
    """The same in the kernel, for whole panels."""

    @staticmethod
    def down(rows: Tensor) -> Tensor:
        pivots, size = rows.shape[-2:]
        front = pad(rows, (0, -size % PANEL, 0, size - pivots + -size % PANEL))
        return NativeSweeps._run("sweep_down", front, pivots)[..., :pivots, :size]

    @staticmethod
    def up(shares: Tensor, resistance: Tensor, masses: Tensor) -> Tensor:
        pivots = shares.shape[-2]
        front = torch.cat([shares, pad(resistance, (pivots, 0))], -2)
        return NativeSweeps._run("sweep_up", front, pivots, masses.contiguous())

    @staticmethod
    def _run(kernel: str, front: Tensor, pivots: int, *masses: Tensor) -> Tensor:
        front = front.contiguous()
        size, graphs = front.shape[-1], front.shape[1:-2].numel()
        name = kernel if len(front) == 1 else f"{kernel}_dual"
        native.launch(name, graphs, size, front, *masses, graphs * size * size, size, pivots)
        return front


Sweeps = type[TorchSweeps] | type[NativeSweeps]
Block = tuple[Tensor, Tensor, Tensor]  # shares within the block, their sum beyond it, those beyond


def resistance(weight: Tensor, sweeps: Sweeps) -> tuple[Tensor, Tensor]:
    """All resistances, meaningless between components, and each node's component (..., n)."""
    n = weight.shape[-1]
    with precision.without_autocast(weight):
        blocks = _eliminate(pad(weight, (0, -n % PANEL, 0, -n % PANEL)), sweeps)
        return _recover(blocks, sweeps)[..., :n, :n], _components(blocks)[..., :n]


def components(weight: Tensor, sweeps: Sweeps) -> Tensor:
    """For each node, the last node of its component: (..., n)."""
    n = weight.shape[-1]
    with precision.without_autocast(weight):
        blocks = _eliminate(pad(weight, (0, -n % PANEL, 0, -n % PANEL)), sweeps)
    return _components(blocks)[..., :n]


def factorise(weight: Tensor, ground: Tensor, sweeps: Sweeps) -> tuple[Tensor, Tensor]:
    """The shares as an upper triangle, padded to whole panels, and the components. No planes."""
    n = weight.shape[-1]
    extra = -n % PANEL
    grounded = torch.cat([pad(weight, (0, extra)), ground[..., None]], -1)
    with precision.without_autocast(weight):
        blocks = _eliminate(pad(grounded, (0, 0, 0, extra))[None], sweeps)
    blocks = [(inner, mass, beyond[..., :-1]) for inner, mass, beyond in blocks]
    rows = [
        pad(torch.cat([inner.triu(), beyond], -1), (index * _BLOCK, 0))
        for index, (inner, _, beyond) in enumerate(blocks)
    ]
    return torch.cat(rows, -2)[0], _components(blocks)[..., :n].contiguous()


def substitute(shares: Tensor, sources: Tensor) -> Tensor:
    """The recurrences of csrc/star_mesh/substitution.h. No planes."""
    onward, inverse_pivots = shares.triu(1)[None], shares.diagonal(0, -2, -1)[..., None]
    passed_on = dual.propagate(onward.mT, sources[None], upper=False)
    return dual.propagate(onward, inverse_pivots * passed_on, upper=True)[0]


def _eliminate(weight: Tensor, sweeps: Sweeps) -> list[Block]:
    """The weights may have one more column than rows, for the ground."""
    blocks = []
    while rows := weight.shape[-2]:
        size = min(_BLOCK, rows)
        inner, outer = weight[..., :size, :size], weight[..., :size, size:]
        # Within the block, all later nodes act as one.
        shares = sweeps.down(torch.cat([inner, outer.sum(-1, keepdim=True)], -1))
        inner, mass = shares[..., :size], shares[..., size:]
        outer = dual.propagate(inner.triu(1).mT, outer, upper=False)
        beyond = dual.times(inner.diagonal(0, -2, -1)[..., None], outer)
        blocks.append((inner, mass, beyond))
        weight = weight[..., size:, size:] + dual.matmul(outer[..., : rows - size].mT, beyond)
    return blocks


def _recover(blocks: list[Block], sweeps: Sweeps) -> Tensor:
    last = blocks[-1][0]
    ones = dual.ones_like(blocks[0][0][..., :1, :])
    resistance = sweeps.up(last, last[..., :0, :0], ones[..., : last.shape[-1]])
    # A node of a block sees the later nodes only as one weighted sum of them, so a stand-in for
    # each sum is enough to settle the block. A last stand-in, at resistance 0 from the others,
    # collects the part of each row that is the same for all later nodes.
    to_stand_ins = pad(torch.diag_embed(ones[..., 0, :]), (0, PANEL))
    for inner, mass, beyond in reversed(blocks[:-1]):
        mean = dual.matmul(beyond, resistance)
        between = pad(dual.matmul(mean, beyond.mT), (0, PANEL, 0, PANEL))
        masses = torch.cat([ones, mass.mT, ones[..., :PANEL]], -1)
        rows = sweeps.up(torch.cat([inner, to_stand_ins], -1), between, masses)[..., :_BLOCK, :]
        outward = dual.propagate(inner.triu(1), mean, upper=True) + rows[..., -1:]
        resistance = _bordered(rows[..., :_BLOCK], outward, resistance)
    return resistance


def _bordered(corner: Tensor, rows: Tensor, rest: Tensor) -> Tensor:
    return torch.cat([torch.cat([corner, rows], -1), torch.cat([rows.mT, rest], -1)], -2)


def _components(blocks: list[Block]) -> Tensor:
    parents = []
    for index, (inner, _, beyond) in enumerate(blocks):
        largest, parent = torch.cat([inner[0].triu(1), beyond[0]], -1).detach().max(-1)
        own = torch.arange(inner.shape[-1], device=inner.device)
        parents.append(torch.where(largest > 0, parent, own) + index * _BLOCK)
    root = torch.cat(parents, -1)
    for _ in range(int(root.shape[-1]).bit_length()):
        root = root.gather(-1, root)
    return root
