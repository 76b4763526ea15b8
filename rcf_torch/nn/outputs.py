"""Finding the features in what a submodule returns, and putting the mixed ones in their place."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.fx import Proxy
from torch.nn.utils.rnn import PackedSequence

from rcf_torch.nn.calls import CannotMix

Key = str | int | None  # None stands for an output that is itself the tensor.

# The first group that a dict has any of is mixed. A Hugging Face head may read any of the last.
_FEATURE_NAMES = (
    ("sentence_embedding",),
    ("token_embeddings",),
    ("text_embeds", "image_embeds", "pooler_output", "last_hidden_state"),
)


def features(output: Any, key: Key) -> dict[Key, Tensor]:
    """The tensors to mix, by their place in `output`."""
    found: dict[Key, Any]
    if key is None and _is_features(output):
        return {None: output}
    if isinstance(output, Proxy):
        raise CannotMix("torch.fx cannot trace it. Call remove_flow_layers(model) first")
    if isinstance(output, PackedSequence):
        raise CannotMix("the rows of a PackedSequence are time steps. Insert it after the pooling")
    if isinstance(output, Mapping):
        found = {name: output.get(name) for name in (_names(output) if key is None else [key])}
    elif isinstance(output, (tuple, list)) and not isinstance(key, str):
        found = {key or 0: output[key or 0] if (key or 0) < len(output) else None}
    else:
        found = {key: output if key is None else None}
    for place, value in found.items():
        if not _is_features(value):
            what = "the output" if place is None else f"item {place!r} of the output"
            raise CannotMix(
                f"{what} is {_describe(value)}, not a dense floating (n, ...) tensor. Insert the "
                "layer after another submodule, or name an item of a tuple or dict with key="
            )
    return found


def replaced(output: Any, mixed: dict[Key, Tensor]) -> Any:
    """A copy of `output`, of the same type, with the mixed tensors."""
    if None in mixed:
        return mixed[None]
    if isinstance(output, Mapping) and hasattr(output, "__dataclass_fields__"):
        return type(output)(**{**output, **mixed})  # A Hugging Face ModelOutput.
    if isinstance(output, Mapping):
        result: Any = dict(output) if type(output) is dict else copy.copy(output)
        for name, value in mixed.items():
            result[name] = value
        return result
    items = [mixed.get(position, item) for position, item in enumerate(output)]
    return type(output)(*items) if hasattr(output, "_fields") else type(output)(items)


def _names(output: Mapping[Any, Any]) -> list[Any]:
    if "loss" in output:
        raise CannotMix(
            "the output already holds the loss, which mixing would not change. Insert the layer "
            "after an earlier submodule"
        )
    for group in _FEATURE_NAMES:
        if names := [name for name in group if name in output]:
            return names
    names = [name for name, value in output.items() if _is_features(value)]
    if len(names) != 1:
        raise CannotMix(f"the output has the items {list(output)}. Name the features with key=")
    return names


def _is_features(value: Any) -> bool:
    is_dense = isinstance(value, Tensor) and not (value.is_nested or value.is_sparse)
    return is_dense and value.is_floating_point() and value.dim() >= 2


def _describe(value: Any) -> str:
    if not isinstance(value, Tensor):
        return "missing" if value is None else f"a {type(value).__name__}"
    return "a nested tensor" if value.is_nested else f"{value.dtype} {tuple(value.shape)}"
