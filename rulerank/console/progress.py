"""A progress bar on standard error, for jobs that last long enough to need one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

from rulerank.runtime import progress_listener

_DELAY_SECONDS = 0.7  # a short job does not import rich


class _Bar:
    def __init__(self) -> None:
        self.start_time = time.monotonic() + _DELAY_SECONDS
        self.display: Any = None

    def __call__(self, activity: str, fraction_done: float) -> None:
        if time.monotonic() < self.start_time:
            return
        if self.display is None:
            self.display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self.display.add_task(activity, total=1)
            self.display.start()
        self.display.update(self.display.task_ids[0], description=activity, completed=fraction_done)


def hide_progress() -> None:
    bar = progress_listener.get()
    if isinstance(bar, _Bar) and bar.display:
        bar.display.stop()
        bar.display = None


@contextmanager
def progress_bar(*, shown: bool) -> Iterator[None]:
    token = progress_listener.set(_Bar() if shown else None)
    try:
        yield
    finally:
        hide_progress()
        progress_listener.reset(token)
