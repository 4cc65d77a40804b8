"""Failures outside a command's own work end in a message, and long work reports its progress."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import eafl_des
from eafl_des.cli import progress
from eafl_des.cli.terminal import show_progress
from eafl_des.scenario.readers import tables, traces
from tests.support import run_cli, run_python


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("argument", ["--help", "scenarios"])
def test_full_standard_output_is_reported(argument):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([sys.executable, "-m", "eafl_des", argument], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 2
    assert result.stderr.decode().splitlines() == [
        "error: cannot write the output: No space left on device; redirect it elsewhere"
    ]


def test_closed_pipe_prints_no_traceback():
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = subprocess.run([sys.executable, "-m", "eafl_des", "scenarios"], stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (1, b"")


def test_interrupt_during_imports_prints_no_traceback():
    Path("typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    result = run_python(
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "runpy.run_module('eafl_des', run_name='__main__')"
    )
    assert (result.returncode, result.stderr) == (130, "interrupted\n")


def test_gantt_reads_line_breaks_in_clients_and_rejects_a_directory():
    scenario = eafl_des.load("four-clients")
    eafl_des.simulate(scenario).save("run", plots=False)
    result = run_cli("gantt", "run", "--clients", f"{scenario.ids[0]}\nunknown")
    assert (result.exit_code, "'unknown'" in result.stderr) == (2, True)
    Path("chart.png").mkdir()
    result = run_cli("gantt", "run", "--out", "chart.png", "--force")
    assert (result.exit_code, "chart.png is not a regular file" in result.stderr) == (2, True)


def test_memory_error_in_a_reader_names_the_file(monkeypatch):
    def exhaust_memory(*_):
        raise MemoryError

    Path("trace.csv").write_text("client,start,end\nA,0,1\n")
    monkeypatch.setattr(tables, "_read_cells", exhaust_memory)
    result = run_cli("run", "paper-static", "--set", "availability.file=trace.csv")
    assert (result.exit_code, "trace.csv is too large" in result.stderr) == (2, True)


def test_table_is_the_same_in_any_chunk_size(monkeypatch):
    content = b"client,start,end\nA,0,1\n\nB,2,3\nclient,start,end\n# a comment\nA,5,6\nB,9,8\n"
    monkeypatch.setattr(tables, "_CHUNK_ROW_COUNT", 2)
    assert traces.read_trace(content.replace(b"9,8", b"8,9")).end.tolist() == [1, 3, 6, 9]
    with pytest.raises(eafl_des.InputError, match="line 8: end"):
        traces.read_trace(content)


def test_time_left_excludes_work_done_before_a_resume():
    log = progress.ProgressLog("study", 1000, start_time=0)
    log.record_count(400, now=10)
    assert log.format_line(15) == "study: 400 of 1,000, 0:00:15 elapsed"
    log.record_count(500, now=70)
    assert log.format_line(80) == "study: 500 of 1,000, 0:01:20 elapsed, about 0:04:50 left"


def test_progress_reaches_a_log_file(monkeypatch):
    class LogFile(list):
        def isatty(self):
            return False

        def flush(self):
            if "3 of 9" in "".join(self):
                has_line.set()

        write = list.append

    has_line = threading.Event()
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0.001)
    monkeypatch.setattr(sys, "stderr", LogFile())
    with show_progress("study", 9) as on_progress:
        on_progress(3)
        assert has_line.wait(60)
