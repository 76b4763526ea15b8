"""Star-mesh elimination on torch.linalg, a block of nodes at a time.

Between blocks the work is matrix products and triangular solves that never subtract. Inside a block
it is the recurrence of csrc/star_mesh/panel.h: in PyTorch for the twin, which runs on any device
and never branches on values, or in the CUDA kernel for graphs too large for one thread block.

Tensors are (planes, ..., rows, columns); see `dual`. Row v of `shares` holds 1/d_v on the
diagonal and π_v after it.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rcf_torch.engines import dual, native, precision

_BLOCK = 64
_PANEL = 4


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
        front = pad(rows, (0, -size % _PANEL, 0, size - pivots + -size % _PANEL))
        return NativeSweeps._run("eliminate", front, 0, pivots)[..., :pivots, :size]

    @staticmethod
    def up(shares: Tensor, resistance: Tensor, masses: Tensor) -> Tensor:
        pivots = shares.shape[-2]
        front = torch.cat([shares, pad(resistance, (pivots, 0))], -2)
        return NativeSweeps._run("recover", front, masses.contiguous(), pivots)

    @staticmethod
    def _run(kernel: str, front: Tensor, masses: Tensor | int, pivots: int) -> Tensor:
        front = front.contiguous()
        size, graphs = front.shape[-1], front.shape[1:-2].numel()
        name = kernel if len(front) == 1 else f"{kernel}_dual"
        native.launch(name, graphs, size, front, masses, graphs * size * size, size, pivots)
        return front


Sweeps = type[TorchSweeps] | type[NativeSweeps]
Block = tuple[Tensor, Tensor, Tensor]  # shares within the block, their sum beyond it, those beyond


def resistance(weight: Tensor, sweeps: Sweeps) -> tuple[Tensor, Tensor]:
    """All resistances, meaningless between components, and each node's component (..., n)."""
    n = weight.shape[-1]
    with precision.without_autocast(weight):
        blocks = _eliminate(pad(weight, (0, -n % _PANEL, 0, -n % _PANEL)), sweeps)
        return _recover(blocks, sweeps)[..., :n, :n], _components(blocks)[..., :n]


def components(weight: Tensor, sweeps: Sweeps) -> Tensor:
    """For each node, the last node of its component: (..., n)."""
    n = weight.shape[-1]
    with precision.without_autocast(weight):
        blocks = _eliminate(pad(weight, (0, -n % _PANEL, 0, -n % _PANEL)), sweeps)
    return _components(blocks)[..., :n]


def _eliminate(weight: Tensor, sweeps: Sweeps) -> list[Block]:
    blocks = []
    while weight.shape[-1]:
        size = min(_BLOCK, weight.shape[-1])
        inner, outer = weight[..., :size, :size], weight[..., :size, size:]
        # Within the block, all later nodes act as one.
        shares = sweeps.down(torch.cat([inner, outer.sum(-1, keepdim=True)], -1))
        inner, mass = shares[..., :size], shares[..., size:]
        outer = dual.propagate(inner.triu(1).mT, outer, upper=False)
        beyond = dual.times(inner.diagonal(0, -2, -1)[..., None], outer)
        blocks.append((inner, mass, beyond))
        weight = weight[..., size:, size:] + dual.matmul(outer.mT, beyond)
    return blocks


def _recover(blocks: list[Block], sweeps: Sweeps) -> Tensor:
    last = blocks[-1][0]
    ones = dual.ones_like(blocks[0][0][..., :1, :])
    resistance = sweeps.up(last, last[..., :0, :0], ones[..., : last.shape[-1]])
    # A node of a block sees the later nodes only as one weighted sum of them, so a stand-in for
    # each sum is enough to settle the block. A last stand-in, at resistance 0 from the others,
    # collects the part of each row that is the same for all later nodes.
    to_stand_ins = pad(torch.diag_embed(ones[..., 0, :]), (0, _PANEL))
    for inner, mass, beyond in reversed(blocks[:-1]):
        mean = dual.matmul(beyond, resistance)
        between = pad(dual.matmul(mean, beyond.mT), (0, _PANEL, 0, _PANEL))
        masses = torch.cat([ones, mass.mT, ones[..., :_PANEL]], -1)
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
