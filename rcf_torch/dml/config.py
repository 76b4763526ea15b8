"""The settings of a metric-learning run, with their defaults."""

from dataclasses import dataclass, field
from typing import Any

from rcf_torch.errors import check, check_choice

VARIANTS = ("plain", "static", "flow", "flow+loss")
PROTOCOLS = ("inductive", "transductive", "batch-mixing")


@dataclass
class Data:
    name: str = "folder"  # or cub, cars, sop, digits
    root: str | None = None
    validation_share: float = 0.2  # of the training classes; 0 keeps the last checkpoint
    image_size: int | None = None  # by default the backbone's
    resize: int | None = None  # the shorter side before cropping; by default as timm does
    least_crop_area: float = 0.16
    flip: bool = True
    workers: int = 4


@dataclass
class Model:
    backbone: str = "resnet18"  # any timm model, or bn_inception
    pretrained: bool = True
    weights: str | None = None  # a file to take the pretrained weights from
    embedding_size: int = 512
    freeze_batch_norm: bool = True
    frozen: list[str] = field(default_factory=list)  # submodules of the backbone


@dataclass
class Layer:
    """The defaults won the search of benchmarks/metric_learning.py."""

    after: str = "backbone"  # or backbone.<submodule>, or head
    k: int = 3
    n_iter: int = 3
    eta: float = 0.2
    lam: float = 0.1
    across_ranks: bool = False


@dataclass
class Curvature:
    weight: float = 10.0
    graph: str = "embeddings"  # or layer: the graph that the layer built
    target: float | None = None
    k: int = 10
    n_iter: int = 1
    eta: float = 0.2


@dataclass
class Loss:
    name: str = "multi-similarity"  # a preset, or a class of pytorch-metric-learning
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Batch:
    size: int = 40  # over all ranks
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
        size, per_class = self.batch_shape()
        ranks = self.hardware.devices * self.hardware.nodes
        counts = {
            "optimizer.steps": self.optimizer.steps,
            "evaluation.every": self.evaluation.every,
            "evaluation.batch_size": self.evaluation.batch_size,
            "evaluation.k": self.evaluation.k,
            "layer.k": self.layer.k,
            "curvature.k": self.curvature.k,
            "batch.size": size,
            "batch.per_class": per_class,
            "hardware.devices": ranks,
        }
        for key, count in counts.items():
            check(count >= 1, f"{key} must be at least 1, not {count}")
        check(size % per_class == 0, f"batch.per_class, {per_class}, must divide the size, {size}")
        check(size % ranks == 0, f"the {ranks} devices must divide batch.size, {size}")

    def batch_shape(self) -> tuple[int, int]:
        """The images in a batch, and those of each of its classes."""
        batch = self.batch
        if self.variant == "plain":
            return batch.plain_size or batch.size, batch.plain_per_class or batch.per_class
        return batch.size, batch.per_class
