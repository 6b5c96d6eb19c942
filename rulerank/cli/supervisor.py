"""Bounded termination on SIGTERM, SIGINT and SIGHUP.

A Python signal handler runs only between bytecodes of the main thread, and a watchdog thread needs the GIL,
so neither can end a long native call. The command therefore runs in a child process. The idle parent forwards
the signal, kills the child if it has not exited after a grace period, and removes its temporary paths.
"""

import fcntl
import os
import select
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from rulerank.temporary import path_listeners, remove_path

_GRACE_SECONDS = 1.0  # for the child to restore the terminal and close a cluster
_READ_BYTES = 1 << 16
_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def fork_supervised() -> None:
    """Return in a child process; the parent exits with its status. Call this before starting any thread."""
    signals = [number for number in _TERMINATION_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # an inherited SIG_IGN would discard the exit status
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)  # until each process has its handlers
    paths_reader, paths_writer = os.pipe()
    liveness_reader, liveness_writer = os.pipe()
    if child_pid := os.fork():
        os.close(paths_writer)
        _supervise(child_pid, paths_reader, signals)
    os.close(paths_reader)
    _terminate_on_close(liveness_reader)
    os.close(liveness_writer)
    path_listeners.append(lambda path: os.write(paths_writer, os.fsencode(path) + b"\0"))
    for number in signals:
        signal.signal(number, _raise_exit)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)


def _terminate_on_close(reader: int) -> None:
    """Have the kernel send SIGIO when the pipe's last writer closes, as when the parent gets SIGKILL."""
    # SIGIO terminates by default on Linux only.
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else _raise_exit)
    fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)


def _raise_exit(number: int, _: object) -> NoReturn:
    # Ctrl-C arrives twice, from the terminal and from the parent. The second must not interrupt the cleanup.
    for other in _TERMINATION_SIGNALS:
        signal.signal(other, lambda *_: None)
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


def _read_to_end(reader: int, wakeup_reader: int) -> bytes:
    """A plain read would never run the handler of a signal that arrives just before it blocks."""
    content = b""
    while True:
        if wakeup_reader in select.select([reader, wakeup_reader], [], [])[0]:
            os.read(wakeup_reader, _READ_BYTES)
        elif chunk := os.read(reader, _READ_BYTES):
            content += chunk
        else:
            return content


def _supervise(child_pid: int, paths_reader: int, signals: list[signal.Signals]) -> NoReturn:
    received: list[int] = []

    def send_signal(number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(child_pid, number)

    def forward_signal(number: int, _: object) -> None:
        if not received:
            received.append(number)
            send_signal(number)
            signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS)

    signal.signal(signal.SIGALRM, lambda *_: send_signal(signal.SIGKILL))
    for number in signals:
        signal.signal(number, forward_signal)
    wakeup_reader, wakeup_writer = os.pipe()
    os.set_blocking(wakeup_writer, False)
    signal.set_wakeup_fd(wakeup_writer)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [*signals, signal.SIGALRM])
    paths = _read_to_end(paths_reader, wakeup_reader).split(b"\0")[:-1]  # returns when the child exits
    signal.pthread_sigmask(signal.SIG_BLOCK, [*signals, signal.SIGALRM])  # a reaped PID can be reused
    status = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    for path in paths:
        remove_path(os.fsdecode(path))
    if status < 0 and not received:  # a crash or the OOM killer: let the shell report the same signal
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 + (received[0] if received else -status))
