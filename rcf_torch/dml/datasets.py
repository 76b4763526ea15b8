"""Data sets as lists of labelled images, split into disjoint classes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from pytorch_metric_learning import datasets as pml_datasets

from rcf_torch.dml.config import Data
from rcf_torch.errors import UserError, check, check_choice

Source = str | np.ndarray  # A file, or the pixels themselves.
Labelled = list[tuple[Source, Any]]

_IMAGE_SUFFIXES = ".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"


class Split(NamedTuple):
    images: list[Source]
    labels: np.ndarray  # from 0
    classes: list[str]

    @classmethod
    def of(cls, labelled: Labelled) -> "Split":
        classes, labels = np.unique([label for _, label in labelled], return_inverse=True)
        return cls([image for image, _ in labelled], labels, [str(name) for name in classes])


class Splits(NamedTuple):
    train: Split
    validation: Split
    test: Split


def load(config: Data) -> Splits:
    """The validation classes are taken from the training classes, the same ones for every seed."""
    check_choice("data.name", config.name, ["digits", *_READERS])
    train, test = _digits() if config.name == "digits" else _read(config)
    classes = sorted({label for _, label in train})
    held_out = max(2, round(config.validation_share * len(classes)))
    held_out = held_out if config.validation_share else 0
    check(
        len(classes) - held_out >= 2 and len({label for _, label in test}) >= 2,
        f"{config.root or config.name} has too few classes: training, validation and testing need "
        "two each (data.validation_share=0 does without validation)",
    )
    chosen = {classes[i] for i in np.random.RandomState(0).permutation(len(classes))[:held_out]}
    validation, train = _divide(train, chosen)
    return Splits(Split.of(train), Split.of(validation), Split.of(test))


def _read(config: Data) -> tuple[Labelled, Labelled]:
    check(config.root, f"set data.root to the folder that holds the {config.name} data")
    root = Path(str(config.root)).expanduser()
    check(root.is_dir(), f"data.root: there is no folder {root}")
    try:
        return _READERS[config.name](root)
    except FileNotFoundError as error:
        raise UserError(f"the {config.name} data lack {error.filename}") from error


def _divide(labelled: Labelled, classes: Iterable[Any]) -> tuple[Labelled, Labelled]:
    chosen = set(classes)
    return [x for x in labelled if x[1] in chosen], [x for x in labelled if x[1] not in chosen]


def _digits() -> tuple[Labelled, Labelled]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = (digits.images * (255 / 16)).astype(np.uint8)
    return _divide(list(zip(pixels, digits.target.tolist(), strict=True)), range(5))


def _class_folders(root: Path) -> Labelled:
    """Each folder that holds images, at any depth, is a class."""
    files = (path.relative_to(root) for path in _walk(root))
    labelled: Labelled = [(str(root / f), f.parent.as_posix()) for f in files if f.parent.name]
    check(labelled, f"{root} holds no folders of images")
    return labelled


def _walk(folder: Path) -> Iterable[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            yield from _walk(path)
        elif path.suffix.lower() in _IMAGE_SUFFIXES:
            yield path


def _folder(root: Path) -> tuple[Labelled, Labelled]:
    parts = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    if "train" in parts and (tested := parts.get("test", parts.get("val"))):
        train, test = _class_folders(parts["train"]), _class_folders(tested)
        if both := {label for _, label in train} & {label for _, label in test}:
            raise UserError(
                f"the class {min(both)!r} is in both {parts['train']} and {tested}, but test "
                "classes must be unseen; point data.root at one folder to have its classes split"
            )
        return train, test
    labelled = _class_folders(root)
    classes = sorted({label for _, label in labelled})
    return _divide(labelled, classes[: (len(classes) + 1) // 2])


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
    return _divide(labelled, range(1, 99))


def _annotated(annotations: Path, folder: Path, column: str) -> Labelled:
    with annotations.open("rb") as file:
        table = scipy.io.loadmat(file, squeeze_me=True)["annotations"]
    return [(str(folder / row[column]), int(row["class"])) for row in table]


_READERS = {
    "folder": _folder,
    "cub": _archive_reader(pml_datasets.CUB, "CUB_200_2011"),
    "cars": _cars,
    "sop": _archive_reader(pml_datasets.StanfordOnlineProducts, "Stanford_Online_Products"),
}
