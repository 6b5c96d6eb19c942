"""The interface for running tasks and storing their results, and its implementation on local disk."""

import gc
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from rulerank.errors import LimitError
from rulerank.execution.spill_file import read_spill_file, write_spill_file
from rulerank.runtime import create_thread_pool, get_thread_count
from rulerank.temporary import create_temporary_directory

MAX_CONCURRENT_SPLITS = 2  # in one process; batches are sized for it

type Handle = Any  # a result that stays where it is; as an argument, alone or in a list, its value


class Runner(Protocol):
    slots: int  # tasks that can run at once
    worker_memory: int | None  # for each of them

    def keep(self, task: Callable[..., Any], *arguments: Any) -> Handle: ...

    def split(self, size: int, task: Callable[..., Iterable[Any]], *arguments: Any) -> list[Handle]:
        """A handle for each of the `size` values that the task gives."""

    def fetch(self, handle: Handle) -> Any: ...

    def map[R](self, task: Callable[..., R], inputs: Sequence[Any], *arguments: Any) -> Iterator[R]:
        """Yield task(value, *arguments) for each of `inputs`, in order."""


class _Spilled:
    """A file that lasts as long as its handle."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written: Future[None] | None = None  # None if it is complete already
        weakref.finalize(self, _remove, path)


class DiskRunner:
    """Keeps results in files. Tasks that split data keep only one core busy, so several of them run at once,
    in the order given. Any other task runs alone, on all threads."""

    slots = 1
    worker_memory: int | None = None

    def __init__(self, directory: Path, pool: ThreadPoolExecutor) -> None:
        self.directory, self._pool, self._file_numbers = directory, pool, count()

    def keep(self, task: Callable[..., Any], *arguments: Any) -> Handle:
        (handle,) = self._create_handles(1)
        self._spill([self._run(task, *arguments)], [handle])
        return handle

    def split(self, size: int, task: Callable[..., Iterable[Any]], *arguments: Any) -> list[Handle]:
        handles = self._create_handles(size)
        # The task drops these references before it completes, so that their files can be deleted.
        references: list[Any] = [arguments, handles]
        written = self._pool.submit(
            lambda: self._spill(self._run(task, *references.pop(0)), references.pop())
        )
        for handle in handles:
            handle.written = written
        return list(handles)

    def fetch(self, handle: Handle) -> Any:
        if isinstance(handle, list) and handle and isinstance(handle[0], _Spilled):
            return list(map(self.fetch, handle))
        if not isinstance(handle, _Spilled):
            return handle
        if handle.written:
            handle.written.result()
        return read_spill_file(handle.path)

    def map[R](self, task: Callable[..., R], inputs: Sequence[Any], *arguments: Any) -> Iterator[R]:
        return (self._run(task, value, *arguments) for value in inputs)

    def _create_handles(self, size: int) -> list[_Spilled]:
        return [_Spilled(self.directory / str(next(self._file_numbers))) for _ in range(size)]

    def _run[R](self, task: Callable[..., R], *arguments: Any) -> R:
        gc.collect(0)  # the program turns the collector off, and the last task's arrays must be freed
        return task(*map(self.fetch, arguments))

    def _spill(self, values: Iterable[Any], handles: list[_Spilled]) -> None:
        for value, handle in zip(values, handles, strict=True):
            try:
                write_spill_file(handle.path, value)
            except OSError as error:
                raise LimitError(
                    f"Cannot spill to {self.directory.parent}: {error.strerror}. "
                    "Set TMPDIR to a disk with more free space, or raise --memory-limit."
                ) from error


@contextmanager
def open_disk_runner() -> Iterator[Runner]:
    with create_temporary_directory() as directory:
        pool = create_thread_pool(min(MAX_CONCURRENT_SPLITS, get_thread_count()))
        try:
            yield DiskRunner(Path(directory), pool)
        finally:
            pool.shutdown(cancel_futures=True)


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)
