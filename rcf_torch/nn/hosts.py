"""Making modules report their calls to the flow layers that were inserted in or after them.

A host keeps its attributes and children, and becomes an instance of a subclass with the same
name, as under `torch.nn.utils.parametrize`. A child module would renumber a Sequential. Hooks miss
calls of ``forward`` and ``forward_features``, and torch.compile reuses code traced without them.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn

from rcf_torch._runtime.torch_private import forward_pre_hooks
from rcf_torch.nn.calls import Call
from rcf_torch.nn.insertion import Insertion


class Role(NamedTuple):
    """What a host is to one inserted layer. With both flags false, it only encloses the layer."""

    insertion: Insertion
    is_named: bool  # The user's `after` names this module.
    is_site: bool  # This module's output is mixed.


def roles(module: nn.Module) -> list[Role]:
    """Empty for a plain module, and for a slice of a Sequential, which has its host's class."""
    return [role for role in vars(module).get("_flow_roles", ()) if not role.insertion.is_removed]


def add_role(module: nn.Module, role: Role) -> None:
    current: Any = type(module)
    if not hasattr(current, "_plain_class"):
        own_forward = vars(module).get("forward")
        module.__class__ = _host_class(current, own_forward and _parameter_names(own_forward))
    vars(module)["_flow_roles"] = (*roles(module), role)
    if isinstance(module, nn.TransformerEncoderLayer) and not role.is_site:
        module.register_forward_pre_hook(_prevent_fast_path)


def make_plain(module: nn.Module) -> None:
    vars(module).pop("_flow_roles", None)
    module.__class__ = vars(type(module)).get("_plain_class", type(module))
    hooks = forward_pre_hooks(module)
    for number, hook in list(hooks.items()):
        if hook is _prevent_fast_path:
            del hooks[number]


def _prevent_fast_path(module: nn.Module, args: Any) -> None:
    """Without a hook, a TransformerEncoderLayer in eval() is one kernel that calls no child."""


@functools.cache
def _host_class(plain: Any, own_parameters: tuple[str, ...] | None) -> Any:
    """`own_parameters` are those of a forward that the instance holds, like PyG's Sequential."""

    def describe(self: nn.Module) -> str:
        layers = [repr(role.insertion.layer) for role in roles(self) if role.is_named]
        return " -> ".join([plain.__repr__(self), *layers])

    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        return _empty_host, (plain, own_parameters), self.__getstate__()

    members = {
        "__module__": plain.__module__,
        "__qualname__": plain.__qualname__,
        "__doc__": plain.__doc__,
        "__repr__": describe,
        "__reduce_ex__": reduce,
        "__prepare_scriptable__": _refuse_scripting,
        "_plain_class": plain,
    }
    for name in dir(plain):
        is_forward = name.startswith("forward_") or (name == "forward" and own_parameters is None)
        if is_forward and inspect.isfunction(method := inspect.getattr_static(plain, name)):
            members[name] = _reporting(method, _parameter_names(method)[1:], name == "forward")
    if own_parameters is not None:
        members["__call__"] = _reporting(plain.__call__, own_parameters, is_whole_pass=True)
    return type(plain)(plain.__name__, (plain,), members)


def _empty_host(plain: Any, own_parameters: tuple[str, ...] | None) -> nn.Module:
    """Pickles name this function, since the host's class cannot be imported."""
    return object.__new__(_host_class(plain, own_parameters))


def _refuse_scripting(module: nn.Module) -> nn.Module:
    raise RuntimeError(
        "TorchScript would drop the model's flow layers; call remove_flow_layers(model) first"
    )


def _parameter_names(function: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)


def _reporting(
    method: Callable[..., Any], names: tuple[str, ...], is_whole_pass: bool
) -> Callable[..., Any]:
    def report(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = Call(self, method, names, args, kwargs)
        active = roles(self)
        for role in active:
            role.insertion.enter(call)
        try:
            output = method(self, *args, **kwargs)
            for insertion, _, is_site in active:
                if is_site and is_whole_pass:
                    output = insertion.mix(output)
                elif insertion.was_missed():
                    _refuse_missed_layer(self, insertion, is_whole_pass)
            return output
        finally:
            for role in active:
                role.insertion.leave()

    # torch.compile limits recompilations for each code object, so classes must not share one.
    report.__code__ = report.__code__.replace(co_name=method.__name__)
    return functools.wraps(method)(report)


def _refuse_missed_layer(module: nn.Module, insertion: Insertion, is_whole_pass: bool) -> None:
    """A method such as forward_features may stop short of the layer, but forward may not."""
    sites = [role for part in module.modules() for role in roles(part) if role.is_site]
    if not any(role.insertion is insertion for role in sites):
        raise insertion.refusal(
            "that submodule has been replaced or deleted. Call remove_flow_layers(model), and "
            "insert the layer again"
        )
    if is_whole_pass:
        raise insertion.refusal(
            f"{type(module).__name__} finished without calling that submodule. Insert the layer "
            "after one that is called, or, if it is skipped on purpose, into that submodule "
            "itself with after=''"
        )
