"""Loading the compiled kernels, choosing between them and their twins, and launching them."""

import importlib
import warnings
from typing import Any, Literal

import torch
from torch import Tensor

from rcf_torch._runtime import blas, gpus, progress
from rcf_torch._runtime.torch_private import FakeTensor, is_mapped
from rcf_torch._runtime.torch_private import in_transform as in_transform

Backend = Literal["auto", "native", "torch"]


def _load(name: str, kind: str, compiler: str) -> tuple[Any, str | None]:
    """A module of kernels, or else why there is none."""
    try:
        return importlib.import_module(f"_rcf_native.{name}"), None
    except ModuleNotFoundError:
        cause = f"rcf_torch was installed without its {kind} kernels"
    except ImportError as error:
        cause = f"the {kind} kernels of rcf_torch do not load ({error})"
    return None, f"{cause}; reinstall it with {compiler} on the PATH"


_INSTRUCTION_SETS = {"AVX512": "avx512", "AVX2": "avx2"}
_CPU_BUILD = _INSTRUCTION_SETS.get(torch.backends.cpu.get_cpu_capability(), "generic")
cpu, why_no_cpu = _load(_CPU_BUILD, "native", "a C++ compiler")
cuda, why_no_cuda = (
    _load("cuda", "CUDA", "nvcc")
    if torch.version.cuda
    else (None, "the CUDA kernels of rcf_torch need a CUDA build of torch")
)
_DEVICES = tuple(name for name, module in (("cpu", cpu), ("cuda", cuda)) if module)
_MISSING = {"cpu": why_no_cpu, "cuda": why_no_cuda}
if cpu is None:
    warnings.warn(f"{why_no_cpu}. Using the slower PyTorch fallback.", stacklevel=1)


def can_read(tensor: Tensor) -> bool:
    """Whether the values of `tensor` can be looked at: not while tracing, mapping or capturing."""
    if torch.compiler.is_compiling() or tensor.is_meta:
        return False
    if in_transform() and (tensor.is_floating_point() or is_mapped(tensor)):
        return False  # Node ids that every mapped call shares can still be read.
    if type(tensor) is FakeTensor:
        return False
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def is_chosen(backend: Backend, tensor: Tensor) -> bool:
    """Whether `backend` means the native kernels for this tensor."""
    if backend not in ("auto", "native", "torch"):
        raise ValueError(f"backend must be 'auto', 'native' or 'torch', not {backend!r}")
    if backend == "torch" or in_transform():
        return False
    device = tensor.device.type
    if device in _DEVICES:
        if device not in gpus.PROBED_TYPES:
            return True
        if backend == "auto":
            return gpus.is_trusted(tensor.device)
        gpus.insist_on(tensor.device)
        return True
    if backend == "native":
        raise RuntimeError(_MISSING.get(device, f"rcf_torch has no native kernels for {device}"))
    if device == "cuda" and cpu and not torch.compiler.is_compiling():
        warnings.warn(f"{why_no_cuda}. Using the slower PyTorch fallback.", stacklevel=1)
    return False


def is_chosen_on_cpu(backend: Backend) -> bool:
    """The same for work that is done on the CPU wherever its input is."""
    return is_chosen(backend, torch.empty(0, device="cpu"))


def _in_module(module: Any, kernel: str, tensor: Tensor) -> Any:
    return getattr(module.float64 if tensor.dtype is torch.float64 else module.float32, kernel)


def typed(kernel: str, tensor: Tensor) -> Any:
    """A CPU kernel, for the floating type of `tensor`."""
    return _in_module(cpu, kernel, tensor)


def launch(kernel: str, graphs: int, nodes: int, first: Tensor, *rest: object) -> None:
    """Run a dense kernel. Tensors are contiguous, and share `first`'s type and device."""
    if graphs == 0 or nodes == 0:
        return
    if not first.is_cuda:
        with blas.lent_to(cpu, front_size=nodes):
            where = graphs, torch.get_num_threads(), progress.report
            _in_module(cpu, kernel, first)(where, first, *rest)
        return
    gpus.insist_on(first.device)  # An exported program made its choice on another machine.
    run = _in_module(cuda, kernel, first)
    with torch.cuda.device(device := first.get_device()):
        stream = torch.cuda.current_stream().cuda_stream
        if needed := run((graphs, device, stream, 0), first, *rest):
            scratch = first.new_empty(needed, dtype=torch.uint8)
            run((graphs, device, stream, scratch.data_ptr()), first, *rest)
