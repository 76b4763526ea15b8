"""Refusing work that cannot fit in memory, before it is allocated."""

from pathlib import Path

from torch import Tensor

from rcf_torch.engines import native

_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    import psutil

    free, process = psutil.virtual_memory().available, psutil.Process()
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free = min(free, cap - process.memory_info().vms)
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - process.memory_info().rss)
    return free


def check(needed: float, purpose: str) -> None:
    if needed > _ALWAYS_FITS and needed > (free := available()):
        raise MemoryError(
            f"{purpose} would need {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are available"
        )


def check_like(tensor: Tensor, numbers: int, purpose: str) -> None:
    """For numbers of `tensor`'s type. A GPU's allocator refuses in time by itself."""
    if tensor.is_cpu and native.can_read(tensor):
        check(numbers * max(4, tensor.element_size()), purpose)
