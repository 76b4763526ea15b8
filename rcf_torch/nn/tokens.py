"""What the masks of the enclosing calls say about an output of sequences, (n, tokens, ...)."""

from typing import Any

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.nn.calls import Call, CannotMix

Arguments = dict[str, Any]

# These are zero or false at the real tokens, and Hugging Face's attention_mask is the opposite.
_PADDING_MASKS = "src_key_padding_mask", "key_padding_mask", "tgt_key_padding_mask"
_UNCLEAR_PADDING = "mask", "padding_mask", "pad_mask", "src_mask", "lengths"
_ATTENTION_PATTERNS = "mask", "src_mask", "tgt_mask", "attn_mask"


def arguments_about_site(calls: tuple[Call, ...]) -> list[Arguments]:
    """The calls' arguments, outermost first, but for those that describe another sequence."""
    every = [call.arguments() for call in calls]
    takes_images = any(_is_images(value) for value in every[0].values())
    kept: list[Arguments] = []
    in_decoder = False
    for depth, arguments in enumerate(every):
        if "src" in arguments and "tgt" in arguments:
            kept = [_of_encoder_decoder(arguments, every[depth + 1 :])]
        elif not in_decoder and ("memory" in arguments or "encoder_hidden_states" in arguments):
            kept, in_decoder = [arguments], True
        elif takes_images and _is_images(next(iter(arguments.values()), None)):
            kept = [arguments]
        else:
            kept.append(arguments)
    return kept


def _of_encoder_decoder(arguments: Arguments, inner: list[Arguments]) -> Arguments:
    """It has masks for two sequences. It returns the target, and hands each part its own."""
    if not inner:
        return {name: value for name, value in arguments.items() if name.startswith("tgt")}
    is_handed_on = any("src" in each or "tgt" in each for each in inner)
    if not is_handed_on and any(name.endswith("mask") for name in arguments):
        raise CannotMix(
            "the model has masks for both src and tgt, and the output could be either. Insert the "
            "layer inside the encoder, or after the pooling"
        )
    return {}


def real_tokens(x: Tensor, enclosing: list[Arguments]) -> Tensor | None:
    """A mask (n, tokens) that is false at the padding of `x`, or None if there is no padding."""
    masks = [mask for arguments in reversed(enclosing) for mask in _token_masks(arguments)]
    masks = masks or [mask for arguments in enclosing for mask in _attended_keys(arguments)]
    for mask in masks:
        if mask.shape[1] == x.shape[1] and mask.shape[0] in (1, x.shape[0]):
            return mask.expand(x.shape[:2])
    if masks:
        raise CannotMix(
            f"the padding mask {tuple(masks[0].shape)} does not fit the output {tuple(x.shape)}. "
            "Insert the layer where the output is (samples, tokens, features), or after the pooling"
        )
    if x.dim() == 3:
        for arguments in enclosing:
            _check_no_unclear_padding(x, arguments)
    return None


def _token_masks(arguments: Arguments) -> list[Tensor]:
    masks = [arguments["attention_mask"] != 0] if _dims(arguments, "attention_mask") == 2 else []
    # In cross-attention the mask is the keys', and the output is the queries'.
    if arguments.get("query") is arguments.get("key"):
        masks += [arguments[name] == 0 for name in _PADDING_MASKS if _dims(arguments, name) == 2]
    return masks


def _attended_keys(arguments: Arguments) -> list[Tensor]:
    """Inner Hugging Face modules get (n, [heads,] queries, keys). No query attends to padding."""
    if _dims(arguments, "attention_mask") not in (3, 4):
        return []
    mask = arguments["attention_mask"]
    is_additive = mask.dim() == 4 and mask.is_floating_point()
    return [(mask == 0 if is_additive else mask != 0).flatten(1, -2).any(1)]


def _check_no_unclear_padding(x: Tensor, arguments: Arguments) -> None:
    for name in _UNCLEAR_PADDING:
        shape = x.shape[:1] if name == "lengths" else x.shape[:2]
        # Beside `src`, as in PyTorch, these are (queries, keys), whatever the batch's size.
        is_pattern = name in _ATTENTION_PATTERNS and "src" in arguments and len(x) == x.shape[1]
        if _dims(arguments, name) and arguments[name].shape == shape and not is_pattern:
            raise CannotMix(
                f"the argument {name!r} does not say which tokens are padding. Pass attention_mask "
                "(true at real tokens) or key_padding_mask (true at padding), or insert the layer "
                "after the pooling"
            )


def has_causal_mask(x: Tensor, arguments: Arguments) -> bool:
    if arguments.get("is_causal") is True or arguments.get("tgt_is_causal") is True:
        return True
    length = x.shape[1]
    for name in _ATTENTION_PATTERNS:
        if length > 1 and _dims(arguments, name) and arguments[name].shape[-2:] == (length, length):
            pattern = arguments[name]
            if not native.can_read(pattern):
                return True
            future = torch.ones_like(pattern, dtype=torch.bool).triu(1)
            # PyTorch's modules mark the forbidden pairs, and its functions the allowed ones.
            marked = pattern != 0
            if (marked[future].all() and not marked.all()) or marked.equal(~future):
                return True
    return False


def _dims(arguments: Arguments, name: str) -> int | None:
    value = arguments.get(name)
    return value.dim() if isinstance(value, Tensor) else None


def _is_images(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() >= 4 and value.is_floating_point()
