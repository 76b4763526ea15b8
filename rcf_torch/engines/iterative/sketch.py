"""Coherence without a factor.

With ``S = D^-½ W D^-½`` and ``a = 1 / (1 + leak)``, coherence is that of

    (I - aS)⁻¹ = I + aS + Y Yᵀ,    Y = aS (I - aS)^-½.

The first two terms are kept exact. Y is only applied to random sign vectors.
"""

import math

import torch
from torch import Tensor

from rcf_torch._runtime import memory, progress
from rcf_torch._runtime.operator import define, needs_tape
from rcf_torch.engines.base import Engine, Sketch
from rcf_torch.engines.components import Components
from rcf_torch.engines.iterative import chebyshev

_POLYNOMIAL_ERROR = 0.02  # Its bias is then far below the noise of the signs.
_MOST_DEGREE = 2000
_COLUMNS_AT_ONCE = 64


def normalised(engine: Engine, weight: Tensor) -> Tensor:
    """S as edge values, for weights without self-loops."""
    degree = engine.sum_at_nodes(weight)
    first, second = engine.at_ends(degree.masked_fill(degree == 0, 1).sqrt())
    return weight / first / second


def coherence(engine: Engine, weight: Tensor, leak: float, sketch: Sketch) -> Tensor:
    """Sound on the edges."""
    degree, a = chebyshev.degree_for(leak, _POLYNOMIAL_ERROR), 1 / (1 + leak)
    if degree > _MOST_DEGREE:
        raise ValueError(f"leak={leak:g} would take {degree:,} products to sketch: raise it")
    series = chebyshev.coefficients(lambda s: a * s / math.sqrt(1 - a * s), degree)
    one_step = normalised(engine, engine.without_loops(weight))
    matrix, shape = engine.as_multiplier(one_step), engine.node_shape(weight)
    arrays = degree * sketch.size if needs_tape(weight) else 5 * _COLUMNS_AT_ONCE
    memory.check_like(weight, arrays * math.prod(shape), "the sketch of this graph")

    across, own = torch.zeros_like(weight), weight.new_zeros(shape)
    for first in range(0, sketch.size, _COLUMNS_AT_ONCE):
        width = min(_COLUMNS_AT_ONCE, sketch.size - first)
        signs = random_signs(own.detach(), width, sketch.seed * sketch.size + first)
        y = chebyshev.apply(series, matrix, signs)
        across, own = across + engine.dot_products(y), own + (y * y).sum(-1)
        progress.report((first + width) / sketch.size)
    progress.finish_call()

    # Y Yᵀ has no negative entry, so no entry falls below its exact part.
    first_root, second_root = engine.at_ends((1 + own / sketch.size).sqrt())
    estimate = (a * one_step + (across / sketch.size).clamp(min=0)) / first_root / second_root
    return estimate.clamp(max=1).masked_fill(engine.are_loops(weight), 1)


def coherence_of_any_pairs(engine: Engine, weight: Tensor, leak: float, sketch: Sketch) -> Tensor:
    """The noise would not be 0 between components."""
    apart = Components(engine, weight).are_apart()
    return coherence(engine, weight, leak, sketch).masked_fill(apart, 0)


def _signs(like: Tensor, width: int, seed: int) -> Tensor:
    """The same for each graph of a batch, so that none depends on its place there."""
    generator = torch.Generator(like.device).manual_seed(seed % 2**63)
    bits = torch.randint(
        2, (like.shape[-1], width), generator=generator, dtype=torch.int8, device=like.device
    )
    return bits.mul_(2).sub_(1).to(like.dtype).expand(*like.shape, width).contiguous()


random_signs = define(
    "random_signs", _signs, lambda like, width, _: like.new_empty(*like.shape, width)
)
