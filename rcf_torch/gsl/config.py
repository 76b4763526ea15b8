"""The settings of a structure-learning run, with their defaults."""

from dataclasses import dataclass, field
from typing import Any

from rcf_torch._runtime.errors import check, check_choice
from rcf_torch.training.flow import FlowKeys

VARIANTS = ("mlp", "knn-gcn", "slaps", "flow", "flow+loss")
# The sets that come with scikit-learn, and its loader of each.
BUILT_IN = {"wine": "load_wine", "cancer": "load_breast_cancer", "digits": "load_digits"}


@dataclass
class Data:
    name: str | None = None  # wine, cancer or digits
    path: str | None = None  # a CSV or npz file, which overrules the name
    label: str | None = None  # by default the column named label, class, target or y
    id: str | None = None  # by default the column named id, index or name
    ignore: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)  # true features that look like ids or labels
    no_label: list[str] | None = None  # labels that mean none; by default NA, nan, -1 and the like
    fill_missing: bool = False
    encoding: str = "utf-8"
    standardise: bool = True
    train: float = 0.6  # labelled rows: a count, or below 1 a share
    validation: float = 0.2  # The other labelled rows are the test.


@dataclass
class Graph:
    generator: str = "mlp-d"  # or mlp, fp
    activation: str = "tanh"  # or relu
    k: int = 10
    refresh_every: int = 1


@dataclass
class Flow(FlowKeys):
    method: str = "exact"  # for the coherence rule; or sketch, auto
    loss_weight: float = 1.0
    target: float | None = None

    def flow_options(self) -> dict[str, Any]:
        options = super().flow_options()
        return options | ({"method": self.method} if self.rule == "coherence" else {})


@dataclass
class Classifier:
    width: int = 32
    dropout: float = 0.5
    edge_dropout: float = 0.25
    rate: float = 0.01
    weight_decay: float = 5e-4


@dataclass
class Denoiser:
    width: int = 512
    dropout: float = 0.5
    edge_dropout: float = 0.5
    rate: float = 0.01  # the generator's too
    loss_weight: float = 1.0
    ratio: float = 5.0  # One entry in this many is hidden.
    zeros: float | None = None  # for sparse features: zeros hidden for each other entry


@dataclass
class Config:
    name: str = "gsl"
    output: str = "runs"
    seed: int = 0  # of the split and of the model
    variant: str = "flow+loss"
    progress: bool = True
    device: str = "auto"  # or cpu, gpu, cuda:1
    epochs: int = 2000
    warm_up: float = 0.2  # the share of the epochs that only denoise
    data: Data = field(default_factory=Data)
    graph: Graph = field(default_factory=Graph)
    flow: Flow = field(default_factory=Flow)
    classifier: Classifier = field(default_factory=Classifier)
    denoiser: Denoiser = field(default_factory=Denoiser)

    def __post_init__(self) -> None:
        check_choice("variant", self.variant, VARIANTS)
        check_choice("graph.generator", self.graph.generator, ("mlp-d", "mlp", "fp"))
        check_choice("graph.activation", self.graph.activation, ("tanh", "relu"))
        check(self.data.path or self.data.name, "set data.path to a table, or data.name")
        if not self.data.path:
            check_choice("data.name", str(self.data.name), BUILT_IN)
            for key in "label", "id", "ignore", "keep", "no_label":
                check(not getattr(self.data, key), f"data.{key} is for a file: set data.path")
        for key, size in ("train", self.data.train), ("validation", self.data.validation):
            check(size < 1 or size % 1 == 0, f"data.{key} must be a count or below 1, not {size}")
        classifier, denoiser = self.classifier, self.denoiser
        positive = {
            "epochs": self.epochs,
            "data.train": self.data.train,
            "data.validation": self.data.validation,
            "graph.k": self.graph.k,
            "graph.refresh_every": self.graph.refresh_every,
            "flow.n_iter": self.flow.n_iter,
            "classifier.width": classifier.width,
            "classifier.rate": classifier.rate,
            "denoiser.width": denoiser.width,
            "denoiser.rate": denoiser.rate,
            "denoiser.ratio": denoiser.ratio,
        }
        for key, value in positive.items():
            check(value is None or value > 0, f"{key} must be positive, not {value}")
        self.flow = self.flow.completed("flow")
        amounts = {
            "seed": self.seed,
            "classifier.weight_decay": classifier.weight_decay,
            "denoiser.loss_weight": denoiser.loss_weight,
            "denoiser.zeros": denoiser.zeros or 0,
            "flow.loss_weight": self.flow.loss_weight,
        }
        for key, value in amounts.items():
            check(value >= 0, f"{key} must be at least 0, not {value}")
        shares = {
            "warm_up": self.warm_up,
            "classifier.dropout": classifier.dropout,
            "classifier.edge_dropout": classifier.edge_dropout,
            "denoiser.dropout": denoiser.dropout,
            "denoiser.edge_dropout": denoiser.edge_dropout,
        }
        for key, share in shares.items():
            check(0 <= share < 1, f"{key} must be in [0, 1), not {share}")
