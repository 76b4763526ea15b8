"""Data sets as lists of labelled images, split for training, validation and testing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from pytorch_metric_learning import datasets as pml_datasets

from rcf_torch._runtime.errors import UserError, check, check_choice
from rcf_torch.dml import folders, splits
from rcf_torch.dml.config import Data
from rcf_torch.dml.splits import Labelled, Parts, Split, Splits, divide


def load(config: Data) -> Splits:
    """The three splits, which are the same for every seed. No image is opened."""
    check_choice("data.name", config.name, ["digits", "folder", *_BENCHMARKS])
    train, validation, test = _read(config)
    check(
        len(_classes(train)) >= 2 and len(_classes(test)) >= 2,
        f"{config.root or config.name} has too few classes: training and testing need two each. "
        "With fewer than four, put photos of every class in both train/ and test/",
    )
    share = config.validation_share
    if not share:
        validation = []
    elif config.split_rule == "0.2.0":
        validation, train = divide(train, splits.draw_classes(train, share))
    elif validation:
        check(
            share == Data.validation_share,
            f"data.validation_share would have no effect, as {config.root} has a validation "
            f"folder: leave it at {Data.validation_share}, or set it to 0 to do without validation",
        )
    elif _classes(train) & _classes(test):
        validation, train = splits.hold_out_images(train, share)
    else:
        validation, train = splits.hold_out_classes(train, share) or splits.hold_out_images(
            train, share
        )
    return Splits(Split.of(train), Split.of(validation), Split.of(test))


def _classes(labelled: Labelled) -> set[Any]:
    return {label for _, label in labelled}


def _read(config: Data) -> Parts:
    """The training images, the data set's own validation images if any, and the test images."""
    if config.name == "digits":
        train, test = _digits()
        return train, [], test
    check(config.root, f"set data.root to the folder that holds the {config.name} data")
    root = Path(str(config.root)).expanduser()
    check(root.is_dir(), f"data.root: there is no folder {root}")
    if config.name == "folder":
        return folders.read(root, config.split_rule)
    try:
        train, test = _BENCHMARKS[config.name](root)
    except FileNotFoundError as error:
        raise UserError(f"the {config.name} data lack {error.filename}") from error
    return train, [], test


def _digits() -> tuple[Labelled, Labelled]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = (digits.images * (255 / 16)).astype(np.uint8)
    return divide(list(zip(pixels, digits.target.tolist(), strict=True)), range(5))


def _from_pml(dataset: Any, root: Path) -> tuple[Labelled, Labelled]:
    parts = (dataset(str(root), split) for split in ("train", "test"))
    train, test = (list(zip(part.paths, part.labels, strict=True)) for part in parts)
    return train, test


def _archive_reader(dataset: Any, top_folder: str) -> Callable[[Path], tuple[Labelled, Labelled]]:
    """For `root` as the archive's top folder, or as the folder it was unpacked in."""
    return lambda root: _from_pml(dataset, root.parent if root.name == top_folder else root)


def _cars(root: Path) -> tuple[Labelled, Labelled]:
    if (root / "names.csv").exists():  # Kaggle's layout
        return _from_pml(pml_datasets.Cars196, root)
    if (root / "devkit").is_dir() and not (root / "cars_annos.mat").exists():
        name = "cars_test_annos_withlabels.mat"
        found = [path for path in (root / name, root / "devkit" / name) if path.exists()]
        check(found, f"the devkit's test images have no labels: put {name} in {root}")
        labelled = _annotated(root / "devkit/cars_train_annos.mat", root / "cars_train", "fname")
        labelled += _annotated(found[0], root / "cars_test", "fname")
    else:
        labelled = _annotated(root / "cars_annos.mat", root, "relative_im_path")
    return divide(labelled, range(1, 99))


def _annotated(annotations: Path, folder: Path, column: str) -> Labelled:
    with annotations.open("rb") as file:
        table = scipy.io.loadmat(file, squeeze_me=True)["annotations"]
    return [(str(folder / row[column]), int(row["class"])) for row in table]


_BENCHMARKS = {
    "cub": _archive_reader(pml_datasets.CUB, "CUB_200_2011"),
    "cars": _cars,
    "sop": _archive_reader(pml_datasets.StanfordOnlineProducts, "Stanford_Online_Products"),
}
