"""The memory and CPU limits that Linux control groups (v1 and v2) impose on this process."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS_DIRECTORY = Path("/proc/self")


def read_memory_limit(process_directory: Path = _PROCESS_DIRECTORY) -> int | None:
    """Return the lowest limit in bytes from the process's cgroup up to the root, or None if there is none."""
    limits = []
    for directory in _find_directories("memory", process_directory):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(ValueError):  # absent, or "max"
                limits.append(int(_read_text(directory / name)))
    return min(limits, default=None)


def read_cpu_limit(process_directory: Path = _PROCESS_DIRECTORY) -> int | None:
    """Return the lowest CPU quota, rounded up to whole CPUs, or None if there is none."""
    limits = []
    for directory in _find_directories("cpu", process_directory):
        fields = _read_text(directory / "cpu.max").split() or [
            _read_text(directory / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        with suppress(ValueError):  # absent, or "max"
            quota, period = map(int, fields)
            if quota > 0 and period > 0:
                limits.append(math.ceil(quota / period))
    return min(limits, default=None)


def _find_directories(controller: str, process_directory: Path) -> Iterator[Path]:
    """Yield the directory of the process's cgroup for `controller`, and those of its mounted ancestors."""
    cgroups: dict[str, str] = {}  # controller -> path; the v2 hierarchy has an empty controller name
    for line in _read_text(process_directory / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        cgroups |= dict.fromkeys(controllers.split(","), path)
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$",
        _read_text(process_directory / "mountinfo"),
        re.MULTILINE,
    )
    for root, mount_point, filesystem, options in mounts:
        key = "" if filesystem == "cgroup2" else controller
        if key in cgroups and (not key or key in options.split(",")):
            cgroup, root = Path(cgroups[key]), _unescape(root)
            relative = cgroup.relative_to(root) if cgroup.is_relative_to(root) else Path()
            yield from (_unescape(mount_point) / path for path in (relative, *relative.parents))


def _unescape(field: str) -> str:
    """Decode the octal escapes of a mountinfo field."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read_text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def get_machine_memory() -> int:
    physical_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical_memory, read_memory_limit() or physical_memory)
