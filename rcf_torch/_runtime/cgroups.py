"""The memory limits of Linux control groups, as set by Docker, Kubernetes, SLURM and systemd."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

_PROCESS = Path("/proc/self")
_UNLIMITED = 1 << 62  # Version 1 writes "no limit" as nearly 2⁶³, and version 2 as "max".


class Version(NamedTuple):
    """The names in a group's folder. Its usage and statistics include the groups inside it."""

    limit: str
    usage: str
    file_cache: tuple[str, str]  # the statistics that count what the kernel can reclaim


_VERSION_1 = Version(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = Version("memory.max", "memory.current", ("active_file", "inactive_file"))


def headrooms() -> list[int]:
    """For each group around this process that has a limit, the bytes that it can still take."""
    found = []
    for folder, version in _groups():
        # The process may have been moved, and its first group removed.
        with contextlib.suppress(OSError):
            limit = (folder / version.limit).read_bytes().strip()
            if limit != b"max" and int(limit) < _UNLIMITED:
                found.append(int(limit) - _in_use(folder, version))
    return found


def _in_use(folder: Path, version: Version) -> int:
    statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    reclaimable = sum(int(statistics.get(name, 0)) for name in version.file_cache)
    return int((folder / version.usage).read_bytes()) - reclaimable


@functools.cache
def _groups() -> list[tuple[Path, Version]]:
    """The process's own group and each one above it: a limit on any of them applies."""
    try:
        memberships = (_PROCESS / "cgroup").read_text().splitlines()
        mounts = (_PROCESS / "mountinfo").read_text(errors="replace").splitlines()
    except OSError:  # Not Linux.
        return []
    own: dict[str, Path] = {}  # By controller. Version 2 has one group, and names no controller.
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), Path(path))
    groups: list[tuple[Path, Version]] = []
    for mount in mounts:
        place, _, source = mount.partition(" - ")
        root, mount_point = map(Path, place.split()[3:5])
        file_system, *_, options = source.split()
        if file_system == "cgroup2" and "" in own:
            groups += [(f, _VERSION_2) for f in _folders(own[""], root, mount_point)]
        elif file_system == "cgroup" and "memory" in options.split(",") and "memory" in own:
            groups += [(f, _VERSION_1) for f in _folders(own["memory"], root, mount_point)]
    return [(folder, version) for folder, version in groups if (folder / version.limit).exists()]


def _folders(group: Path, root: Path, mount_point: Path) -> list[Path]:
    """Those of a group and its ancestors. A container's mount shows only the part below `root`."""
    visible = (path for path in (group, *group.parents) if path.is_relative_to(root))
    return [mount_point / path.relative_to(root) for path in visible]
