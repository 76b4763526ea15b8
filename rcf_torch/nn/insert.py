"""Putting a flow layer into an existing model."""

import difflib
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rcf_torch.nn.layer import GeometricFlowLayer

Model = TypeVar("Model", bound=nn.Module)


class _MixOutput:
    """A forward hook. A child module would renumber a Sequential, or be run by it a second time."""

    def __init__(self, model: nn.Module, name: str, layer: GeometricFlowLayer) -> None:
        self.model, self.name, self.layer = model, name, layer

    def __call__(self, module: nn.Module, args: Any, output: Any) -> Any:
        # A part in eval() is either frozen inside a training step, or being used for inference.
        self.layer.training = self.model.training and (module.training or torch.is_grad_enabled())
        if isinstance(output, Tensor):
            return self.layer(output)
        if type(output) in (tuple, list) and isinstance(output[0], Tensor):
            return type(output)([self.layer(output[0]), *output[1:]])
        raise TypeError(
            f"{self.name!r} returns a {type(output).__name__}, but the flow layer needs a tensor, "
            "or a tuple that starts with one"
        )


def insert_flow_layer(model: Model, after: str, **options: Any) -> Model:
    """Apply a `GeometricFlowLayer` to the output of one submodule, in place.

    Args:
        model: Any module. Its ``state_dict`` keys stay as they were.
        after: A name from ``model.named_modules()``. The samples must be the first dimension of
            that submodule's output, or of the first item if it is a tuple.
        options: For `GeometricFlowLayer`.

    Returns:
        ``model``. `flow_layers` finds the layer. It follows the model's ``train()`` and ``eval()``,
        and also rests while the submodule is in ``eval()`` with gradients off.

    An unknown name raises ``ValueError`` with the closest ones.

    >>> model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> list(flow_layers(insert_flow_layer(model, after="1", k=5)))
    ['1']
    """
    modules = dict(model.named_modules(remove_duplicate=False))
    if after not in modules:
        close = difflib.get_close_matches(after, modules) or list(dict(model.named_children()))
        raise ValueError(f"the model has no submodule {after!r}; it has {', '.join(close)}")
    if type(modules[after]).forward is nn.Module.forward:
        raise ValueError(f"{after!r} is a container that is never called; name one of its children")
    if after in flow_layers(model):
        raise ValueError(f"there is already a flow layer after {after!r}")
    modules[after].register_forward_hook(_MixOutput(model, after, GeometricFlowLayer(**options)))
    return model


def flow_layers(model: nn.Module) -> dict[str, GeometricFlowLayer]:
    """A model's flow layers: its own by their name, inserted ones by the name that they follow."""
    layers = {}
    for name, module in model.named_modules():
        if isinstance(module, GeometricFlowLayer):
            layers[name] = module
        for hook in module._forward_hooks.values():
            if isinstance(hook, _MixOutput):
                layers[name] = hook.layer
    return layers
