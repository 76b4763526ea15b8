"""The paper's four losses, and any other of pytorch-metric-learning."""

import inspect

from pytorch_metric_learning import distances, losses, miners
from torch import Tensor, nn

from rcf_torch.dml.config import Loss
from rcf_torch.errors import UserError, check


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
    try:
        return make(**{key: sizes[key] for key in sizes.keys() & accepted} | config.options)
    except TypeError as error:
        raise UserError(f"loss.options of {config.name}: {error}") from error
