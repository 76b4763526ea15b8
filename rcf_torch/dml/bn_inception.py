"""BN-Inception (Ioffe and Szegedy, 2015), registered with timm as ``bn_inception``.

Its parameter names are those of the standard ImageNet weight file. Those weights expect BGR from 0
to 255, less a mean. The data configuration gives that scale in RGB order, as timm's transforms
need, and the model swaps the channels itself.
"""

from typing import Any, NamedTuple

import torch
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn
from torch.nn import functional

default_cfgs = generate_default_cfgs(
    {
        "bn_inception.in1k": {
            "url": "http://data.lip6.fr/cadene/pretrainedmodels/bn_inception-52deb4733.pth",
            "input_size": (3, 224, 224),
            "crop_pct": 224 / 256,
            "interpolation": "bilinear",
            "mean": (128 / 255, 117 / 255, 104 / 255),
            "std": (1 / 255,) * 3,
            "num_classes": 1000,
            "first_conv": "conv1_7x7_s2",
            "classifier": "last_linear",
        }
    }
)


class _Block(NamedTuple):
    """The widths of the branches. A block without a direct branch halves the resolution."""

    direct: int
    single: tuple[int, int]
    double: tuple[int, int]
    pooled: int


_BLOCKS = {
    "inception_3a": _Block(64, (64, 64), (64, 96), 32),
    "inception_3b": _Block(64, (64, 96), (64, 96), 64),
    "inception_3c": _Block(0, (128, 160), (64, 96), 0),
    "inception_4a": _Block(224, (64, 96), (96, 128), 128),
    "inception_4b": _Block(192, (96, 128), (96, 128), 128),
    "inception_4c": _Block(160, (128, 160), (128, 160), 128),
    "inception_4d": _Block(96, (128, 192), (160, 192), 128),
    "inception_4e": _Block(0, (128, 192), (192, 256), 0),
    "inception_5a": _Block(352, (192, 320), (160, 224), 128),
    "inception_5b": _Block(352, (192, 320), (192, 224), 128),
}


class BNInception(nn.Module):
    """Each block's output passes a submodule of its name, such as ``inception_4e``, for hooks."""

    def __init__(self, num_classes: int = 1000, in_chans: int = 3) -> None:
        super().__init__()
        self._add("conv1_7x7_s2", in_chans, 64, 7, stride=2)
        self._add("conv2_3x3_reduce", 64, 64, 1)
        self._add("conv2_3x3", 64, 192, 3)
        width = 192
        for name, (direct, single, double, pooled) in _BLOCKS.items():
            stride = 1 if direct else 2
            if direct:
                self._add(f"{name}_1x1", width, direct, 1)
            self._add(f"{name}_3x3_reduce", width, single[0], 1)
            self._add(f"{name}_3x3", *single, 3, stride)
            self._add(f"{name}_double_3x3_reduce", width, double[0], 1)
            self._add(f"{name}_double_3x3_1", *double, 3)
            self._add(f"{name}_double_3x3_2", double[1], double[1], 3, stride)
            if pooled:
                self._add(f"{name}_pool_proj", width, pooled, 1)
            self.add_module(name, nn.Identity())
            width = direct + single[1] + double[1] + (pooled or width)
        self.num_classes, self.num_features, self.head_hidden_size = num_classes, width, width
        self.last_linear = nn.Linear(width, num_classes) if num_classes else nn.Identity()

    def _add(self, name: str, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        self.add_module(name, nn.Conv2d(inputs, outputs, size, stride, size // 2))
        self.add_module(f"{name}_bn", nn.BatchNorm2d(outputs))

    def _run(self, x: Tensor, prefix: str, *names: str) -> Tensor:
        for name in names:
            convolution, norm = (getattr(self, f"{prefix}_{name}{end}") for end in ("", "_bn"))
            x = norm(convolution(x)).relu_()
        return x

    def forward_features(self, x: Tensor) -> Tensor:
        x = _halve(self._run(x.flip(1), "conv1", "7x7_s2"))
        x = _halve(self._run(x, "conv2", "3x3_reduce", "3x3"))
        for name, block in _BLOCKS.items():
            branches = [
                self._run(x, name, "3x3_reduce", "3x3"),
                self._run(x, name, "double_3x3_reduce", "double_3x3_1", "double_3x3_2"),
            ]
            if block.direct:
                pool = functional.max_pool2d if name == "inception_5b" else functional.avg_pool2d
                pooled = self._run(pool(x, 3, 1, 1), name, "pool_proj")
                branches = [self._run(x, name, "1x1"), *branches, pooled]
            else:
                branches.append(_halve(x))
            x = getattr(self, name)(torch.cat(branches, 1))
        return x

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        pooled = x.mean((2, 3))
        return pooled if pre_logits else self.last_linear(pooled)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


def _halve(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 3, 2, ceil_mode=True)


def _load_weights(model: BNInception, source: dict[str, Any]) -> None:
    # timm would skip the checksum, which is all that protects a download over plain HTTP.
    if source.get("file"):
        stored = torch.load(source["file"], map_location="cpu", weights_only=True)
    else:
        stored = torch.hub.load_state_dict_from_url(
            source["url"], map_location="cpu", check_hash=True, weights_only=True
        )
    weights = {}
    for key, value in stored.items():
        # Older files store batch norm as (1, C), and call the classifier fc.
        name = "last_linear" + key[2:] if key.startswith("fc.") else key
        weights[name] = value.squeeze(0) if "_bn." in name and value.dim() == 2 else value
    if model.num_classes != 1000:
        weights = {key: value for key, value in weights.items() if "last_linear" not in key}
        weights |= model.last_linear.state_dict(prefix="last_linear.")
    model.load_state_dict(weights)


@register_model
def bn_inception(pretrained: bool = False, **options: Any) -> BNInception:
    model: Any = build_model_with_cfg(BNInception, "bn_inception", False, **options)
    if pretrained:
        _load_weights(model, model.pretrained_cfg)
    return model
