"""Loading the compiled kernels, choosing between them and their twins, and launching them."""

import importlib
import warnings
from typing import Any, Literal

import torch
from torch import Tensor

from rcf_torch.engines import blas, progress

Backend = Literal["auto", "native", "torch"]


def _load(name: str) -> Any:
    try:
        return importlib.import_module(f"_rcf_native.{name}")
    except ModuleNotFoundError:
        return None


_INSTRUCTION_SETS = {"AVX512": "avx512", "AVX2": "avx2"}
cpu = _load(_INSTRUCTION_SETS.get(torch.backends.cpu.get_cpu_capability(), "generic"))
cuda = _load("cuda") if torch.version.cuda else None
_DEVICES = tuple(name for name, module in (("cpu", cpu), ("cuda", cuda)) if module)

_NOT_BUILT = "rcf_torch was installed without its {} kernels; reinstall it with {} on the PATH"
_MISSING = {
    "cpu": _NOT_BUILT.format("native", "a C++ compiler"),
    "cuda": _NOT_BUILT.format("CUDA", "nvcc"),
}
if cpu is None:
    warnings.warn(f"{_MISSING['cpu']}. Using the slower PyTorch fallback.", stacklevel=1)


def in_transform() -> bool:
    """Whether vmap, grad or another torch.func transform is running. Only twins run under them."""
    return torch._C._are_functorch_transforms_active()


def can_read(tensor: Tensor) -> bool:
    """Whether the values of `tensor` can be looked at: not while tracing, mapping or capturing."""
    if torch.compiler.is_compiling() or tensor.is_meta:
        return False
    if in_transform() and (tensor.is_floating_point() or _is_mapped(tensor)):
        return False  # Node ids that every mapped call shares can still be read.
    if type(tensor) is torch._subclasses.FakeTensor:
        return False
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _is_mapped(tensor: Tensor) -> bool:
    functorch = torch._C._functorch
    while functorch.is_gradtrackingtensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    return functorch.is_batchedtensor(tensor)


def is_chosen(backend: Backend, tensor: Tensor) -> bool:
    """Whether `backend` means the native kernels for this tensor."""
    if backend not in ("auto", "native", "torch"):
        raise ValueError(f"backend must be 'auto', 'native' or 'torch', not {backend!r}")
    if backend == "torch" or in_transform():
        return False
    device = tensor.device.type
    if device in _DEVICES:
        return True
    if backend == "native":
        raise RuntimeError(_MISSING.get(device, f"rcf_torch has no native kernels for {device}"))
    if device == "cuda" and cpu and not torch.compiler.is_compiling():
        warnings.warn(f"{_MISSING['cuda']}. Using the slower PyTorch fallback.", stacklevel=1)
    return False


def is_chosen_on_cpu(backend: Backend) -> bool:
    """The same for work that is done on the CPU wherever its input is."""
    return is_chosen(backend, torch.empty(0, device="cpu"))


def typed(kernel: str, tensor: Tensor) -> Any:
    """A CPU kernel, for the floating type of `tensor`."""
    return getattr(cpu, f"{kernel}_{tensor.element_size()}")


def launch(kernel: str, graphs: int, nodes: int, first: Tensor, *rest: object) -> None:
    """Run a dense kernel. Tensors are contiguous, and share `first`'s type and device."""
    if graphs == 0 or nodes == 0:
        return
    is_double = first.dtype is torch.float64
    fields = [first.data_ptr(), *[a.data_ptr() if isinstance(a, Tensor) else a for a in rest]]
    if first.is_cuda:
        run, device = getattr(cuda, kernel), first.get_device()
        stream = torch._C._cuda_getCurrentRawStream(device)
        if needed := run(is_double, (graphs, device, stream, 0), *fields):
            scratch = first.new_empty(needed, dtype=torch.uint8)
            run(is_double, (graphs, device, stream, scratch.data_ptr()), *fields)
    else:
        with blas.lent_to(cpu, front_size=nodes):
            where = (graphs, torch.get_num_threads(), progress.report)
            getattr(cpu, kernel)(is_double, where, *fields)
