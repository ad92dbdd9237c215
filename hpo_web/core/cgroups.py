"""The CPU and memory limits that Linux control groups put on this process.

A container runtime limits the cgroup that it mounts. Slurm and systemd limit one further down the host's
hierarchy, often an ancestor of the process's own. The lowest limit on that path applies, in v1 and v2 alike.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

PROC_DIRECTORY = Path("/proc/self")
# Above `memory.high`, which is systemd's MemoryHigh, the kernel throttles a process until it hardly runs.
MEMORY_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def get_memory_limit() -> int | None:
    """Return the lowest memory limit in bytes, or None without one. In v1, "unlimited" is about 2**63."""
    limits = [
        limit
        for directory in _find_cgroup_directories("memory")
        for file_name in MEMORY_LIMIT_FILES
        for limit in _read_integers(directory / file_name)
    ]
    return min(limits, default=None)


def get_cpu_limit() -> float | None:
    """Return the lowest CPU quota in cores, or None without one. A cpuset affects only CPU affinity."""
    limits = []
    for directory in _find_cgroup_directories("cpu"):
        match _read_integers(directory / "cpu.max") or [
            *_read_integers(directory / "cpu.cfs_quota_us"),
            *_read_integers(directory / "cpu.cfs_period_us"),
        ]:
            case [quota, period] if quota > 0:  # in v1, "unlimited" is -1
                limits.append(quota / period)
    return min(limits, default=None)


def _find_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its mounted ancestors, in each hierarchy that may have `controller`."""
    cgroup_paths = {}  # by file system type
    for line in _read_lines(PROC_DIRECTORY / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read_lines(PROC_DIRECTORY / "mountinfo"):
        fields = line.split(" ")
        file_system, options = fields[-3], fields[-1].split(",")
        if file_system not in cgroup_paths or (file_system == "cgroup" and controller not in options):
            continue
        mount_root, mount_point = map(_unescape_mount_field, fields[3:5])
        cgroup_path = cgroup_paths[file_system]
        # A path with ".." is outside this cgroup namespace, so the mount holds none of its ancestors.
        if cgroup_path.is_relative_to(mount_root) and ".." not in cgroup_path.parts:
            relative_path = cgroup_path.relative_to(mount_root)
            yield from (Path(mount_point, path) for path in (relative_path, *relative_path.parents))


def _unescape_mount_field(field: str) -> str:
    """Decode mountinfo's octal escapes of whitespace and backslashes, which occur in systemd unit names."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read_lines(path: Path) -> list[str]:
    with suppress(OSError):
        return [line for line in path.read_text(errors="surrogateescape").split("\n") if line]
    return []


def _read_integers(path: Path) -> list[int]:
    """Return no integers for a missing file, or for v2's "max", which means unlimited."""
    with suppress(OSError, ValueError):
        return [int(word) for word in path.read_text().split()]
    return []
