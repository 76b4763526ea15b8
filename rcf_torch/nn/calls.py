"""A running call of a module that encloses an inserted layer."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn


class CannotMix(Exception):
    """Why the layer refuses a call, and the remedy."""


class Call:
    """``method(module, *args, **kwargs)``, where ``names`` are the parameters after ``self``."""

    def __init__(
        self,
        module: nn.Module,
        method: Callable[..., Any],
        names: tuple[str, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.module, self.method, self.names = module, method, names
        self.args, self.kwargs = args, kwargs

    def only_tensor(self) -> Tensor | None:
        """The argument, in the common case that there is one, and it is a batch."""
        if self.kwargs or len(self.args) != 1 or not isinstance(self.args[0], Tensor):
            return None
        return self.args[0] if self.args[0].dim() else None

    def arguments(self) -> dict[str, Any]:
        """The arguments that are not None, by name and in the order of the signature.

        Dicts are opened, since tokenizers and sentence-transformers pass their tensors in one.
        """
        given = dict.fromkeys(self.names)
        for position, value in enumerate(self.args):
            given[self.names[position] if position < len(self.names) else str(position)] = value
        given.update(self.kwargs)
        opened: dict[str, Any] = {}
        for name, value in given.items():
            if isinstance(value, Mapping):
                opened.update({str(key): item for key, item in value.items() if item is not None})
            elif value is not None:
                opened[name] = value
        return opened
