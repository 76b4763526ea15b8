"""Reading images, and preparing them as their backbone expects."""

from typing import Any

import numpy as np
import timm.data
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torchvision import transforms

from rcf_torch._runtime.errors import UserError
from rcf_torch.dml.config import Data
from rcf_torch.dml.splits import Source, Split

_LEAST_DRAFT_SIDE = 16  # Smaller drafts of different images could be equal.


def read_image(source: Source, draft: bool = False) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8-bit RGB, and white where it is transparent.

    A `draft` reads all of a JPEG's data, but decodes as little as an eighth of its width.
    """
    if not isinstance(source, str):
        return Image.fromarray(source).convert("RGB")
    try:
        with Image.open(source) as image:
            if draft:
                image.draft("RGB", (_LEAST_DRAFT_SIDE, _LEAST_DRAFT_SIDE))
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"cannot read the image {source}: {error}") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        pixels, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not (pixels.min() >= 0 and pixels.max() <= white):
            raise ValueError(f"its values are not between 0 and {white}; save it with 8 or 16 bits")
        image = Image.fromarray((pixels * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image.convert("RGB")


class Images(torch.utils.data.Dataset[tuple[Tensor, int]]):
    """Indexed by position for testing, and by (position, seed of the augmentation) for training."""

    def __init__(self, split: Split, backbone: nn.Module, config: Data) -> None:
        self.split = split
        expected = timm.data.resolve_model_data_config(backbone)
        size = expected["input_size"][1:]
        mode = timm.data.str_to_interp_mode(expected["interpolation"])
        resize = transforms.Resize(config.resize or int(min(size) / expected["crop_pct"]), mode)
        finish = transforms.ToTensor(), transforms.Normalize(expected["mean"], expected["std"])
        crop = transforms.RandomResizedCrop(size, (config.least_crop_area, 1), interpolation=mode)
        flip = transforms.RandomHorizontalFlip(0.5 if config.flip else 0)
        self.for_training = transforms.Compose([resize, crop, flip, *finish])
        self.for_testing = (
            transforms.Compose([resize, transforms.CenterCrop(size), *finish])
            if config.resize
            else timm.data.create_transform(**expected)  # Some backbones squash or pad.
        )

    def __len__(self) -> int:
        return len(self.split.images)

    def __getitem__(self, key: Any) -> tuple[Tensor, int]:
        index, seed = key if isinstance(key, tuple) else (key, None)
        image, label = read_image(self.split.images[index]), int(self.split.labels[index])
        if seed is None:
            return self.for_testing(image), label
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self.for_training(image), label
