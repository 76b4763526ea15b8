"""Images in a folder for each class, perhaps under train/, valid/ and test/."""

import collections
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from rcf_torch._runtime.errors import check, notify
from rcf_torch.dml.splits import Labelled, Parts, divide
from rcf_torch.files.split_names import split_named

_IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".ppm", ".pgm"),
}
_UNREADABLE_SUFFIXES = {".heic", ".heif"}


def read(root: Path, split_rule: str) -> Parts:
    """The training images, those of a validation folder if there is one, and the test images."""
    files = [path.relative_to(root) for path in _walk(root)]
    images = [file for file in files if file.suffix.lower() in _IMAGE_SUFFIXES]
    by_folder = _by_split_folder if split_rule == "auto" else _by_train_and_test_folder
    train, validation, test = by_folder(root, images) or _by_halves(root, images)
    used = {source for source, _ in train + validation + test}
    if left_out := [file for file in files if str(root / file) not in used]:
        notify(
            f"{len(left_out)} images, such as {root / left_out[0]}, are left out: they are in HEIC "
            "format, or in no class folder of the training, validation or test set"
        )
    return train, validation, test


def class_key(name: str) -> str:
    """What two spellings of a class, such as "Red shoes" and "test/red_shoes", have in common."""
    name = _split_and_class(Path(name))[1] or name
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            yield from _walk(path)
        elif path.suffix.lower() in _IMAGE_SUFFIXES | _UNREADABLE_SUFFIXES:
            yield path


def _class_folders(root: Path, images: list[Path], folder: str = "") -> Labelled:
    """Each folder under root/folder that holds images, at any depth, is a class."""
    inside = [image.relative_to(folder) for image in images if image.is_relative_to(folder)]
    return [(str(root / folder / f), f.parent.as_posix()) for f in inside if f.parent.name]


def _by_halves(root: Path, images: list[Path]) -> Parts:
    """The first half of the classes by name trains."""
    labelled = _class_folders(root, images)
    check(labelled, f"{root} holds no folders of JPEG, PNG or other common images")
    classes = sorted({label for _, label in labelled})
    train, test = divide(labelled, classes[: (len(classes) + 1) // 2])
    return train, [], test


def _by_split_folder(root: Path, images: list[Path]) -> Parts | None:
    """None unless the folders' names set training images apart from others."""
    places = {folder: _split_and_class(folder) for folder in {image.parent for image in images}}
    found: dict[str | None, Labelled] = collections.defaultdict(list)
    for image in images:
        split, name = places[image.parent]
        if name:
            found[split].append((str(root / image), name))
    train, validation, test = found["train"], found["validation"], found["test"]
    classes = {name for _, name in train}
    if len(classes) < 2 or {split for split, _ in places.values()} <= {"train", None}:
        return None  # One folder named train may hold pictures of trains.
    check(
        validation or test,
        f"the test images of {root} are not in class folders: point data.root at the training "
        "folder to have its classes split",
    )
    if not test:
        validation, test = [], validation
    return train, _respelled(validation, classes), _respelled(test, classes)


def _by_train_and_test_folder(root: Path, images: list[Path]) -> Parts | None:
    """The split that runs stored by 0.2.0 were trained with, which knew only these names."""
    names = {path.name.lower(): path.name for path in root.iterdir() if path.is_dir()}
    if "train" in names and (tested := names.get("test", names.get("val"))):
        return (
            _class_folders(root, images, names["train"]),
            [],
            _class_folders(root, images, tested),
        )
    return None


def _split_and_class(folder: Path) -> tuple[str | None, str]:
    """("train", "cat") for train/cat, for cat/train, and for an archive's train/train/cat."""
    names = folder.parts
    depth = next((depth for depth, name in enumerate(names) if split_named(name)), None)
    if depth is None:
        return None, folder.as_posix()
    above, below = names[:depth], names[depth + 1 :]
    if len(below) > 1 and below[0] == names[depth]:
        below = below[1:]
    return split_named(names[depth]), "/".join(above + below)


def _respelled(labelled: Labelled, training_classes: set[str]) -> Labelled:
    """With each class spelled as in the training set, where it is there."""
    spelling = {class_key(name): name for name in sorted(training_classes)}
    return [
        (image, name if name in training_classes else spelling.get(class_key(name), name))
        for image, name in labelled
    ]
