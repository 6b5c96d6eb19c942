"""Single keys from the terminal itself, even if the standard streams are redirected."""

import os
import re
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from rulerank.errors import UsageError

_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O?.)?")  # a left arrow ends in D, and is not that key
_END_OF_INPUT = "\x04"


def open_terminal(otherwise: str) -> TextIO:
    try:
        return open(os.open("/dev/tty", os.O_RDWR), "w", errors="replace")
    except OSError as error:
        raise UsageError(f"There is no terminal to read keys from. {otherwise}") from error


@contextmanager
def read_keys(terminal: TextIO) -> Iterator[Iterator[str]]:
    """Keys in lower case, without Enter or echo, until Ctrl-D. What was typed before is discarded."""
    settings = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        yield _read_keys(terminal.fileno())
    finally:
        with suppress(termios.error):  # the terminal may have closed
            termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)


def _read_keys(descriptor: int) -> Iterator[str]:
    while data := os.read(descriptor, 4096):
        for key in _SEQUENCES.sub("", data.decode(errors="ignore")).lower():
            if key == _END_OF_INPUT:
                return
            yield key
