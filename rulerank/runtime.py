"""Thread pools and progress reporting."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from rulerank.cgroups import read_cpu_limit

_get_cpu_limit = cache(read_cpu_limit)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
rule_memory: ContextVar[int | None] = ContextVar("rule memory", default=None)  # bytes, under --memory-limit
progress_listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("listener", default=None)


def get_thread_count() -> int:
    """The limit set by `using_threads`, else the CPUs that this process may use."""
    return _threads.get() or min(filter(None, [os.process_cpu_count(), _get_cpu_limit()]), default=1)


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def create_thread_pool(size: int) -> ThreadPoolExecutor:
    """Threads that divide the job's share of cores among them."""
    return ThreadPoolExecutor(size, initializer=_threads.set, initargs=(get_thread_count() // size,))


def parallel_map[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """Results in order, computed on threads and only a few ahead of the consumer.

    The calling thread only waits, so it handles SIGINT at once. A nested call runs on one thread.
    """
    threads = get_thread_count()
    pool = create_thread_pool(threads)
    pending: deque[Future[R]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_on_all_threads[R](
    function: Callable[[], R], progress: Callable[[], tuple[str, float]] | None = None
) -> list[R]:
    """Run a kernel that takes its own tasks from a shared queue, once on each thread."""
    pool = ThreadPoolExecutor(get_thread_count())
    try:
        running = [pool.submit(function) for _ in range(get_thread_count())]
        while wait(running, timeout=0.1).not_done:
            if progress:
                report_progress(*progress())
        return [future.result() for future in running]
    finally:
        pool.shutdown(wait=False)


def report_progress(activity: str, fraction_done: float) -> None:
    if listener := progress_listener.get():
        listener(activity, fraction_done)
