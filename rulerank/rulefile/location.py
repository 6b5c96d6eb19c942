"""The directory of a rule file, which its metadata's relative paths start from."""

import fcntl
import os
import sys
from pathlib import Path

_MAX_PATH_BYTES = 1024  # MAXPATHLEN on macOS


def find_directories(path: str | os.PathLike[str], descriptor: int) -> tuple[Path, ...]:
    """Return the directory that holds the file at `path`, then that of `path` if it is a symbolic link.

    "-" stands for `descriptor`, which the shell may have redirected. A pipe or a device has no directory.
    """
    name = os.fspath(path)
    if name in ("-", "/dev/stdin", "/dev/stdout"):
        name = f"/dev/fd/{descriptor}"
    is_descriptor = name.startswith("/dev/fd/")
    if not os.path.isfile(name) and (is_descriptor or os.path.exists(name)):
        return ()
    if is_descriptor:
        return (_resolve_descriptor(name).parent,)
    return tuple(dict.fromkeys([Path(name).resolve().parent, Path(name).parent.resolve()]))


def _resolve_descriptor(name: str) -> Path:
    if sys.platform == "darwin":  # where /dev/fd holds no symbolic links
        buffer = fcntl.fcntl(int(Path(name).name), fcntl.F_GETPATH, bytes(_MAX_PATH_BYTES))
        return Path(os.fsdecode(buffer.rstrip(b"\0")))
    return Path(name).resolve()
