"""Keeping copies of one image from standing on both sides of a split, or retrieving each other."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import torch

from rcf_torch._runtime.errors import notify
from rcf_torch.dml.images import read_image
from rcf_torch.dml.splits import Source, Split, Splits
from rcf_torch.training.progress import track


def digests(split: Split, progress: bool) -> list[str]:
    """A hash of each image's pixels. This also finds a corrupt image before training starts."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        hashed = pool.map(_digest, split.images)
        return list(track(hashed, "Checking images", len(split.images), progress))


def separate(splits: Splits, keep_repeats: bool, progress: bool) -> tuple[Splits, list[str]]:
    """The splits with no image in two of them, and the digests of all that training will see.

    A shared image stays in the test set, or else in the validation set.
    """
    test, tested = without_copies(splits.test, "test", [], keep_repeats, progress)
    validation, validated = without_copies(
        splits.validation, "validation", tested, keep_repeats, progress
    )
    train, trained = without_copies(splits.train, "training", tested + validated, True, progress)
    return Splits(train, validation, test), trained + validated


def without_copies(
    split: Split, purpose: str, taken: Iterable[str], keep_repeats: bool, progress: bool
) -> tuple[Split, list[str]]:
    """The images whose digest is not `taken`, and their digests."""
    found, excluded = digests(split, progress), set(taken)
    kept, copies = [], []
    for position, digest in enumerate(found):
        if digest in excluded:
            copies.append(split.images[position])
            continue
        kept.append(position)
        if not keep_repeats:
            excluded.add(digest)
    if copies:
        example = f", such as {copies[0]}," if isinstance(copies[0], str) else ""
        notify(f"{len(copies)} {purpose} images{example} are left out as copies of others")
    return split.select(kept), [found[position] for position in kept]


def _digest(source: Source) -> str:
    return hashlib.sha256(read_image(source, draft=True).tobytes()).hexdigest()[:16]
