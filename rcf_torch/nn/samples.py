"""Finding the dimension of a submodule's output that holds the samples of the model's input."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rcf_torch._runtime import ranks
from rcf_torch.nn import graph_batches
from rcf_torch.nn.calls import Call, CannotMix

# PyTorch's own, which keep to `batch_first` throughout. Another module may transpose inside.
_SEQUENCE_MODULES = (
    nn.RNNBase,
    nn.MultiheadAttention,
    nn.Transformer,
    nn.TransformerEncoderLayer,
    nn.TransformerDecoderLayer,
    nn.TransformerEncoder,
    nn.TransformerDecoder,
)


class Conventions(NamedTuple):
    """What the model's modules declare about the sequences at the layer's site."""

    batch_first: bool | None  # Of the closest module around the site that says.
    has_sequence_first_part: bool
    is_causal: bool


def conventions(path: list[nn.Module]) -> Conventions:
    """`path` leads from the model to the site."""
    batch_first = None
    for module in path:
        if isinstance(module, _SEQUENCE_MODULES):
            batch_first = next(iter(_flags(module, "batch_first")), batch_first)
    # The closest module that holds attention speaks for the site. A lone attention module does not,
    # since a decoder's cross-attention is not causal itself.
    holders = [module for module in path if not hasattr(module, "is_causal")] or path
    causal_flags = [flags for module in holders if (flags := _flags(module, "is_causal"))]
    is_causal = bool(causal_flags) and any(causal_flags[-1])
    return Conventions(batch_first, not all(_flags(path[0], "batch_first")), is_causal)


def _flags(module: nn.Module, name: str) -> list[bool]:
    values = [getattr(part, name, None) for part in module.modules()]
    return [value for value in values if isinstance(value, bool)]


def batch_dim(x: Tensor, outermost: Call, declared: Conventions) -> int:
    """The declared dimension, or else the first, if it has one row for each sample."""
    if declared.batch_first is None and declared.has_sequence_first_part and x.dim() == 3:
        raise CannotMix(
            f"the model has parts with batch_first=False, so the output {tuple(x.shape)} could "
            "start with the samples or the time steps. Say which with batch_dim=0 or batch_dim=1"
        )
    if declared.batch_first is not None and x.dim() == 2:
        raise CannotMix(
            "the input is one sequence, whose rows are time steps. Pass a batch of sequences, or "
            "batch_dim=0 if the rows are samples"
        )
    dim = 1 if declared.batch_first is False and x.dim() == 3 else 0
    rows = x.shape[dim]

    first = outermost.only_tensor()
    if first is None:
        arguments = outermost.arguments()
        if graph_batches.has_row_per_graph(arguments, rows):
            return dim
        first = _first_tensor(arguments)
    if first is None:
        raise CannotMix("the input has no tensor to count the samples by. Pass batch_dim=0")
    count = first.shape[0]
    if rows == count:
        return dim
    if declared.has_sequence_first_part and first.dim() > 1 and rows == first.shape[1]:
        return dim
    if x.dim() == 2 and rows == count * ranks.position()[1]:
        return dim  # The model has gathered the embeddings of all ranks.
    raise CannotMix(
        f"the input has {count} samples, but the output {tuple(x.shape)} has {rows} rows, which "
        "may be windows, tokens or time steps. Insert the layer where each sample has one row, or "
        "say which dimension holds the samples with batch_dim="
    )


def _first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, Tensor):
        return value if value.dim() else None
    if isinstance(value, Mapping):
        value = list(value.values())
    if not isinstance(value, (tuple, list)):
        return _first_tensor(value.to_dict()) if graph_batches.is_pyg_data(value) else None
    for item in value:
        if (tensor := _first_tensor(item)) is not None:
            return tensor
    return None


def run_without_last_sample(call: Call, count: int) -> Any:
    """Repeat `call` on a smaller batch, leaving running statistics and random numbers alone."""

    def shortened(value: Any) -> Any:
        if isinstance(value, Tensor):
            is_per_sample = value.dim() and len(value) == count
            return value[:-1] if is_per_sample else value
        if isinstance(value, Mapping):
            return {name: shortened(item) for name, item in value.items()}
        return type(value)(map(shortened, value)) if type(value) in (tuple, list) else value

    modes = {module: module.training for module in call.module.modules()}
    try:
        for module in modes:
            module.training = False
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            return call.method(call.module, *shortened(call.args), **shortened(call.kwargs))
    finally:
        for module, mode in modes.items():
            module.training = mode
