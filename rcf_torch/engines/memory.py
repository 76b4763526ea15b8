"""Refusing work that cannot fit in memory, before it is allocated."""

from pathlib import Path

_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    import psutil

    free = psutil.virtual_memory().available
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def check(needed: float, purpose: str) -> None:
    if needed > _ALWAYS_FITS and needed > (free := available()):
        raise MemoryError(
            f"{purpose} would need {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are available"
        )
