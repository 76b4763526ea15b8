"""Folders of photos: how they are split, what is kept out of training, and how they are read."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rcf_torch._runtime.errors import Notice, UserError
from rcf_torch.dml import datasets, duplicates, splits, testing
from rcf_torch.dml.config import Data
from rcf_torch.dml.images import read_image


def photos(root, folders, count=8):
    random = np.random.default_rng(0)
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for i in range(count):
            pixels = random.integers(256, size=(8, 8, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(root / folder / f"{i}.png")


def split_of(root, **settings):
    return datasets.load(Data("folder", str(root), **settings))


def protocol(found):
    return testing.describe(found.test, found.train.classes + found.validation.classes)["tested on"]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}", "valid/{}"),
        ("Training/{}", "Validation/{}"),
        ("training_set/{}", "test_set/{}"),
        ("train2017/{}", "val2017/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("images/TRAIN/{}", "images/Testing/{}"),
        ("{}/train", "{}/dev"),
    ],
)
def test_split_folders_with_the_same_classes(tmp_path, train, test):
    photos(tmp_path, map(train.format, ["hat", "red shoe", "sock"]))
    photos(tmp_path, map(test.format, ["hat", "Red_Shoe", "sock"]), count=3)
    found = split_of(tmp_path)
    assert protocol(found) == "the same classes as in training"
    assert found.train.classes == found.validation.classes == found.test.classes
    assert [len(split.images) for split in found] == [12, 12, 9]
    assert Path(found.test.images[0]).is_relative_to(tmp_path / test.format("").split("/")[0])


def test_a_validation_folder_beside_a_test_folder_validates(tmp_path):
    photos(tmp_path, [f"{part}/{name}" for part in ("train", "val", "test") for name in "ab"])
    parents = [{Path(image).parts[-3] for image in split.images} for split in split_of(tmp_path)]
    assert parents == [{"train"}, {"val"}, {"test"}]
    with pytest.raises(UserError, match="validation_share would have no effect"):
        split_of(tmp_path, validation_share=0.5)


def test_unseen_and_partly_seen_classes(tmp_path):
    photos(tmp_path, ["Train/a", "Train/b/x", "test/c", "test/d"], count=1)
    found = split_of(tmp_path, validation_share=0)
    assert [split.classes for split in found] == [["a", "b/x"], [], ["c", "d"]]
    assert protocol(found) == "unseen classes"
    (tmp_path / "test/c").rename(tmp_path / "test/a")
    assert "1 of them seen" in protocol(split_of(tmp_path, validation_share=0))


def test_with_few_classes_some_of_their_images_validate(tmp_path):
    photos(tmp_path, "abcde")
    found = split_of(tmp_path)
    assert [split.classes for split in found] == [[*"abc"], [*"abc"], [*"de"]]
    assert not set(found.train.images) & set(found.validation.images)


def test_runs_of_the_last_release_keep_their_split(tmp_path):
    photos(tmp_path, ["testing/a", "testing/b", "training/a", "training/b"], count=1)
    found = split_of(tmp_path, validation_share=0, split_rule="0.2.0")
    assert found.test.classes == ["training/a", "training/b"]
    assert protocol(found) == "the same classes as in training"
    (tmp_path / "testing").rename(tmp_path / "Test")
    (tmp_path / "training").rename(tmp_path / "train")
    found = split_of(tmp_path, validation_share=0, split_rule="0.2.0")
    assert found.test.images == [str(tmp_path / f"Test/{name}/0.png") for name in "ab"]


def test_a_class_of_trains_is_no_split(tmp_path):
    photos(tmp_path, ["bus", "car", "test", "train"], count=1)
    assert split_of(tmp_path, validation_share=0).test.classes == ["test", "train"]


def test_images_that_are_left_out_are_named(tmp_path):
    photos(tmp_path, ["a", "b", "c", "d"], count=1)
    (tmp_path / "a/phone.HEIC").touch()
    with pytest.warns(Notice, match="phone.HEIC"):
        split_of(tmp_path, validation_share=0)


@given(st.lists(st.integers(1, 60), min_size=4, max_size=30))
def test_validation_is_usable_or_refused(sizes):
    train = [(f"{label}/{i}", label) for label, size in enumerate(sizes) for i in range(size)]
    validation, rest = splits.hold_out_classes(train, 0.2) or splits.hold_out_images(train, 0.2)
    assert sorted(validation + rest) == sorted(train)
    assert len({label for _, label in rest}) >= len(sizes) // 2
    held_out = splits.Split.of(validation)
    queries = sorted(size for size in np.bincount(held_out.labels) if size > 1)
    if sum(queries) >= 10 and sum(queries[:-1]) >= 4:
        splits.check_validation(held_out)
    else:
        with pytest.raises(UserError, match="validation_share=0"):
            splits.check_validation(held_out)


def test_tiny_validation_classes_give_way_to_larger_ones():
    sizes = [60, 5, 1, 30, 12, 45, 8, 20, 2, 25]
    train = [(f"{label}/{i}", label) for label, size in enumerate(sizes) for i in range(size)]
    assert [sizes[label] for label in splits.draw_classes(train, 0.2)] == [1, 2]
    assert len(splits.hold_out_classes(train, 0.2)[0]) >= 20


def test_copies_of_test_images_are_not_trained_on(tmp_path):
    photos(tmp_path, ["a", "b", "c", "d"], count=3)
    Image.open(tmp_path / "c/0.png").save(tmp_path / "a/saved again.bmp")
    shutil.copy(tmp_path / "d/1.png", tmp_path / "d/twice.png")
    with pytest.warns(Notice, match="left out as copies"):
        found, digests = duplicates.separate(split_of(tmp_path, validation_share=0), False, False)
    assert [len(split.images) for split in found] == [6, 0, 6]
    assert str(tmp_path / "c/0.png") in found.test.images
    assert len(set(digests)) == 6


def test_small_jpegs_that_differ_only_in_detail_are_no_copies(tmp_path):
    stripes = np.resize(np.uint8([0, 255]), (8, 8))
    for name, pixels in ("a.jpg", stripes), ("b.jpg", stripes.T):
        Image.fromarray(pixels).save(tmp_path / name)
    split = splits.Split.of([(str(path), 0) for path in tmp_path.iterdir()])
    assert len(set(duplicates.digests(split, progress=False))) == 2


@pytest.mark.parametrize("draft", [False, True])
def test_photos_are_upright(tmp_path, draft):
    upright = np.zeros((64, 32), np.uint8)
    upright[:32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn it clockwise to view it.
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.jpg", exif=exif)
    pixels = np.asarray(read_image(str(tmp_path / "a.jpg"), draft))
    assert pixels.shape[0] == 2 * pixels.shape[1]
    assert pixels[0].min() > 240
    assert pixels[-1].max() < 15


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        *((f"a.{kind}", np.uint16([[0, 257 * 51, 65535]])) for kind in ("png", "tif", "pgm")),
        ("a.tif", np.float32([[0, 0.2, 1]])),
        ("a.png", np.uint8([[[0, 0, 0, 255], [0, 0, 0, 204], [0, 0, 0, 0]]])),
    ],
)
def test_deep_and_transparent_images_keep_their_shades(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.asarray(read_image(str(tmp_path / name)))[0, :, 0].tolist() == [0, 51, 255]


def test_an_image_with_no_known_white_is_refused(tmp_path):
    Image.fromarray(np.float32([[-1000, 3000]])).save(tmp_path / "scan.tif")
    with pytest.raises(UserError, match="not between 0 and 1"):
        read_image(str(tmp_path / "scan.tif"))
