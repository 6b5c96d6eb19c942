"""Signals end a run within a bounded time, whatever it is doing, and leave no temporary path."""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import naive
import pytest

SIGNALS = [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGHUP, 129)]
TIMEOUT = 10  # seconds; every workload here would run for minutes
# The real entry point, with a command that holds temporary paths during a statement.
PROGRAM = """
import os, re
from rulerank.cli import entry, main
from rulerank.execution.runner import open_disk_runner
from rulerank.output import open_atomic

def run_command(*_, **__):
    with open_disk_runner() as runner, open_atomic("out.parquet"):
        handle = runner.keep(list)
        os.write(1, b"ready")
        {statement}

main.rulerank.main = run_command
entry.run()
"""
GIL_HOLDING_CALL = "sum(range(10**15))"  # neither releases the GIL nor checks for signals


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def start_process(command, directory):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(directory)}
    with subprocess.Popen(command, cwd=directory, env=environment, process_group=0, **streams) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_program(statement, directory):
    with start_process([sys.executable, "-c", PROGRAM.format(statement=statement)], directory) as process:
        assert process.stdout.read(5) == b"ready"
        yield process


def assert_exit(process, expected_status):
    assert process.wait(TIMEOUT) == expected_status
    assert process.communicate(timeout=TIMEOUT)[1].strip() == b""


@pytest.mark.parametrize(("number", "expected_status"), SIGNALS)
@pytest.mark.parametrize("statement", [GIL_HOLDING_CALL, "os.read(0, 1)"])
def test_signal_ends_native_or_blocked_call(tmp_path, statement, number, expected_status):
    with start_program(statement, tmp_path) as process:
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(number)
        assert_exit(process, expected_status)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("number", "expected_status"), SIGNALS[:2])
def test_signal_to_process_group_ends_search(tmp_path, number, expected_status):
    data = naive.write_baskets(tmp_path / "dense.csv", naive.random_baskets(0, 3000, items=70, density=0.8))
    options = ["--itemsets", "maximal", "--min-count", "2", "--abort-above", "2000000000"]
    command = [naive.RULERANK, "mine", data, *options, "--memory-limit", "1MB", "-o", "out.parquet"]
    with start_process(command, tmp_path) as process:
        wait_until(lambda: any(tmp_path.glob("rulerank-*/*")))
        os.killpg(process.pid, number)
        assert_exit(process, expected_status)
    assert list(tmp_path.iterdir()) == [data]


def test_sigterm_ends_blocked_write(tmp_path):
    command = [naive.RULERANK, "mine", naive.SAMPLES / "baskets.csv", "--min-count", "1"]
    with start_process(command, tmp_path) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        process.terminate()
        assert_exit(process, 143)


def test_sigkill_leaves_no_orphan(tmp_path):
    with start_program("os.read(os.pipe()[0], 1)", tmp_path) as process:
        process.kill()
        assert_exit(process, -signal.SIGKILL)  # stderr reaches EOF only when the child has exited too


def test_killed_command_reports_its_signal_and_leaves_nothing(tmp_path):
    with start_program("os.kill(os.getpid(), 9)", tmp_path) as process:
        assert_exit(process, -signal.SIGKILL)
    assert not list(tmp_path.iterdir())


def test_panic_is_reported_without_traceback(tmp_path):
    with start_program("raise type('PanicException', (BaseException,), {})('boom')", tmp_path) as process:
        messages = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 1 and messages.startswith(b"Error: Unexpected PanicException: boom")
