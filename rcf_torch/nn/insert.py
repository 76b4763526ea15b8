"""Putting flow layers into an existing model, finding them, and taking them out."""

import difflib
from typing import Any, TypeVar

import torch
from torch import nn

from rcf_torch._runtime.torch_private import forward_hooks, is_compiled_wrapper
from rcf_torch.graph import checks
from rcf_torch.nn import hosts, samples
from rcf_torch.nn.calls import Call
from rcf_torch.nn.insertion import Insertion
from rcf_torch.nn.layer import GeometricFlowLayer

Model = TypeVar("Model", bound=nn.Module)


def insert_flow_layer(
    model: Model,
    after: str,
    *,
    key: str | int | None = None,
    batch_dim: int | None = None,
    allow_lookahead: bool = False,
    **options: Any,
) -> Model:
    """Apply a `GeometricFlowLayer` to the output of one submodule, in place.

    Args:
        model: Any module. Its ``state_dict`` keys stay as they were.
        after: A name from ``model.named_modules()``.
        key: The item to mix, if that submodule returns a tuple or a dict. By default it is the
            first of a tuple, and the embeddings of a Hugging Face or sentence-transformers output.
        batch_dim: The output's dimension that holds the samples. By default it is found from the
            model's input and ``batch_first``, and a pass that leaves it unclear is refused.
        allow_lookahead: Mix the sequences of a causal model, although the graph is built from
            whole sequences, and so depends on later tokens.
        options: For `GeometricFlowLayer`.

    Returns:
        ``model``. `flow_layers` finds the layer, and `remove_flow_layers` takes it out.

    The layer follows ``train()`` and ``eval()`` of ``model``, or of the part of it that is called
    in its place. Padding is read from ``attention_mask`` or ``src_key_padding_mask``.

    An unknown name raises ``ValueError`` with the closest ones. A training pass that does not reach
    the layer, or in which it could not mix samples, raises ``RuntimeError`` with the cause.

    >>> model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> insert_flow_layer(model, after="1", k=5)[1]
    ReLU() -> GeometricFlowLayer(k=5, n_iter=3, eta=0.8, lam=0.1, mix_in_eval=False, rule='stable')
    """
    if batch_dim is not None:
        checks.count("batch_dim", batch_dim, least=0)
    if not (key is None or isinstance(key, str)):
        checks.count("key", key, least=0)
    path = _path(model, after)
    if any(role.is_named for role in hosts.roles(path[-1])):
        raise ValueError(f"there is already a flow layer after {after!r}")
    _insert(path, after, GeometricFlowLayer(**options), key, batch_dim, allow_lookahead)
    return model


def flow_layers(model: nn.Module) -> dict[str, GeometricFlowLayer]:
    """A model's flow layers: its own by their name, inserted ones by the name that they follow."""
    _upgrade_hooks(model)
    layers = {}
    for name, module in model.named_modules():
        if isinstance(module, GeometricFlowLayer):
            layers[name] = module
        for role in hosts.roles(module):
            if role.is_named:
                layers[name] = role.insertion.layer
    return layers


def remove_flow_layers(model: Model) -> Model:
    """Undo every `insert_flow_layer`, in place, and return the plain model.

    It can then be scripted, traced, exported, or pickled and loaded without rcf_torch. A
    `GeometricFlowLayer` that is one of the model's own submodules stays.

    >>> remove_flow_layers(insert_flow_layer(nn.ReLU(), after=""))
    ReLU()
    """
    _upgrade_hooks(model)
    for module in model.modules():
        for role in hosts.roles(module):
            role.insertion.is_removed = True  # For its hosts outside `model`.
        hosts.make_plain(module)
    return model


def _path(model: nn.Module, after: str) -> list[nn.Module]:
    """The modules from `model` down to the one named `after`."""
    _upgrade_hooks(model)
    modules = dict(model.named_modules(remove_duplicate=False))
    if after not in modules:
        close = difflib.get_close_matches(after, modules) or list(dict(model.named_children()))
        raise ValueError(f"the model has no submodule {after!r}; it has {', '.join(close)}")
    parts = after.split(".") if after else []
    path = [modules[".".join(parts[:depth])] for depth in range(len(parts) + 1)]
    if any(isinstance(module, torch.jit.ScriptModule) for module in path):
        raise ValueError(f"{after!r} is compiled by TorchScript; insert into the Python model")
    if any(isinstance(module, nn.MultiheadAttention) for module in path[-2:-1]):
        raise ValueError(f"{after!r} is never called; name the MultiheadAttention that it is in")
    if obstacle := _obstacle(path[-1]):
        raise ValueError(f"{after!r} {obstacle}")
    return path


def _obstacle(module: nn.Module) -> str | None:
    """Why `module` cannot be a host."""
    if is_compiled_wrapper(module) or isinstance(module, torch.fx.GraphModule):
        return "was made by torch.compile or torch.fx; name a submodule, or use the original model"
    if type(module).forward is nn.Module.forward and "forward" not in vars(module):
        return "is a container that is never called; name one of its children"
    if getattr(module, "cls_to_become", None):
        return "is a lazy module; run one batch through the model first"
    return None


def _insert(
    path: list[nn.Module],
    after: str,
    layer: GeometricFlowLayer,
    key: str | int | None = None,
    batch_dim: int | None = None,
    allow_lookahead: bool = False,
) -> None:
    named = path[-1]
    path = path + _last_children(named, path[0])
    conventions = samples.conventions(path)
    insertion = Insertion(layer, after, key, batch_dim, allow_lookahead, conventions)
    for depth, module in enumerate(path):
        # DataParallel's replicas run in other threads, as passes of their own.
        spreads = any(isinstance(inner, nn.DataParallel) for inner in path[depth:-1])
        if not (spreads or _obstacle(module)):
            hosts.add_role(module, hosts.Role(insertion, module is named, module is path[-1]))


def _last_children(module: nn.Module, model: nn.Module) -> list[nn.Module]:
    """A Sequential's output is its last child's, and checkpointing often calls only children."""
    plain = getattr(type(module), "_plain_class", type(module))
    forward = vars(module).get("forward", plain.forward)
    if not (isinstance(module, nn.Sequential) and forward is nn.Sequential.forward):
        return []
    if not len(module) or _obstacle(last := module[-1]) or isinstance(last, torch.jit.ScriptModule):
        return []
    uses = sum(other is last for _, other in model.named_modules(remove_duplicate=False))
    return [last, *_last_children(last, model)] if uses == 1 else []


class _MixOutput:
    """The forward hook in models that version 0.2.0 pickled. Its first use replaces it."""

    model: nn.Module
    name: str
    layer: GeometricFlowLayer

    def __call__(self, module: nn.Module, args: Any, output: Any) -> Any:
        _upgrade_hooks(module)
        (insertion,) = (r.insertion for r in hosts.roles(module) if r.insertion.layer is self.layer)
        insertion.enter(Call(module, type(module).forward, (), args, {}))
        try:
            return insertion.mix(output)
        finally:
            insertion.leave()


def _upgrade_hooks(model: nn.Module) -> None:
    for module in model.modules():
        hooks = forward_hooks(module)
        for number, hook in list(hooks.items()):
            if isinstance(hook, _MixOutput):
                del hooks[number]
                _insert(_path(hook.model, hook.name), hook.name, hook.layer)
