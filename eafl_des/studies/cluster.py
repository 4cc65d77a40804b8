"""A Dask cluster as a worker pool. This module needs the extra `cluster`."""

import copy
import logging
import pkgutil
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from functools import cached_property

import pandas as pd
from distributed import Client, KilledWorker

from eafl_des.model.errors import InputError
from eafl_des.studies.evaluation import evaluate_chunk
from eafl_des.studies.study import Chunk, Study

_CONNECT_TIMEOUT = 15  # seconds
# Resolving this name imports the package. The call needs only the standard library, so every machine can unpickle it.
_IMPORT_PROBE = (pkgutil.resolve_name, f"{evaluate_chunk.__module__}:__name__")
_INSTALL_REMEDY = "install the same version of eafl-des on every machine, and restart Dask"
_logger = logging.getLogger(__name__)


class ClusterPool:
    def __init__(self, client: Client, study: Study, worker_timeout: float) -> None:
        self._client, self._study, self._worker_timeout = client, study, worker_timeout
        self._checked_addresses: set[str] = set()
        self._empty_since: float | None = None
        try:
            client.run_on_scheduler(*_IMPORT_PROBE)  # the scheduler unpickles tasks too
        except ImportError as error:
            raise InputError(f"the Dask scheduler cannot import eafl_des ({error}); {_INSTALL_REMEDY}") from None
        self._executor = client.get_executor(pure=False)

    @cached_property
    def _study_future(self) -> object:
        """As a task's result, the study is sent to each worker once, and is recomputed if that worker is lost."""
        return self._client.submit(copy.copy, self._study, pure=False)

    def submit_chunk(self, chunk: Chunk) -> Future[pd.DataFrame]:
        future: Future[pd.DataFrame] = self._executor.submit(evaluate_chunk, self._study_future, chunk)
        return future

    def poll_capacity(self) -> int:
        thread_counts: dict[str, int] = self._client.nthreads()
        if not thread_counts:
            self._check_timeout()
            return 0  # a worker without the package would crash on a queued task before it is checked
        self._empty_since = None
        self._check_new_workers(thread_counts.keys() - self._checked_addresses)
        return 8 + 2 * sum(thread_counts.values())

    def _check_new_workers(self, addresses: set[str]) -> None:
        if not addresses:
            return
        self._checked_addresses |= addresses
        for address, result in self._client.run(*_IMPORT_PROBE, workers=list(addresses), on_error="return").items():
            if isinstance(result, ImportError | SyntaxError):
                raise InputError(f"the Dask worker {address} cannot import eafl_des ({result}); {_INSTALL_REMEDY}")

    def _check_timeout(self) -> None:
        address = self._client.scheduler.address
        if self._empty_since is None:
            self._empty_since = time.monotonic()
            _logger.warning("No worker is connected to %s; waiting up to %g s.", address, self._worker_timeout)
        if time.monotonic() - self._empty_since >= self._worker_timeout:
            raise InputError(
                f"no worker connected to {address} within {self._worker_timeout:g} s; start one with "
                f"`dask worker {address}`, or increase --worker-timeout (worker_timeout= in Python)"
            )


@contextmanager
def connect_cluster(study: Study, address: str, worker_timeout: float) -> Iterator[ClusterPool]:
    """Yield a pool on the scheduler at `address`. A lost connection or a killed worker raises BrokenExecutor."""
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler responds at {address} ({error}); start one with `dask scheduler`"
        ) from None
    with client:
        try:
            yield ClusterPool(client, study, worker_timeout)
        except (KilledWorker, OSError, CancelledError) as error:
            raise BrokenExecutor from error
