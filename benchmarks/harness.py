"""Time whole processes, and print the results against their targets."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

RULERANK = str(Path(sys.executable).with_name("rulerank"))
PYTHON = sys.executable
PEERS = Path(__file__).parent / "peers"  # scripts that run a task with another tool
_LONG_RUN = 10  # seconds; a slower command is run once

# A child inherits its parent's peak memory, so commands start from a separate small process.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}", file=sys.stderr)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float  # median
    megabytes: float  # peak of the largest process
    output: str  # standard output of the last run

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"


@dataclass(frozen=True)
class Bench:
    directory: Path
    data: Path | None
    quick: bool
    runs: int
    seed: int
    match: str
    timeout: int

    def scale_size(self, full_size: int) -> int:
        return max(full_size // 50, 1) if self.quick else full_size

    def is_selected(self, case: str) -> bool:
        return self.match in case

    def find_dataset(self, name: str) -> Path | None:
        """The path of a public data set, if --data was given and contains it."""
        path = self.data / name if self.data else None
        return path.resolve() if path and path.exists() else None

    def time_commands(self, *commands: list | str, status: int = 0) -> list[Timing]:
        """Run the commands round-robin, `runs` times. A string is run by bash, for pipelines."""
        samples: list[list[tuple[float, float, str]]] = [[] for _ in commands]
        for _ in range(1 if self.quick else self.runs):
            for command, command_samples in zip(commands, samples, strict=True):
                if not command_samples or command_samples[0][0] < _LONG_RUN:
                    command_samples.append(self._run_once(command, status))
        return [
            Timing(
                statistics.median(s[0] for s in command_samples),
                max(s[1] for s in command_samples),
                command_samples[-1][2],
            )
            for command_samples in samples
        ]

    def _run_once(self, command: list | str, status: int) -> tuple[float, float, str]:
        arguments = (
            ["bash", "-o", "pipefail", "-c", command] if isinstance(command, str) else list(map(str, command))
        )
        process = subprocess.run(
            [PYTHON, "-S", "-c", _MEASURE, *arguments], cwd=self.directory, capture_output=True
        )
        *messages, measurement = process.stderr.decode(errors="replace").splitlines()
        if process.returncode or int(measurement.split()[2]) != status:
            raise RuntimeError("\n".join([f"{shlex.join(arguments)} failed:", *messages[-15:], measurement]))
        seconds, peak, _ = map(float, measurement.split())
        return (
            seconds,
            peak / (1 << (20 if sys.platform == "darwin" else 10)),
            process.stdout.decode(errors="replace"),
        )


def install_peer(name: str, *packages: str) -> Path | None:
    """The Python of a peer's virtual environment, created on first use; None if installation fails."""
    venv_directory = Path(__file__).parent.parent / f".venv-{name}"
    if not (venv_directory / "installed").exists():
        subprocess.run([PYTHON, "-m", "venv", venv_directory], check=True)
        if subprocess.run(
            [venv_directory / "bin/pip", "install", "-q", *packages], capture_output=True
        ).returncode:
            print(f"\n{' '.join(packages)} failed to install; skipping that comparison.")
            return None
        (venv_directory / "installed").touch()
    return venv_directory / "bin/python"


def find_rscript() -> str | None:
    """Rscript, from $RSCRIPT or the path, if it has arules and nanoparquet."""
    executable = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    probe = [executable or "", "-e", "library(arules); library(nanoparquet)"]
    if executable and not subprocess.run(probe, capture_output=True).returncode:
        return executable
    print("\nR with arules and nanoparquet was not found (set RSCRIPT); skipping that comparison.")
    return None


def print_table_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_target_status(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else 'MISSED'}"
