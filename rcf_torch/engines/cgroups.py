"""The memory limits of Linux control groups, as set by Docker, Kubernetes, SLURM and systemd."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

_PROCESS = Path("/proc/self")
_UNLIMITED = 1 << 62  # Version 1 writes "no limit" as nearly 2⁶³, and version 2 as "max".


class Group(NamedTuple):
    """One group's files. The usage and the statistics include the groups inside it."""

    limit: Path
    usage: Path
    statistics: Path
    file_cache: tuple[str, str]  # the statistics that count what the kernel can reclaim


def headrooms() -> list[int]:
    """For each group around this process that has a limit, the bytes that it can still take."""
    found = []
    for group in _groups():
        # The process may have been moved, and its first group removed.
        with contextlib.suppress(OSError):
            limit = group.limit.read_bytes().strip()
            if limit != b"max" and int(limit) < _UNLIMITED:
                found.append(int(limit) - _in_use(group))
    return found


def _in_use(group: Group) -> int:
    statistics = dict(line.split() for line in group.statistics.read_text().splitlines())
    reclaimable = sum(int(statistics.get(name, 0)) for name in group.file_cache)
    return int(group.usage.read_bytes()) - reclaimable


@functools.cache
def _groups() -> list[Group]:
    """The process's own group and each one above it: a limit on any of them applies."""
    try:
        memberships = (_PROCESS / "cgroup").read_text().splitlines()
        mounts = (_PROCESS / "mountinfo").read_text(errors="replace").splitlines()
    except OSError:  # Not Linux.
        return []
    own = {}  # The process's group by controller. Version 2 has one group, and names no controller.
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), Path(path))
    groups = []
    for mount in mounts:
        place, _, source = mount.partition(" - ")
        root, mount_point = map(Path, place.split()[3:5])
        file_system, *_, options = source.split()
        if file_system == "cgroup2" and "" in own:
            groups += map(_version_2, _folders(own[""], root, mount_point))
        elif file_system == "cgroup" and "memory" in options.split(",") and "memory" in own:
            groups += map(_version_1, _folders(own["memory"], root, mount_point))
    return [group for group in groups if group.limit.exists()]


def _folders(group: Path, root: Path, mount_point: Path) -> list[Path]:
    """Those of a group and its ancestors. A container's mount shows only the part below `root`."""
    visible = (path for path in (group, *group.parents) if path.is_relative_to(root))
    return [mount_point / path.relative_to(root) for path in visible]


def _version_1(folder: Path) -> Group:
    return Group(
        limit=folder / "memory.limit_in_bytes",
        usage=folder / "memory.usage_in_bytes",
        statistics=folder / "memory.stat",
        file_cache=("total_active_file", "total_inactive_file"),
    )


def _version_2(folder: Path) -> Group:
    return Group(
        limit=folder / "memory.max",
        usage=folder / "memory.current",
        statistics=folder / "memory.stat",
        file_cache=("active_file", "inactive_file"),
    )
