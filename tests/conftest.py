import os
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


class Engine(NamedTuple):
    backend: str
    device: str

    def __call__(self, function, *args, **options):
        """Call a public function on this engine, with CPU tensors in and out."""
        args = [moved(a, self.device) for a in args]
        options = {name: moved(value, self.device) for name, value in options.items()}
        result = function(*args, **options, backend=self.backend)
        for part in result if isinstance(result, tuple) else [result]:
            assert part.device.type == self.device
        return moved(result, "cpu")


def moved(value, device):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(moved(part, device) for part in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value


@pytest.fixture(params=[Engine(b, d) for d in DEVICES for b in ("native", "torch")], ids="-".join)
def engine(request):
    """The contract suite runs over every backend on every device."""
    return request.param


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def native(device):
    return Engine("native", device)


@pytest.fixture
def set_threads():
    """torch.set_num_threads, undone after the test."""
    threads = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def data():
    if not Path(os.environ.get("RCF_DATA", "/nowhere")).is_dir():
        pytest.skip("RCF_DATA does not name the folder of real data")
    return Path(os.environ["RCF_DATA"])
