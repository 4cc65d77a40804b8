"""The workloads in this version against an earlier release, each in a process of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.measurement import Row

_REPEAT_COUNT = 2


def _write_mahimahi_trace(path):
    """Write two minutes of packet times in ms at about 2 Mb/s, with a rate that changes every half second."""
    rng = np.random.default_rng(0)
    packet_counts = rng.poisson(rng.exponential(0.16, 240).repeat(500))
    np.savetxt(path, np.arange(1, len(packet_counts) + 1).repeat(packet_counts), "%d")
    return path


def _run_workload(python, name, trace_path):
    command = [Path(python).absolute(), "-P", workloads.__file__, name, trace_path.absolute()]
    return [float(value) for value in subprocess.check_output(command).split()]


def compare_workload(name, release_python, trace_path):
    with tempfile.TemporaryDirectory() as directory:
        trace_path = trace_path or _write_mahimahi_trace(Path(directory, "synthetic.up"))
        runs = [
            [_run_workload(python, name, trace_path) for python in (release_python, sys.executable)]
            for _ in range(_REPEAT_COUNT)
        ]
    (release_seconds, release_result), (seconds, result) = np.min(runs, axis=0)
    yield Row(
        f"`{name}`",
        f"≥ {workloads.WORKLOADS[name].target_speedup} × the release",
        release_seconds / seconds,
        f"{release_seconds:.2f} s to {seconds:.3f} s; the results differ by {abs(result / release_result - 1):.0e}",
    )
