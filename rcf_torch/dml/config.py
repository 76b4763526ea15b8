"""The settings of a metric-learning run, with their defaults."""

import math
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from rcf_torch._runtime.errors import check, check_choice
from rcf_torch.training.flow import FlowKeys

VARIANTS = ("plain", "static", "flow", "flow+loss")
PROTOCOLS = ("inductive", "transductive", "batch-mixing")
_USUAL_BATCH_SIZE = 40
_LAYER_STEPS = 3  # under either rule


@dataclass
class Data:
    name: str = "folder"  # or cub, cars, sop, digits
    root: str | None = None
    validation_share: float = 0.2  # of the training set; 0 keeps the last checkpoint
    split_rule: str = "auto"  # or 0.2.0, which keeps the splits of runs made by that release
    image_size: int | None = None  # by default the backbone's
    resize: int | None = None  # the shorter side before cropping; by default as timm does
    least_crop_area: float = 0.16
    flip: bool = True
    workers: int = 4

    def keeps_repeats(self) -> bool:
        """Whether the test set is fixed by earlier figures, with any images that it repeats."""
        return self.name != "folder" or self.split_rule != "auto"


@dataclass
class Model:
    backbone: str = "resnet18"  # any timm model, or bn_inception
    pretrained: bool = True
    weights: str | None = None  # a file to take the pretrained weights from
    embedding_size: int = 512
    freeze_batch_norm: bool = True
    frozen: list[str] = field(default_factory=list)  # submodules of the backbone


@dataclass
class Layer(FlowKeys):
    """The defaults won the search of benchmarks/metric_learning.py."""

    after: str = "backbone"  # or backbone.<submodule>, or head
    k: int = 3
    lam: float = 0.1
    across_ranks: bool = False


@dataclass
class Curvature(FlowKeys):
    weight: float = 10.0
    graph: str = "embeddings"  # or layer: the graph that the layer built
    target: float | None = None
    k: int = 10


@dataclass
class Loss:
    name: str = "multi-similarity"  # a preset, or a class of pytorch-metric-learning
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Batch:
    size: int | None = None  # over all ranks; by default 40, or less if the classes are too few
    per_class: int = 4
    plain_size: int | None = None  # for the plain variant, where it differs
    plain_per_class: int | None = None


@dataclass
class Optimizer:
    steps: int = 1000
    head_rate: float = 1e-3
    backbone_rate: float = 1e-4
    weight_decay: float = 0.0
    milestones: list[int] = field(default_factory=list)
    decay: float = 0.1


@dataclass
class Evaluation:
    every: int = 100  # steps between validations and checkpoints
    protocols: list[str] = field(default_factory=lambda: ["inductive"])
    untrained: bool = False  # also test the backbone as it was before training
    batch_size: int = 100
    k: int = 10  # This and lam are for the transductive graph.
    lam: float = 1.0


@dataclass
class Hardware:
    accelerator: str = "auto"
    devices: int = 1
    nodes: int = 1
    precision: str = "32-true"  # or 16-mixed, bf16-mixed


@dataclass
class Config:
    name: str = "dml"
    output: str = "runs"
    seed: int = 0
    variant: str = "flow"
    progress: bool = True
    data: Data = field(default_factory=Data)
    model: Model = field(default_factory=Model)
    layer: Layer = field(default_factory=Layer)
    curvature: Curvature = field(default_factory=Curvature)
    loss: Loss = field(default_factory=Loss)
    batch: Batch = field(default_factory=Batch)
    optimizer: Optimizer = field(default_factory=Optimizer)
    evaluation: Evaluation = field(default_factory=Evaluation)
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        check_choice("variant", self.variant, VARIANTS)
        check_choice("curvature.graph", self.curvature.graph, ("embeddings", "layer"))
        precisions = "32-true", "16-mixed", "bf16-mixed"
        check_choice("hardware.precision", self.hardware.precision, precisions)
        for protocol in self.evaluation.protocols:
            check_choice("evaluation.protocols", protocol, PROTOCOLS)
        check(0 <= self.data.validation_share < 1, "data.validation_share must be in [0, 1)")
        check_choice("data.split_rule", self.data.split_rule, ("auto", "0.2.0"))
        check(0 < self.data.least_crop_area <= 1, "data.least_crop_area must be in (0, 1]")
        self._check_ranges()
        self.layer = self.layer.completed("layer", _LAYER_STEPS)
        self.curvature = self.curvature.completed("curvature")
        size, per_class = self._chosen_batch_shape()
        if size is not None:
            ranks = self.hardware.devices * self.hardware.nodes
            check(
                size % per_class == 0, f"batch.per_class, {per_class}, must divide the size, {size}"
            )
            check(size % ranks == 0, f"the {ranks} devices must divide batch.size, {size}")

    def _check_ranges(self) -> None:
        counts = (
            *("optimizer.steps", "evaluation.every", "evaluation.batch_size", "evaluation.k"),
            *("layer.k", "curvature.k", "hardware.devices", "hardware.nodes"),
            *("batch.size", "batch.per_class", "batch.plain_size", "batch.plain_per_class"),
            *("model.embedding_size", "data.image_size", "data.resize"),
        )
        amounts = (
            *("seed", "data.workers", "evaluation.lam", "curvature.n_iter", "optimizer.decay"),
            *("optimizer.head_rate", "optimizer.backbone_rate", "optimizer.weight_decay"),
        )
        for key, least in (dict.fromkeys(counts, 1) | dict.fromkeys(amounts, 0)).items():
            value = attrgetter(key)(self)
            check(
                value is None or least <= value < math.inf,
                f"{key} must be at least {least} and finite, not {value}",
            )

    def _chosen_batch_shape(self) -> tuple[int | None, int]:
        batch = self.batch
        if self.variant == "plain":
            return batch.plain_size or batch.size, batch.plain_per_class or batch.per_class
        return batch.size, batch.per_class

    def batch_shape(self) -> tuple[int, int]:
        """The images in a batch, and those of each of its classes."""
        size, per_class = self._chosen_batch_shape()
        return size or _USUAL_BATCH_SIZE, per_class

    def fitted_to(self, classes: int) -> "Config":
        """With `batch.size`, if it was left open, chosen for this many training classes."""
        if self.batch.size is not None:
            return self
        per_class, ranks = self.batch_shape()[1], self.hardware.devices * self.hardware.nodes
        most = max(2, min(classes, _USUAL_BATCH_SIZE // per_class))
        sizes = [count * per_class for count in range(most, 1, -1)]
        size = next((size for size in sizes if size % ranks == 0), sizes[0])
        return replace(self, batch=replace(self.batch, size=size))
