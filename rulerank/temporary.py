"""Temporary paths. Each is announced before it exists, so that a supervisor can remove it after a kill."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
lazy import shutil
lazy import tempfile

path_listeners: list[Callable[[str], object]] = []


@contextmanager
def reserve_temporary_path(directory: str, prefix: str, suffix: str = "") -> Iterator[str]:
    """Yield an unused absolute path in `directory`, and on exit remove whatever was created there."""
    path = os.path.join(os.path.abspath(directory), f"{prefix}{os.urandom(6).hex()}{suffix}")
    for listener in path_listeners:
        listener(path)
    try:
        yield path
    finally:
        remove_path(path)


@contextmanager
def create_temporary_directory() -> Iterator[str]:
    """Yield a new directory under $TMPDIR that only this user can enter."""
    with reserve_temporary_path(tempfile.gettempdir(), "rulerank-") as path:
        os.mkdir(path, 0o700)
        yield path


def remove_path(path: str) -> None:
    """Remove a file or a directory tree, ignoring errors."""
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            os.unlink(path)
