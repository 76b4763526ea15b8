"""rcf info."""

import importlib.metadata

import torch

from rcf_torch._runtime import gpus, native

_INSTRUCTIONS = {"generic": "the platform's baseline", "avx2": "AVX2 and FMA", "avx512": "AVX-512"}


def describe() -> str:
    build = native.cpu and native.cpu.__name__.rpartition(".")[2]
    devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    facts = {
        "rcf_torch": importlib.metadata.version("rcf_torch"),
        "torch": torch.__version__,
        "backend": "native" if build else "PyTorch fallback; reinstall with a C++ compiler",
        "vector instructions": _INSTRUCTIONS.get(build, "torch's own"),
        "threads": torch.get_num_threads(),
        "CUDA kernels": "built" if native.cuda else f"none: {native.why_no_cuda}",
        "CUDA in torch": torch.version.cuda or "no",
        "GPUs": len(devices) or "none",
    }
    facts |= {str(device): _describe_gpu(device) for device in devices}
    return "\n".join(f"{name:<21}{value}" for name, value in facts.items())


def _describe_gpu(device: torch.device) -> str:
    try:
        name = torch.cuda.get_device_name(device)
        fault = gpus.fault(device) if native.cuda else "there are no CUDA kernels"
    except RuntimeError as error:
        return f"torch cannot use it now: {error}"
    verdict = f"PyTorch fallback, as {fault}" if fault else "the kernels agree with PyTorch"
    return f"{name}; {verdict}"
