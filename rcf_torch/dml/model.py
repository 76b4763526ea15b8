"""The network: a timm backbone, a head, and the flow layer somewhere in them."""

import dataclasses
from pathlib import Path
from typing import Any

import timm
from torch import Tensor, nn

from rcf_torch._runtime import ranks
from rcf_torch._runtime.errors import UserError, check
from rcf_torch.dml import bn_inception  # noqa: F401  (registers the model)
from rcf_torch.dml.config import Config, Model
from rcf_torch.nn import insert_flow_layer


class Embedder(nn.Module):
    """Images to embeddings. In training, every rank returns those of the whole batch."""

    def __init__(self, config: Model, image_size: int | None = None) -> None:
        super().__init__()
        self.backbone = _backbone(config, image_size)
        width = getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features
        assert isinstance(width, int)
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, config.embedding_size))
        parts = dict(self.backbone.named_modules())
        for name in config.frozen:
            check(name in parts, f"model.frozen: the backbone has no submodule {name!r}")
        self._frozen = [parts[name] for name in config.frozen]
        if config.freeze_batch_norm:
            norms = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
            self._frozen += [part for part in parts.values() if isinstance(part, norms)]
        for part in self._frozen:
            part.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> "Embedder":
        super().train(mode)
        for part in self._frozen:
            part.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        # With the whole batch, the head's statistics and the loss's pairs are those of one process.
        return self.head(ranks.gather(features) if self.training else features)


def build(config: Config, pretrained: bool = True, mix_in_eval: bool = False) -> Embedder:
    """The variant's network. `mix_in_eval` gives even the plain one a layer, for batch mixing."""
    wanted = pretrained and config.model.pretrained
    model = Embedder(dataclasses.replace(config.model, pretrained=wanted), config.data.image_size)
    layer = config.layer
    across_ranks = layer.across_ranks and layer.after.startswith("backbone")
    options = layer.flow_options()
    options.update(k=layer.k, lam=layer.lam, across_ranks=across_ranks)
    if config.variant == "static":
        options["n_iter"] = 0
    if config.variant != "plain" or mix_in_eval:
        try:
            insert_flow_layer(model, layer.after, mix_in_eval=mix_in_eval, **options)
        except ValueError as error:
            raise UserError(f"layer: {error}") from error
    return model


def _backbone(config: Model, image_size: int | None) -> nn.Module:
    # timm builds a transformer for this size, and resamples its position embeddings to fit.
    source: dict[str, Any] = {"input_size": (3, image_size, image_size)} if image_size else {}
    if config.pretrained and config.weights:
        path = Path(config.weights).expanduser()
        check(path.is_file(), f"model.weights: there is no file {path}")
        source["file"] = str(path)
    try:
        return timm.create_model(
            config.backbone, config.pretrained, pretrained_cfg_overlay=source, num_classes=0
        )
    except (RuntimeError, OSError) as error:
        hint = "; model.weights can name a file of them" if config.pretrained else ""
        weights = " with pretrained weights" if config.pretrained else ""
        raise UserError(f"cannot load {config.backbone}{weights}{hint}: {error}") from error
