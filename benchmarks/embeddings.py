"""Six labelled sets of vectors. Those that a network embeds are kept in the folder RCF_CACHE."""

import csv
import gzip
import io
import os
import tarfile
from functools import cache
from pathlib import Path

import inputs
import numpy as np
import torch
from PIL import Image

CACHE = Path(os.environ.get("RCF_CACHE", Path.home() / ".cache/rcf_torch"))


def images_in(archive):
    """Each image with the name of its folder."""
    with tarfile.open(inputs.data() / archive) as tar:
        for member in tar:
            if member.isfile():
                image = Image.open(io.BytesIO(tar.extractfile(member).read()))
                yield image, Path(member.name).parent.name


@torch.no_grad()
def caltech():
    """Pooled features of a pretrained ResNet-18, at 128 px."""
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, 128, 128)}
    transform = timm.data.create_transform(**settings | {"crop_pct": 1.0, "crop_mode": "squash"})
    images, labels = zip(*images_in("images/caltech101_128px.tar"), strict=True)
    pixels = torch.stack([transform(image.convert("RGB")) for image in images])
    return torch.cat([model(batch) for batch in pixels.split(64)]).numpy(), labels


def banking():
    """The training and the test questions, embedded by all-MiniLM-L6-v2."""
    from sentence_transformers import SentenceTransformer

    rows = []
    for part in "train", "test":
        with gzip.open(inputs.data() / f"texts/banking77_{part}.csv.gz", "rt", newline="") as file:
            rows += csv.DictReader(file)
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    return model.encode([row["text"] for row in rows]), [row["category"] for row in rows]


def mnist():
    labels = gzip.decompress((inputs.data() / "vectors/t10k-labels-idx1-ubyte.gz").read_bytes())
    return inputs.mnist().numpy(), np.frombuffer(labels, np.uint8, offset=8)


def medical():
    images, labels = zip(*images_in("vectors/medical_mnist_6000.tar.gz"), strict=True)
    return np.float32([np.ravel(image.convert("L")) for image in images]) / 255, labels


def arrays(name):
    with np.load(inputs.data() / "vectors" / name) as file:
        return file["X"], file["y"]


SETS = {
    "Caltech-101": caltech,
    "Banking77": banking,
    "MNIST": mnist,
    "USPS": lambda: arrays("usps.npz"),
    "Medical MNIST": medical,
    "20News": lambda: arrays("20news10.npz"),
}
TUNING, HELD_OUT = ("Caltech-101", "USPS", "20News"), ("Banking77", "MNIST", "Medical MNIST")


@cache
def load(name):
    """Float32 vectors (n, d), and labels from 0."""
    if not (path := CACHE / f"{name}.npz").exists():
        vectors, labels = SETS[name]()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, X=np.float32(vectors), y=np.unique(labels, return_inverse=True)[1])
    with np.load(path) as file:
        return file["X"], file["y"]
