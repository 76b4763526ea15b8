"""rcf info."""

import importlib.metadata
import importlib.util

import torch

from rcf_torch.engines import native

_INSTRUCTIONS = {"generic": "the platform's baseline", "avx2": "AVX2 and FMA", "avx512": "AVX-512"}


def describe() -> str:
    build = native.cpu and native.cpu.__name__.rpartition(".")[2]
    has_kernels = build and importlib.util.find_spec("_rcf_native.cuda")
    gpus = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
    facts = {
        "rcf_torch": importlib.metadata.version("rcf_torch"),
        "torch": torch.__version__,
        "backend": "native" if build else "PyTorch fallback; reinstall with a C++ compiler",
        "vector instructions": _INSTRUCTIONS.get(build, "torch's own"),
        "threads": torch.get_num_threads(),
        "CUDA kernels": "built" if has_kernels else "not built; they need nvcc at install time",
        "CUDA in torch": torch.version.cuda or "no",
        "GPUs": ", ".join(gpus) or "none",
    }
    return "\n".join(f"{name:<21}{value}" for name, value in facts.items())
