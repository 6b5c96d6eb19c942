"""Standard streams that behave the same however the caller set them up."""

import io
import os
import sys
from collections.abc import Buffer
lazy import select


class _BlockingFile(io.FileIO):
    """Waits until the descriptor is writable, even if another process made it non-blocking."""

    def write(self, data: Buffer, /) -> int:
        written: int | None
        while (written := super().write(data)) is None:
            select.select([], [self], [])
        return written


class _DiagnosticFile(_BlockingFile):
    """Discards what it cannot write: a lost message must not fail the command."""

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


def configure_streams() -> None:
    """Replace sys.stdout and sys.stderr with buffered streams, which retry short writes."""
    # Occupy closed descriptors, or the next opened file would receive their output. Writes fail with EBADF.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    encoding = getattr(sys.stdout or sys.stderr, "encoding", "utf-8")
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", line_buffering=True)
        for file in (_BlockingFile(1, "w", closefd=False), _DiagnosticFile(2, "w", closefd=False))
    )
