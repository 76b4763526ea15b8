"""The Lightning module. One of its epochs is the steps between two validations."""

import dataclasses
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import DataLoader

from rcf_torch import ranks
from rcf_torch.dml import evaluation, losses, metrics, model
from rcf_torch.dml.config import Config
from rcf_torch.dml.datasets import Splits
from rcf_torch.dml.images import Images
from rcf_torch.dml.sampler import balanced_batches
from rcf_torch.errors import check
from rcf_torch.nn import CurvatureLoss, flow_layers
from rcf_torch.training import runs

_SCORE = "validation inductive MAP@R"


class Learner(lightning.LightningModule):
    """With a `folder` it continues the run there; otherwise it makes one when training starts."""

    def __init__(self, config: Config, splits: Splits, folder: Path | None = None) -> None:
        super().__init__()
        size, per_class = config.batch_shape()
        check(
            size // per_class <= len(splits.train.classes),
            f"a batch needs {size // per_class} classes, but there are only "
            f"{len(splits.train.classes)} to train on: raise batch.per_class or lower batch.size",
        )
        torch.manual_seed(config.seed)
        self.config, self.folder = config, folder
        self.network = model.build(config, pretrained=folder is None)
        self.loss = losses.build(
            config.loss, len(splits.train.classes), config.model.embedding_size
        )
        curvature = config.curvature
        self.curvature = CurvatureLoss(
            curvature.k, curvature.n_iter, curvature.eta, curvature.target
        )
        self.train_images, self.validation_images, self.test_images = (
            Images(split, self.network.backbone, config.data) for split in splits
        )
        self.history: runs.History = []
        self._losses: list[Tensor] = []

    def on_fit_start(self) -> None:
        if self.folder is None:
            name, made = f"{self.config.name}-{self.config.variant}", None
            if self.trainer.is_global_zero:
                made = runs.new_folder(Path(self.config.output).expanduser(), name, self.config)
            self.folder = ranks.gather_objects(made)[0]

    def train_dataloader(self) -> DataLoader[Any]:
        config, first = self.config, self.global_step
        steps = range(
            first, max(first + 1, min(first + config.evaluation.every, config.optimizer.steps))
        )
        labels = self.train_images.split.labels
        batches = balanced_batches(
            labels, *config.batch_shape(), config.seed, steps, *ranks.position()
        )
        return DataLoader(
            self.train_images,
            batch_sampler=batches,
            num_workers=config.data.workers,
            pin_memory=self.device.type == "cuda",
        )

    def configure_optimizers(self) -> Any:
        settings = self.config.optimizer
        head = [*self.network.head.parameters(), *self.loss.parameters()]
        backbone = [p for p in self.network.backbone.parameters() if p.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": head},
            {"params": backbone, "lr": settings.backbone_rate},
        ]
        adam = torch.optim.Adam(
            groups, settings.head_rate, weight_decay=settings.weight_decay, fused=True
        )
        schedule = torch.optim.lr_scheduler.MultiStepLR(adam, settings.milestones, settings.decay)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout then depends only on the step, so a resumed run repeats an unbroken one.
        entropy = [self.config.seed, self.global_step, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def objective(self, images: Tensor, labels: Tensor) -> Tensor:
        """Eq. 14 of the RCF paper, on the batch of all ranks."""
        embeddings, settings = self.network(images).float(), self.config.curvature
        with torch.autocast(embeddings.device.type, enabled=False):
            total = self.loss(embeddings, ranks.gather(labels))
            if self.config.variant != "flow+loss":
                return total
            if settings.graph == "embeddings":
                return total + settings.weight * self.curvature(normalize(embeddings))
            (layer,) = flow_layers(self.network).values()
            return total + settings.weight * layer.curvature_loss(settings.target)

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        loss = self.objective(*batch)
        self._losses.append(loss.detach())
        self.log("loss", loss, prog_bar=True, logger=False)
        return loss

    def on_train_epoch_end(self) -> None:
        assert self.folder is not None
        logged, first = len(self.history), self.global_step - len(self._losses) + 1
        recent = enumerate(torch.stack(self._losses).tolist(), first)
        self.history += [{"step": step, "loss": loss} for step, loss in recent]
        self._losses.clear()

        best = self.best_score()
        if len(self.validation_images):
            self.history[-1] |= self._validate()
        if self.trainer.is_global_zero:
            runs.log(self.folder, self.history, logged)
        if self.history[-1].get(_SCORE, 1) > best:
            self.trainer.save_checkpoint(self.folder / "best.pt", weights_only=True)
        self.trainer.save_checkpoint(self.folder / "last.pt", weights_only=False)

    def best_score(self) -> float:
        return max(row.get(_SCORE, -1) for row in self.history)

    def _validate(self) -> dict[str, float]:
        embeddings = evaluation.embed(self.network, self.validation_images, self.config)
        labels = torch.from_numpy(self.validation_images.split.labels)
        # All ranks must agree on which checkpoint is best.
        figures = ranks.gather_objects(metrics.measure(embeddings, labels, clustering=False))[0]
        return {f"validation inductive {name}": figures[name] for name in ("Recall@1", "MAP@R")}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"config": dataclasses.asdict(self.config), "history": self.history}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        # The next loader starts at the next step, so the old one's batches must not count.
        batches = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        batches |= {"current": dict.fromkeys(batches["current"], 0), "is_last_batch": False}
