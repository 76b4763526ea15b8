"""Deep metric learning with the flow layer: what train_dml.py runs."""

from rcf_torch._runtime.extras import require

require(
    "dml",
    "lightning",
    "matplotlib",
    "omegaconf",
    "pytorch_metric_learning",
    "sklearn",
    "tensorboard",
    "timm",
)
