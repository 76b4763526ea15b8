"""The graphs that a flow layer has built, and whether their loss would have its whole gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker

from rcf_torch._runtime.torch_private import never_compiled, saved_attributes

_TRACKER = ModuleTracker()  # It is never entered: `is_bw` needs none of its hooks.


def is_recomputing() -> bool:
    """Whether gradient checkpointing is repeating a forward call, inside a backward pass."""
    return not torch.compiler.is_compiling() and _TRACKER.is_bw


class _PassGraphs:
    """The graphs of one forward pass, which has several if it calls the layer several times."""

    def __init__(self, graphs: list[Tensor]) -> None:
        self.graphs = graphs
        self.had_gradients = torch.is_grad_enabled()
        self.loss_was_taken = not graphs


class GraphLog:
    """The last pass, and the last two that gradients can flow through.

    Recording looks at nothing that was recorded before, or torch.compile would guard on it.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.last = self._differentiable = self._differentiable_before = _PassGraphs([])

    def record(self, graph: Tensor, same_pass: bool) -> None:
        if same_pass and not self.last.loss_was_taken:
            self.last.graphs.append(graph)
            self.last.had_gradients = self.last.had_gradients and torch.is_grad_enabled()
            return
        self.last = _PassGraphs([graph])
        if graph.requires_grad:
            self._differentiable_before, self._differentiable = self._differentiable, self.last

    def take_for_loss(self) -> list[Tensor]:
        """The last pass's graphs, unless a loss of them alone would lack part of its gradient."""
        if not self.last.graphs:
            raise RuntimeError("the flow layer has no graph: run a forward pass in train() first")
        if not torch.is_grad_enabled():
            return self.last.graphs
        self.last.loss_was_taken = self._differentiable.loss_was_taken = True
        if not self.last.had_gradients:
            raise RuntimeError(
                "the flow layer's last graph was built without gradients, so its loss would train "
                "nothing. Take the loss before any pass under no_grad, and checkpoint with "
                "use_reentrant=False. For the value alone, call curvature_loss() under no_grad"
            )
        before = self._differentiable_before
        if not before.loss_was_taken and _awaits_backward(before.graphs[-1]):
            raise RuntimeError(
                "the flow layer has run in several passes since the last backward pass, and this "
                "loss would cover only the last. Call curvature_loss() after each pass and add "
                "the results, and run a pass that is not trained on under no_grad"
            )
        return self.last.graphs


@never_compiled
def _awaits_backward(graph: Tensor) -> bool:
    """A backward pass frees the tensors that each node saved, and reading them then raises."""
    node: Any = graph.grad_fn
    while node is not None:
        is_custom_function = "saved_tensors" in dir(node)
        names = ["saved_tensors"] if is_custom_function else saved_attributes(node)
        try:
            saved = [getattr(node, name) for name in names]
        except RuntimeError:
            return False
        if is_custom_function or any(isinstance(value, Tensor) for value in saved):
            return True
        node = next((parent for parent, _ in node.next_functions if parent is not None), None)
    return False
