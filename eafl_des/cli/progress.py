"""The progress of long work: a bar on a terminal, and a periodic line in a log file."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

lazy from rich import progress
lazy from rich.console import Console

LOG_INTERVAL = 15.0  # seconds before the first line and between two lines

type ProgressCallback = Callable[[int], None]  # takes the completed count


@contextmanager
def show_progress_bar(description: str, total: int | None) -> Iterator[ProgressCallback]:
    time_columns = (
        (progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) if total else (progress.TimeElapsedColumn(),)
    )
    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn(), *time_columns)
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda completed_count: bar.update(task, completed=completed_count)


class ProgressLog:
    """The speed is measured from the first count on, because a resumed study starts with work that is already done."""

    def __init__(self, description: str, total: int | None, start_time: float) -> None:
        self._description, self._total, self._start_time = description, total, start_time
        self._first: tuple[float, int] | None = None  # a time and the count then
        self._latest = start_time, 0

    def record_count(self, completed_count: int, now: float) -> None:
        self._latest = now, completed_count
        self._first = self._first or self._latest

    def format_line(self, now: float) -> str:
        parts = [f"{_format_duration(now - self._start_time)} elapsed"]
        (first_time, first_count), (latest_time, count) = self._first or self._latest, self._latest
        if self._total:
            parts.insert(0, f"{count:,} of {self._total:,}")
        if self._total and first_count < count < self._total:
            end_time = latest_time + (self._total - count) * (latest_time - first_time) / (count - first_count)
            parts.append(f"about {_format_duration(max(end_time - now, 1))} left")
        return f"{self._description}: {', '.join(parts)}"


@contextmanager
def log_progress(description: str, total: int | None) -> Iterator[ProgressCallback]:
    log, is_finished = ProgressLog(description, total, time.monotonic()), threading.Event()

    def write_lines() -> None:
        with suppress(OSError):  # a full log must not end the work
            while not is_finished.wait(LOG_INTERVAL):
                print(log.format_line(time.monotonic()), file=sys.stderr, flush=True)

    (thread := threading.Thread(target=write_lines, daemon=True)).start()
    try:
        yield lambda completed_count: log.record_count(completed_count, time.monotonic())
    finally:
        is_finished.set()
        thread.join()


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
