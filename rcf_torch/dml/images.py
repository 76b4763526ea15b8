"""Reading images, and preparing them as their backbone expects."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import timm.data
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms
from tqdm.auto import tqdm

from rcf_torch.dml.config import Data
from rcf_torch.dml.datasets import Source, Split
from rcf_torch.errors import UserError


def _open(source: Source, draft: bool = False) -> Image.Image:
    if not isinstance(source, str):
        return Image.fromarray(source).convert("RGB")
    try:
        with Image.open(source) as image:
            if draft:  # Reads all of a JPEG's data, but decodes an eighth of its width.
                image.draft("RGB", (1, 1))
            return image.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"cannot read the image {source}: {error}") from error


def verify(splits: Iterable[Split], progress: bool) -> None:
    """Find a missing or corrupt image before training, and not hours into it."""
    sources = [source for split in splits for source in split.images]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        sizes = pool.map(lambda source: _open(source, draft=True).size, sources)
        for _ in tqdm(sizes, "Checking images", len(sources), leave=False, disable=not progress):
            pass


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
        image, label = _open(self.split.images[index]), int(self.split.labels[index])
        if seed is None:
            return self.for_testing(image), label
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self.for_training(image), label
