"""The Lightning module. One of its epochs is the steps between two validations."""

import collections
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import DataLoader

from rcf_torch._runtime import ranks
from rcf_torch._runtime.errors import UserError, check
from rcf_torch.dml import evaluation, losses, metrics, model
from rcf_torch.dml.config import Config
from rcf_torch.dml.images import Images
from rcf_torch.dml.sampler import balanced_batches
from rcf_torch.dml.splits import Splits
from rcf_torch.nn import CurvatureLoss, flow_layers
from rcf_torch.training import runs
from rcf_torch.training.progress import TrainingProgress

_SCORE = "validation inductive MAP@R"
_PROBED_IMAGES = 8


class Learner(lightning.LightningModule):
    """With a `folder` it continues the run there; otherwise it makes one when training starts.

    Checkpoints hold the classes and the `digests` of the training and validation images, so that a
    later test can tell what the network has seen.
    """

    def __init__(
        self,
        config: Config,
        splits: Splits,
        folder: Path | None = None,
        digests: Iterable[str] = (),
    ) -> None:
        super().__init__()
        config = config.fitted_to(len(splits.train.classes))
        size, per_class = config.batch_shape()
        losses.check_batch(config.loss, size, per_class)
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
            curvature.k, target=curvature.target, **curvature.flow_options()
        )
        self.train_images, self.validation_images, self.test_images = (
            Images(split, self.network.backbone, config.data) for split in splits
        )
        self.history: runs.History = []
        self.seen = {
            "classes": splits.train.classes + splits.validation.classes,
            "images": list(digests),
        }
        self.changes: list[dict[str, Any]] = []  # to the settings, whenever the run was resumed
        self._logged_rows = 0

    def on_fit_start(self) -> None:
        if self.folder is None:
            name, made = f"{self.config.name}-{self.config.variant}", None
            if self.trainer.is_global_zero:
                made = runs.new_folder(Path(self.config.output).expanduser(), name, self.config)
            self.folder = ranks.gather_objects(made)[0]

    def on_train_start(self) -> None:
        config, is_shown = self.config, self.config.progress and self.trainer.is_global_zero
        self._progress = TrainingProgress(
            config.variant, config.optimizer.steps, is_shown, done=self.global_step
        )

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
        # Miners pass over NaN, so the loss alone could look healthy.
        self._stop_unless(_has_finite_length(embeddings), "the embeddings are")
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
        self._stop_unless(bool(loss.isfinite()), "the loss is")
        self.history.append({"step": self.global_step + 1, "loss": loss.item()})
        self._progress.advance(self.global_step + 1, loss.item())
        self._recent_images = batch[0][:_PROBED_IMAGES]
        return loss

    def on_train_epoch_end(self) -> None:
        assert self.folder is not None
        self._stop_unless(all(ranks.gather_objects(self._is_healthy())), "the network is")
        best = self.best_score()
        if len(self.validation_images):
            self.history[-1] |= self._validate()
        if self.trainer.is_global_zero:
            runs.log(self.folder, self.history, self._logged_rows)
        self._logged_rows = len(self.history)
        if self.history[-1].get(_SCORE, best) >= best:  # A tie goes to the later step.
            self.trainer.save_checkpoint(self.folder / "best.pt", weights_only=True)
        self.trainer.save_checkpoint(self.folder / "last.pt", weights_only=False)
        if self.trainer.is_global_zero:
            runs.write_config(self.folder, self.config)

    @torch.no_grad()
    def _is_healthy(self) -> bool:
        """Whether the last update left a network worth saving. Finite weights may yet overflow."""
        variances = [value for name, value in self.named_buffers() if name.endswith("running_var")]
        if not all(value.isfinite().all() for value in [*self.parameters(), *variances]):
            return False
        embeddings = self.network.eval()(self._recent_images)
        self.network.train()
        return _has_finite_length(embeddings)

    def _stop_unless(self, is_finite: bool, subject: str) -> None:
        if is_finite:
            return
        remedy = "lower optimizer.head_rate and optimizer.backbone_rate"
        if self._logged_rows:
            step = self.history[self._logged_rows - 1]["step"]
            remedy = (
                f"The checkpoints up to step {step} are kept: --resume {self.folder}, and {remedy}"
            )
        else:
            remedy = f"Check the loss's options, or {remedy}"
        raise UserError(
            f"training diverged: {subject} not finite after step {self.global_step}. {remedy}"
        )

    def best_score(self) -> float:
        return max(row.get(_SCORE, -1) for row in self.history)

    def _validate(self) -> dict[str, float]:
        embeddings = evaluation.embed(self.network, self.validation_images, self.config)
        labels = torch.from_numpy(self.validation_images.split.labels)
        # All ranks must agree on which checkpoint is best.
        figures = ranks.gather_objects(metrics.measure(embeddings, labels, clustering=False))[0]
        return {f"validation inductive {name}": figures[name] for name in ("Recall@1", "MAP@R")}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {
            "config": dataclasses.asdict(self.config),
            "history": self.history,
            "seen": self.seen,
            "changes": self.changes,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        self._logged_rows = len(self.history)
        stored = checkpoint["config"]["optimizer"] | {"steps": self.config.optimizer.steps}
        if stored != dataclasses.asdict(self.config.optimizer):
            self._reschedule(checkpoint)
        # The next loader starts at the next step, so the old one's batches must not count.
        batches = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        batches |= {"current": dict.fromkeys(batches["current"], 0), "is_last_batch": False}

    def _reschedule(self, checkpoint: dict[str, Any]) -> None:
        """Put the configured rates into the stored states, which Lightning is about to restore."""
        settings = self.config.optimizer
        (adam,), (schedule,) = checkpoint["optimizer_states"], checkpoint["lr_schedulers"]
        decays = sum(step <= checkpoint["global_step"] for step in settings.milestones)
        rates = settings.head_rate, settings.backbone_rate
        for group, rate in zip(adam["param_groups"], rates, strict=True):
            current = rate * settings.decay**decays
            group.update(initial_lr=rate, lr=current, weight_decay=settings.weight_decay)
        schedule.update(milestones=collections.Counter(settings.milestones), gamma=settings.decay)


def _has_finite_length(embeddings: Tensor) -> bool:
    return bool(embeddings.detach().norm(dim=1).isfinite().all())
