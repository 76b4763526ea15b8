"""The paper's four losses, and any other of pytorch-metric-learning."""

import copy
import inspect
from typing import Any

import torch
from pytorch_metric_learning import distances, losses, miners, reducers, regularizers
from torch import Tensor, nn

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.dml.config import Loss


class Mined(nn.Module):
    def __init__(self, loss: nn.Module, miner: nn.Module) -> None:
        super().__init__()
        self.loss, self.miner = loss, miner

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        return self.loss(embeddings, labels, self.miner(embeddings, labels))


def _triplet(margin: float = 1.0) -> nn.Module:
    return losses.TripletMarginLoss(margin, distance=distances.LpDistance(power=2))


def _semi_hard(margin: float = 0.2) -> nn.Module:
    miner = miners.TripletMarginMiner(margin, "semihard", distance=distances.LpDistance(power=2))
    return Mined(_triplet(margin), miner)


def _n_pair(scale: float = 25.0) -> nn.Module:
    # NPairsLoss has no scale, and would use only one positive pair of each class.
    return losses.NTXentLoss(temperature=1 / scale)


def _multi_similarity(
    alpha: float = 2.0, beta: float = 40.0, base: float = 0.5, epsilon: float = 0.1
) -> nn.Module:
    return Mined(
        losses.MultiSimilarityLoss(alpha, beta, base), miners.MultiSimilarityMiner(epsilon)
    )


_PRESETS = {
    "triplet": _triplet,
    "semi-hard": _semi_hard,
    "n-pair": _n_pair,
    "multi-similarity": _multi_similarity,
}
# Options that take an object, and the module whose classes they may name.
_OBJECT_OPTIONS = {
    "distance": distances,
    "reducer": reducers,
    "embedding_regularizer": regularizers,
    "weight_regularizer": regularizers,
}


def build(config: Loss, num_classes: int, embedding_size: int) -> nn.Module:
    """A module of (embeddings, labels). Losses with proxies are told the sizes that they need."""
    make = _PRESETS.get(config.name) or getattr(losses, config.name, None)
    check(
        callable(make),
        f"loss.name must be {', '.join(_PRESETS)} or a class of pytorch_metric_learning.losses, "
        f"not {config.name!r}",
    )
    assert make is not None
    takers = [vars(base).get("__init__") for base in getattr(make, "__mro__", ())]
    accepted = {name for init in takers if init for name in inspect.signature(init).parameters}
    sizes = {"num_classes": num_classes, "embedding_size": embedding_size}
    options = {key: _option(key, value) for key, value in config.options.items()}
    try:
        loss = make(**{key: sizes[key] for key in sizes.keys() & accepted} | options)
        _try_out(loss, embedding_size)
    except Exception as error:  # The library checks few options, so a bad one may raise anything.
        raise UserError(
            f"{config.name} does not work with loss.options={config.options}: {error}"
        ) from error
    return loss


def check_batch(config: Loss, size: int, per_class: int) -> None:
    """Without positive and negative pairs, the presets would be 0 and nothing would be learned."""
    check(
        config.name not in _PRESETS or 2 <= per_class <= size // 2,
        f"the {config.name} loss needs two classes in a batch and two images of each, not "
        f"{size} images with batch.per_class={per_class}",
    )


def _option(key: str, value: Any) -> Any:
    if key not in _OBJECT_OPTIONS or value is None:
        return value
    module = _OBJECT_OPTIONS[key]
    try:
        return getattr(module, value)()
    except (AttributeError, TypeError) as error:
        raise UserError(
            f"loss.options.{key} must name a class of {module.__name__} that needs no arguments, "
            f"not {value!r}"
        ) from error


def _try_out(loss: nn.Module, embedding_size: int) -> None:
    """Fail before training does. A copy is called, since some losses remember their batches."""
    with torch.random.fork_rng(devices=[]):
        copy.deepcopy(loss)(torch.randn(8, embedding_size), torch.arange(8) // 4)
