"""Refusing work that cannot fit in memory, before it is allocated."""

from torch import Tensor

from rcf_torch._runtime import cgroups, native

ALWAYS_FITS = 1 << 26


def available() -> int:
    """The bytes that the machine, the address-space limit and the control groups all allow."""
    import psutil

    free, process = psutil.virtual_memory().available, psutil.Process()
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free = min(free, cap - process.memory_info().vms)
    return max(0, min([free, *cgroups.headrooms()]))


def check(needed: float, purpose: str, advice: str = "") -> None:
    if needed > ALWAYS_FITS and needed > (free := available()):
        raise MemoryError(
            f"{purpose} would need {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are available"
            + (f". {advice}" if advice else "")
        )


def check_like(tensor: Tensor, numbers: int, purpose: str) -> None:
    """For numbers of `tensor`'s type. A GPU's allocator refuses in time by itself."""
    if tensor.is_cpu and native.can_read(tensor):
        check(numbers * max(4, tensor.element_size()), purpose)
