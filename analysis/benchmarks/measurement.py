"""Timing of functions in this process, and of commands in their own."""

import gc
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np

# The child reports its own peak memory, because the kernel's figure for a child starts from the size of its parent.
_MEASURED_COMMAND = """
import atexit, re, sys
from eafl_des.cli import app
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
app()
"""


class Row(NamedTuple):
    work: str
    target: str
    measured: float
    detail: str


class Usage(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure_best_times(*functions, repeat_count=5):
    """Return the minimum time in s of each function. They alternate, so that a change of load affects all of them."""
    times = np.full(len(functions), np.inf)
    gc.collect()
    gc.freeze()  # otherwise each collection would traverse all the modules that this script has imported
    for _ in range(repeat_count):
        for index, function in enumerate(functions):
            gc.collect()
            start_time = time.perf_counter()
            function()
            times[index] = min(times[index], time.perf_counter() - start_time)
    return times


def measure_command(*arguments, **overrides):
    """Run the command line in a temporary directory. In the keys of `overrides`, __ stands for a dot."""
    options = [f"--set={key.replace('__', '.')}={value}" for key, value in overrides.items()]
    command = [sys.executable, "-c", _MEASURED_COMMAND, *map(str, arguments), *options]
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
        return Usage(time.perf_counter() - start_time, int(result.stderr.split()[-1]) / 1000)
