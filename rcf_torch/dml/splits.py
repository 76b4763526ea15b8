"""The training, validation and test images, and how validation images are held out."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rcf_torch._runtime.errors import UserError

Source = str | np.ndarray  # A file, or the pixels themselves.
Labelled = list[tuple[Source, Any]]
Parts = tuple[Labelled, Labelled, Labelled]  # for training, validation and testing

# A score from fewer queries says next to nothing about which checkpoint is best.
_LEAST_QUERIES = 10
_AMPLE_QUERIES = 50


class Split(NamedTuple):
    images: list[Source]
    labels: np.ndarray  # from 0
    classes: list[str]

    @classmethod
    def of(cls, labelled: Labelled) -> "Split":
        classes, labels = np.unique([label for _, label in labelled], return_inverse=True)
        return cls([image for image, _ in labelled], labels, [str(name) for name in classes])

    def select(self, positions: list[int]) -> "Split":
        """Some of the images, with the classes that remain in their order."""
        remaining, labels = np.unique(self.labels[positions], return_inverse=True)
        images = [self.images[position] for position in positions]
        return Split(images, labels, [self.classes[label] for label in remaining])


class Splits(NamedTuple):
    train: Split
    validation: Split
    test: Split


def divide(labelled: Labelled, classes: Iterable[Any]) -> tuple[Labelled, Labelled]:
    """The images of `classes`, and the others."""
    chosen = set(classes)
    return [x for x in labelled if x[1] in chosen], [x for x in labelled if x[1] not in chosen]


def draw_classes(train: Labelled, share: float) -> list[Any]:
    """That share of the classes, at least two, and the same ones for every seed."""
    classes = _shuffled_classes(train)
    return classes[: max(2, round(share * len(classes)))]


def hold_out_classes(train: Labelled, share: float) -> tuple[Labelled, Labelled] | None:
    """Validation and training images of different classes, or None if too few can be spared.

    Where the drawn classes are too small to rank checkpoints, further ones join them.
    """
    sizes = collections.Counter(label for _, label in train)
    wanted = max(_LEAST_QUERIES, min(_AMPLE_QUERIES, share * len(train) / 2))
    chosen = draw_classes(train, share)
    most_classes = min(len(sizes) - 2, max(len(chosen), len(sizes) // 2))
    spare = [name for name in _shuffled_classes(train)[len(chosen) :] if sizes[name] > 1]
    while spare and not _can_rank([sizes[name] for name in chosen], wanted):
        chosen.append(spare.pop(0))
        chosen = [name for name in chosen if sizes[name] > 1]
        if len(chosen) > most_classes:
            chosen.remove(min(chosen, key=sizes.__getitem__))
    if len(chosen) > most_classes or not _can_rank([sizes[name] for name in chosen], wanted):
        return None
    return divide(train, chosen)


def hold_out_images(train: Labelled, share: float) -> tuple[Labelled, Labelled]:
    """Validation and training images of the same classes, each of which keeps two to train on."""
    positions_by_class = collections.defaultdict(list)
    for position in np.random.RandomState(0).permutation(len(train)).tolist():
        positions_by_class[train[position][1]].append(position)
    least = max(2, -(-_LEAST_QUERIES // len(positions_by_class)))
    held_out = set()
    for positions in positions_by_class.values():
        count = min(max(least, round(share * len(positions))), len(positions) - 2)
        if count >= 2:  # A lone image would have nothing to retrieve.
            held_out.update(positions[:count])
    return (
        [item for position, item in enumerate(train) if position in held_out],
        [item for position, item in enumerate(train) if position not in held_out],
    )


def check_validation(validation: Split) -> None:
    if not _can_rank(np.bincount(validation.labels).tolist(), _LEAST_QUERIES):
        raise UserError(
            f"{len(validation.images)} validation images in {len(validation.classes)} classes "
            f"cannot choose a checkpoint: that takes {_LEAST_QUERIES} different images that share "
            "their class with another, and not nearly all of one class. Add images, or set "
            "data.validation_share=0 to test the last step"
        )


def _shuffled_classes(labelled: Labelled) -> list[Any]:
    classes = sorted({label for _, label in labelled})
    return [classes[i] for i in np.random.RandomState(0).permutation(len(classes))]


def _can_rank(class_sizes: list[int], wanted: float) -> bool:
    """Whether there are enough queries, also outside the largest class, for scores to differ."""
    queries = sorted(size for size in class_sizes if size > 1)
    return sum(queries) >= wanted and sum(queries[:-1]) >= wanted / 3
