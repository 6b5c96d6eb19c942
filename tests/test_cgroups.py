"""Limits are read from the process's own cgroup and its ancestors."""

import os
import subprocess
import sys

from rulerank.cgroups import read_cpu_limit, read_memory_limit


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")


def test_v2_uses_lowest_limit_among_ancestors(tmp_path):
    files = {
        "cgroup": "0::/slurm/job/step",
        "mountinfo": f"30 23 0:26 / {tmp_path}/a\\040b rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
        "a b/slurm/memory.max": 9000,
        "a b/slurm/cpu.max": "150000 100000",
        "a b/slurm/job/memory.max": 5000,
        "a b/slurm/job/step/memory.max": "max",
        "a b/slurm/job/step/cpu.max": "max 100000",
        "a b/slurm/other/memory.max": 10,
    }
    write_files(tmp_path, files)
    assert (read_memory_limit(tmp_path), read_cpu_limit(tmp_path)) == (5000, 2)


def test_v1_with_mounted_subtree(tmp_path):
    files = {
        "cgroup": "4:memory:/docker/x/job\n2:cpu,cpuacct:/docker/x\n0::/",
        "mountinfo": f"1 0 0:1 /docker/x {tmp_path}/m rw - cgroup cgroup rw,memory\n"
        f"2 0 0:2 / {tmp_path}/c rw - cgroup cgroup rw,cpu,cpuacct",
        "m/memory.limit_in_bytes": 2**63 - 4096,
        "m/job/memory.limit_in_bytes": 7000,
        "c/cpu.cfs_quota_us": -1,
        "c/cpu.cfs_period_us": 100000,
        "c/docker/x/cpu.cfs_quota_us": 300000,
        "c/docker/x/cpu.cfs_period_us": 100000,
    }
    write_files(tmp_path, files)
    assert (read_memory_limit(tmp_path), read_cpu_limit(tmp_path)) == (7000, 3)


def test_no_cgroups(tmp_path):
    assert (read_memory_limit(tmp_path), read_cpu_limit(tmp_path)) == (None, None)


def test_thread_count_honours_python_cpu_count():
    command = [
        sys.executable,
        "-c",
        "from rulerank.runtime import get_thread_count; print(get_thread_count())",
    ]
    assert subprocess.check_output(command, env=os.environ | {"PYTHON_CPU_COUNT": "1"}) == b"1\n"
