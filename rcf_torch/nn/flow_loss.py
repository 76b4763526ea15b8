"""A loss without labels, which teaches a network to follow the coherence flow."""

from typing import Any

import torch
from torch import Tensor

from rcf_torch import flow_rules
from rcf_torch._runtime import precision, ranks
from rcf_torch._runtime.torch_private import ReplicatedModule, never_compiled
from rcf_torch.diffusion import check_alpha, unit
from rcf_torch.edge_coherence import LEAK
from rcf_torch.engines import choice
from rcf_torch.flow import FlowSettings
from rcf_torch.graph import checks
from rcf_torch.nn.row_memory import RowMemory
from rcf_torch.nn.teacher import Teacher


class FlowLoss(ReplicatedModule):
    """Pull together the embeddings that the flowed graph of earlier batches holds together.

    ``-Σ_j t_ij log softmax_j(cos(x_i, x_j) / temperature)``, averaged over the rows i. The targets
    t come from a teacher: the k-NN graph of the latest rows, after the coherence flow. Each row of
    the batch links to its nearest rows there, and t_ij says how much the walks from i and from j
    overlap. A row's targets are scaled down to sum 1.

    Args:
        k: Neighbours of each remembered row.
        n_iter: Flow steps; 0 is the static graph. With ``eta`` and ``leak``, see `resistance_flow`.
        alpha: A walk lasts about ``1 / (1 - alpha)`` steps.
        temperature: Of the softmax.
        memory_size: How many rows are remembered. A smaller data set fills it with copies.
        refresh_every: The calls after which the teacher is built anew from the memory.
        across_ranks: In training under ``torch.distributed``, take the rows of all ranks, which
            must have equally many, as one batch, and pass the gradients back to them.

    Takes embeddings ``(n, d)`` and returns a scalar in at least float32. It is called like a
    pytorch-metric-learning loss, and ignores the labels and mined tuples. With ``ref_emb``, the
    softmax runs over those rows, which are not remembered. A batch of one or two rows gives 0.

    Differentiable in the embeddings, with the targets held fixed. The memory is in the
    ``state_dict``, and does not change in ``eval()`` or under ``no_grad``. A new teacher takes time
    in ``memory_size³``. No call reads a tensor's values, so none waits on the GPU. Non-finite rows
    give a non-finite loss, and are not remembered. A change of width raises ``ValueError``.

    >>> FlowLoss()(torch.randn(64, 16, requires_grad=True)).backward()
    """

    def __init__(
        self,
        k: int = 7,
        n_iter: int = 3,
        *,
        eta: float = 1.0,
        leak: float = LEAK,
        alpha: float = 0.97,
        temperature: float = 0.15,
        memory_size: int = 2048,
        refresh_every: int = 32,
        across_ranks: bool = False,
    ) -> None:
        super().__init__()
        checks.count("k", k, least=1)
        checks.count("memory_size", memory_size, least=k + 1)
        checks.count("refresh_every", refresh_every, least=1)
        checks.finite("temperature", temperature, least=1e-6)
        check_alpha(alpha)
        flow = FlowSettings.checked("coherence", n_iter, eta, leak=leak)
        self.k, self.n_iter, self.eta, self.leak = int(k), flow.n_iter, flow.eta, flow.leak
        self.alpha, self.temperature = float(alpha), float(temperature)
        self.memory_size, self.refresh_every = int(memory_size), int(refresh_every)
        self.across_ranks = across_ranks
        # Not buffers: their shapes change, and DistributedDataParallel would broadcast them.
        self.memory = RowMemory.empty()
        self.register_state_dict_post_hook(_save_memory)
        self.register_load_state_dict_pre_hook(_load_memory)

    def forward(
        self,
        embeddings: Tensor,
        labels: Tensor | None = None,
        indices_tuple: tuple[Tensor, ...] | None = None,
        ref_emb: Tensor | None = None,
        ref_labels: Tensor | None = None,
    ) -> Tensor:
        rows, others = self._unit_rows("embeddings", embeddings, self.memory.width), None
        if ref_emb is not None and ref_emb is not embeddings:
            others = self._unit_rows("ref_emb", ref_emb, rows.shape[1]).to(rows)
        if not len(rows):
            return rows.sum()
        with precision.without_autocast(rows):
            target = self._target(rows, others)
            logits = rows @ (rows if others is None else others).mT / self.temperature
        if others is None:
            is_self = torch.eye(len(rows), dtype=torch.bool, device=rows.device)
            # Not -inf, which would make 0 · log 0 a NaN.
            logits = logits.masked_fill(is_self, torch.finfo(logits.dtype).min / 2)
            target = target.masked_fill(is_self, 0)
        # Where the teacher gives a row no partner, what is left is noise, and is not scaled up.
        target = target / target.sum(1, keepdim=True).clamp(min=1)
        loss = -(target * logits.log_softmax(1)).sum(1).mean()
        return loss + (rows.detach() * 0).sum()  # A lone row may be non-finite too.

    def forget(self) -> None:
        """Empty the memory, as before training another network or on other data."""
        self.memory = RowMemory.empty()

    def refine(self, weight: Tensor) -> Tensor:
        """The teacher's weights ``(m, m)`` after the flow. A subclass may weigh edges otherwise."""
        flow = FlowSettings("coherence", self.n_iter, self.eta, leak=self.leak)
        engine = choice.for_matrices(weight, len(weight), "auto")
        return flow_rules.flow(engine, weight, flow.for_engines(weight.dtype))

    def _unit_rows(self, name: str, x: Tensor, width: int | None) -> Tensor:
        checks.points(name, x)
        if x.shape[1] == 0:
            raise ValueError(f"{name} needs at least one column")
        if width not in (None, x.shape[1]):
            raise ValueError(
                f"{name} must have {width} columns, as the rows before, not {x.shape[1]}. Give "
                "each kind of embedding a FlowLoss of its own, or call forget() to start anew"
            )
        rows = unit(precision.at_least_float32(x))
        return ranks.gather(rows) if self.across_ranks and self.training else rows

    @never_compiled
    def _target(self, rows: Tensor, others: Tensor | None) -> Tensor:
        rows, others = _finite(rows), None if others is None else _finite(others)
        return self._memory_for(rows).overlaps(rows, others)

    def _memory_for(self, rows: Tensor) -> RowMemory:
        """In training, the memory first takes these rows."""
        memory, is_learning = self.memory.to(rows), self.training and torch.is_grad_enabled()
        if is_learning or not len(memory.rows):
            memory = memory.with_rows(rows, self.memory_size)
            if memory.is_due(self.memory_size, self.refresh_every):
                teacher = Teacher.of(memory.rows, self.k, self.alpha, self.refine)
                memory = memory._replace(teacher=teacher, age=0)
        if is_learning:
            self.memory = memory
        return memory

    def _detach_replica(self) -> None:
        raise RuntimeError(
            "DataParallel discards what its replicas remember. Call FlowLoss on the gathered "
            "output, or use DistributedDataParallel"
        )

    def extra_repr(self) -> str:
        return (
            f"k={self.k}, n_iter={self.n_iter}, alpha={self.alpha}, "
            f"temperature={self.temperature}, memory_size={self.memory_size}"
        )


def _finite(rows: Tensor) -> Tensor:
    """For the teacher, with zeros in place of the rows that are not finite."""
    return rows.detach().where(rows.isfinite().all(1, keepdim=True), 0)


def _save_memory(loss: FlowLoss, state: dict[str, Any], prefix: str, _: object) -> None:
    state.update({prefix + name: part for name, part in loss.memory.as_tensors().items()})


def _load_memory(
    loss: FlowLoss,
    state: dict[str, Any],
    prefix: str,
    _metadata: object,
    _strict: bool,
    missing_keys: list[str],
    *_: object,
) -> None:
    names = list(loss.memory.as_tensors())
    found = {name: state.pop(prefix + name) for name in names if prefix + name in state}
    missing_keys += [prefix + name for name in names if name not in found]
    if len(found) == len(names):
        loss.memory = RowMemory.from_tensors(found)
