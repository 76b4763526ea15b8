"""What a forward pass decided, kept for gradient checkpointing to repeat in the backward pass.

A checkpoint reruns some inner modules without the calls around them, which knew the mode and the
padding. The autograd node that asks for the rerun identifies the pass, since nodes are numbered in
the order of their creation.
"""

import collections
from typing import NamedTuple

import torch
from torch import Tensor

from rcf_torch._runtime import torch_private
from rcf_torch.nn.calls import CannotMix
from rcf_torch.nn.outputs import Key

_PASSES_KEPT = 256


class Layout(NamedTuple):
    batch_dim: int
    mask: Tensor | None


class Pass:
    """One outermost call of the modules that enclose a layer."""

    def __init__(self, is_training: bool) -> None:
        self.is_training = is_training
        self.has_gradients = _gradients_may_follow()
        self.reached_site = False
        self.layouts: list[dict[Key, Layout]] = []  # One for each time that the layer mixed.
        self.first_node = _next_node()


class PassHistory:
    """The latest passes that a backward pass may follow, each with the nodes that it created."""

    def __init__(self) -> None:
        self._passes: collections.deque[tuple[range, Pass]] = collections.deque(maxlen=_PASSES_KEPT)

    def add(self, finished: Pass) -> None:
        self._passes.append((range(finished.first_node, _next_node()), finished))

    def being_repeated(self) -> list[Pass]:
        """Empty if the checkpoint holds a whole pass. Passes of two threads can share numbers."""
        node, passes = torch_private.running_node_number(), list(self._passes)
        if len(passes) == _PASSES_KEPT and all(node < nodes.start for nodes, _ in passes):
            raise CannotMix(f"a checkpoint must be backpropagated within {_PASSES_KEPT} passes")
        return [each for nodes, each in passes if node in nodes and each.reached_site]


def agreed_layouts(passes: list[Pass]) -> dict[Key, Layout]:
    """A rerun cannot tell which of these passes' calls it repeats, so they must all agree."""
    first, *others = [layouts for each in passes for layouts in each.layouts]
    for layouts in others:
        if not all(_is_same_mask(layouts[key].mask, first[key].mask) for key in first):
            raise CannotMix(
                "it is inside a checkpoint, and one pass calls it with several padding masks. "
                "Insert the layer after a submodule that is not checkpointed"
            )
    return first


def _is_same_mask(one: Tensor | None, other: Tensor | None) -> bool:
    return one is other if one is None or other is None else one.equal(other.to(one.device))


def _next_node() -> int:
    return 0 if torch.compiler.is_compiling() else torch_private.next_node_number()


def _gradients_may_follow() -> bool:
    if torch.is_grad_enabled():
        return True
    if torch.compiler.is_compiling() or torch.is_inference_mode_enabled():
        return False
    # Reentrant checkpointing runs in an autograd.Function, which also turns forward mode off.
    return not torch_private.is_forward_mode_enabled()
