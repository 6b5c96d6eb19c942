"""The process entry point. Every stage of a pipe pays for start-up, so this skips what it can."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from rulerank.cli.imports import ImportHook
from rulerank.cli.streams import configure_streams
from rulerank.cli.supervisor import fork_supervised
lazy from rulerank.cli.main import main

# Once glibc has freed a block of this size, it reuses smaller ones instead of returning them to the kernel.
_MALLOC_THRESHOLD_BYTES = 16 << 20


def run() -> NoReturn:
    """Run the command line, and exit without the interpreter's shutdown."""
    gc.disable()
    sys.meta_path.insert(0, ImportHook())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that numpy can reuse what Arrow frees
    # For the subprocess that removes a local cluster's semaphores after a kill, and would warn of them.
    sys.warnoptions.append("ignore:resource_tracker")
    configure_streams()
    try:
        fork_supervised()  # before the imports, since each inherited page costs a fault
        bytes(_MALLOC_THRESHOLD_BYTES)
        status = main(sys.argv[1:])
    except KeyboardInterrupt:  # outside the handlers of main
        status = 130
    with suppress(OSError, ValueError):
        sys.stderr.flush()
        sys.stdout.flush()
    os._exit(status)
