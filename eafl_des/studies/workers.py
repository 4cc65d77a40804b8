"""Evaluation of chunks in this process, in local processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

import pandas as pd

from eafl_des.model.errors import InputError
from eafl_des.studies.evaluation import evaluate_chunk
from eafl_des.studies.study import Chunk, Study
lazy from eafl_des.studies.cluster import connect_cluster

_MAX_RESTARTS = 3
_MAX_WINDOWS_WORKERS = 61  # the limit of ProcessPoolExecutor
_POLL_INTERVAL = 1.0  # seconds
_worker_study: Study  # sent to each local worker once, not with every chunk


class WorkerPool(Protocol):
    def submit_chunk(self, chunk: Chunk) -> Future[pd.DataFrame]: ...

    def poll_capacity(self) -> int:
        """Return how many chunks may be in flight now. Raise InputError if the workers cannot run the study."""


def compute_chunks(
    study: Study, chunks: list[Chunk], workers: int | None, scheduler: str | None, worker_timeout: float
) -> Generator[tuple[Chunk, pd.DataFrame]]:
    """Yield chunks that cover `chunks`, each with its rows, in order of completion.

    A chunk that exceeds its timeout is split. The chunks of a lost worker are submitted again.
    """
    queue, restart_count, has_started = deque(chunks), 0, False
    while resolve_worker_count(workers, len(queue)) == 1 and not scheduler:
        rows = evaluate_chunk(study, chunk := queue.popleft())
        yield _requeue_remainder(queue, chunk, len(rows)), rows
    if queue and scheduler and not find_spec("distributed"):
        raise InputError('a cluster needs Dask: run `pip install ".[cluster]"` in the checkout')
    worker_count = resolve_worker_count(workers, sum(len(chunk.seeds) for chunk in queue))  # each starts on demand
    while queue:
        try:
            with (
                connect_cluster(study, scheduler, worker_timeout)
                if scheduler
                else _start_processes(study, worker_count)
            ) as pool:
                has_started = True
                for chunk, rows in _dispatch_chunks(pool, queue):
                    yield chunk, rows
                    restart_count = 0
        except BrokenExecutor:
            if not (has_started or scheduler):
                raise InputError(
                    "the worker processes terminated at startup. Each one imports the main script, so call sweep() "
                    'from a file, under `if __name__ == "__main__":`, or pass workers=1'
                ) from None
            restart_count += 1
            if restart_count > _MAX_RESTARTS:
                seeds = queue[0].seeds
                raise InputError(
                    f"workers terminated on {restart_count} attempts at or after seeds {seeds[0]} to {seeds[-1]}, "
                    "possibly for lack of memory. Completed draws are saved; repeat the command with fewer workers"
                ) from None


def resolve_worker_count(workers: int | None, chunk_count: int) -> int:
    """Return the number of local processes: `workers`, by default one per available core, within the limits."""
    if workers is not None and workers < 1:
        raise InputError(f"workers = {workers}: give 1 or more")
    worker_count = min(workers or os.process_cpu_count() or 1, chunk_count)
    return min(worker_count, _MAX_WINDOWS_WORKERS) if sys.platform == "win32" else worker_count


def _requeue_remainder(queue: deque[Chunk], chunk: Chunk, done_count: int) -> Chunk:
    """Return the first `done_count` seeds as a chunk, and put the others into `queue` in chunks of that size."""
    done, *remainder = (
        Chunk(chunk.cell_index, chunk.seeds[first : first + done_count])
        for first in range(0, len(chunk.seeds), done_count)
    )
    queue.extendleft(reversed(remainder))
    return done


def _dispatch_chunks(pool: WorkerPool, queue: deque[Chunk]) -> Iterator[tuple[Chunk, pd.DataFrame]]:
    """Evaluate all of `queue`. After an error, it holds the chunks that have not been yielded."""
    in_flight: dict[Future[pd.DataFrame], Chunk] = {}
    try:
        while queue or in_flight:
            for _ in range(min(pool.poll_capacity() - len(in_flight), len(queue))):
                future = pool.submit_chunk(queue[0])
                in_flight[future] = queue.popleft()
            if not in_flight:
                time.sleep(_POLL_INTERVAL)
            for future in wait(in_flight, _POLL_INTERVAL, FIRST_COMPLETED).done:
                rows = future.result()
                yield _requeue_remainder(queue, in_flight.pop(future), len(rows)), rows
    finally:
        queue.extendleft(reversed(in_flight.values()))


@dataclass(frozen=True)
class _ProcessPool:
    executor: ProcessPoolExecutor
    worker_count: int

    def submit_chunk(self, chunk: Chunk) -> Future[pd.DataFrame]:
        return self.executor.submit(_evaluate_in_worker, chunk)

    def poll_capacity(self) -> int:
        return 2 * self.worker_count


@contextmanager
def _start_processes(study: Study, worker_count: int) -> Iterator[WorkerPool]:
    with ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=(study,)) as executor:
        try:
            executor.submit(os.getpid).result()  # raises if no worker can start
            yield _ProcessPool(executor, worker_count)
        except BaseException as error:
            executor.kill_workers()  # their results would be discarded
            if isinstance(error, ConnectionError | EOFError):  # the fork server died
                raise BrokenExecutor from error
            raise


def _initialize_worker(study: Study) -> None:
    global _worker_study
    _worker_study = study
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # PyTorch would start a thread per core in every worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    threading.Thread(target=_wait_for_parent_exit, daemon=True).start()


def _wait_for_parent_exit() -> None:
    """Terminate this worker when its parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _evaluate_in_worker(chunk: Chunk) -> pd.DataFrame:
    return evaluate_chunk(_worker_study, chunk)
