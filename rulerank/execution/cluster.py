"""Tasks on a Dask cluster, which schedules them, moves their results and repeats those that are lost."""

import logging
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import islice
from operator import getitem
from time import monotonic
from typing import Any
from uuid import uuid4

lazy import distributed
lazy from dask import config

from rulerank.cgroups import get_machine_memory
from rulerank.errors import InputError, LimitError, RulerankError, UsageError
from rulerank.execution.runner import Handle, Runner
from rulerank.runtime import get_thread_count, using_threads
from rulerank.temporary import create_temporary_directory
from rulerank.version import __version__
from rulerank.wording import redact_url

_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 30
_PENDING_TASKS_PER_SLOT = 4  # so that results do not accumulate ahead of a slow consumer
_LOOPBACK = "127.0.0.1"

# A worker imports this file before its first task. Left for later, a task and the thread that receives
# results could import polars at the same moment, which fails.
for _module in ("ingest.load", "ingest.inference.planner", "ingest.formats.delimited", "search.sharded"):
    import_module(f"rulerank.{_module}")


@contextmanager
def open_cluster_runner(address: str) -> Iterator[Runner]:
    try:
        dask: Any = distributed
    except ImportError as error:
        raise UsageError("--cluster needs Dask. Install it with: pip install distributed") from error
    label = redact_url(address) or address.rpartition("@")[2].partition("?")[0]
    with ExitStack() as cleanup:
        logger = logging.getLogger("distributed")
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        cleanup.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        target = _start_local_cluster(dask, cleanup) if address == "local" else address
        try:
            client = dask.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {label}. Check the address, or use --cluster local."
            ) from error
        cleanup.callback(client.close)
        yield ClusterRunner(client, label)


def _start_local_cluster(dask: Any, cleanup: ExitStack) -> Any:
    directory = cleanup.enter_context(create_temporary_directory())
    cleanup.enter_context(config.set({"temporary-directory": directory}))
    with _ignore_sigint():
        cluster = dask.LocalCluster(
            n_workers=get_thread_count(),
            threads_per_worker=1,
            memory_limit=get_machine_memory() // get_thread_count(),
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            dashboard=False,
            silence_logs=logging.CRITICAL,
        )
    return cleanup.enter_context(cluster)


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Workers started in this context inherit SIG_IGN, so SIGINT reaches only the client, which stops them."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


class ClusterRunner:
    def __init__(self, client: Any, label: str) -> None:
        self.client, self.label = client, label
        try:
            client.wait_for_workers(1, timeout=_NO_WORKER_SECONDS)
        except TimeoutError as error:
            raise self._create_no_workers_error() from error
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.slots: int = sum(worker["nthreads"] for worker in workers)
        memory_per_thread = [
            worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]
        ]
        self.worker_memory: int | None = min(memory_per_thread, default=None)
        # A lambda is pickled by value, so it also runs where rulerank is old or missing.
        versions = client.run(lambda: __import__("rulerank").__version__, on_error="return")
        for worker, version in sorted(versions.items()):
            if not isinstance(version, OSError):  # a worker that has just left
                _check_version(f"The worker at {worker}", version, __version__)

    def keep(self, task: Callable[..., Any], *arguments: Any) -> Handle:
        return self.client.submit(
            _run, __version__, task, *arguments, key=task.__name__ + _create_key_suffix()
        )

    def split(self, size: int, task: Callable[..., Iterable[Any]], *arguments: Any) -> list[Handle]:
        results = self.client.submit(
            _run_all, __version__, task, *arguments, key=task.__name__ + _create_key_suffix()
        )
        return list(self.client.map(getitem, [results] * size, range(size), key=f"{task.__name__}_piece"))

    def fetch(self, handle: Handle) -> Any:
        last_worker_time = monotonic()
        try:
            while True:
                try:
                    return handle.result(timeout=2)
                except TimeoutError:
                    if handle.status == "error":
                        raise
                if self.client.nthreads():
                    last_worker_time = monotonic()
                elif monotonic() - last_worker_time > _NO_WORKER_SECONDS:
                    raise self._create_no_workers_error()
        except distributed.KilledWorker as error:
            raise LimitError(
                "Workers died repeatedly on one task, probably out of memory. Lower --memory-limit."
            ) from error
        except (CancelledError, OSError) as error:
            raise RulerankError(
                f"The job on the cluster at {self.label} was interrupted ({type(error).__name__}). "
                "Check its scheduler, and its workers' disks."
            ) from error

    def map[R](self, task: Callable[..., R], inputs: Sequence[Any], *arguments: Any) -> Iterator[R]:
        shared = [self.keep(_identity, argument) for argument in arguments]  # each is sent once
        handles = (self.keep(task, value, *shared) for value in inputs)
        pending = deque(islice(handles, _PENDING_TASKS_PER_SLOT * self.slots))
        while pending:
            pending.extend(islice(handles, 1))
            yield self.fetch(pending.popleft())

    def _create_no_workers_error(self) -> InputError:
        return InputError(f"The cluster at {self.label} has no workers. Start some with `dask worker`.")


def _check_version(worker: str, actual: Any, expected: str) -> None:
    if actual != expected:
        installed = f"rulerank {actual}" if isinstance(actual, str) else "no rulerank"
        raise InputError(
            f"{worker} has {installed}, and this is {expected}. Install the same version on every worker."
        )


def _create_key_suffix() -> str:
    return f"-{uuid4().hex}"


def _identity[R](value: R) -> R:
    return value


def _run[R](version: str, task: Callable[..., R], *arguments: Any) -> R:
    _check_version("A worker that joined later", __version__, version)
    with using_threads(1):  # Dask runs a task on each of a worker's threads
        return task(*arguments)


def _run_all[R](version: str, task: Callable[..., Iterable[R]], *arguments: Any) -> list[R]:
    return _run(version, lambda: list(task(*arguments)))
