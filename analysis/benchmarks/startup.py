"""The start-up time of the command line against that of the libraries which a hand-written script would import."""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.measurement import Row, measure_best_times

_ARGUMENTS = (
    ["-c", "import simpy, pandas, scipy.optimize"],
    ["-m", "eafl_des", "--help"],
    ["-m", "eafl_des", "run", "paper-static", "--no-plots"],
)


def measure_startup():
    with tempfile.TemporaryDirectory() as directory:
        run = partial(subprocess.run, cwd=directory, capture_output=True, check=True)
        import_time, help_time, run_time = measure_best_times(
            *(partial(run, [sys.executable, *arguments]) for arguments in _ARGUMENTS)
        )
    yield Row("`--help`", "≤ 0.5 × the imports", help_time / import_time, f"{help_time:.2f} s")
    yield Row("`run paper-static --no-plots`", "≤ 2 × the imports", run_time / import_time, f"{run_time:.2f} s")
