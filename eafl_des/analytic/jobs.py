"""When the clients' jobs end, given their outages. A job is one offload, or the work of one client in one round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eafl_des.analytic.sample_paths import Participants, SamplePaths
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.time_tolerance import add_time_tolerance


class Pauses(NamedTuple):
    """At most one pause for each job, with the jobs' flat indices."""

    jobs: Indices
    starts: Array
    ends: Array


@dataclass(frozen=True, eq=False)
class JobResults:
    """Arrays have the shape of the participants. Padding is neither delivered, dropped nor interrupted."""

    ends: Array  # when the server stops waiting for the job; the start of the row for padding
    work_times: Array  # s, without pauses
    is_delivered: Mask
    is_dropped: Mask
    is_interrupted: Mask  # by the cutoff


class Jobs:
    """Jobs that start at `starts` and need `durations` seconds online. The durations of padding must be 0.

    `find_cutoffs` maps the delivery times, inf for the other jobs, to the time at which each row interrupts its jobs.
    """

    def __init__(
        self,
        paths: SamplePaths,
        participants: Participants,
        starts: Array,
        durations: Array,
        find_cutoffs: Callable[[Array], Array],
    ) -> None:
        self._mask, self._starts = participants.mask, starts[:, None]
        self._timeout = paths.settings.server.reconnect_timeout
        self._pauses: list[Pauses] = []
        self._durations, self._find_cutoffs = durations, find_cutoffs
        self._work_ends = self._starts + durations  # the finish, or the time at which the client is dropped
        self._is_lost = np.zeros(durations.shape, bool)
        if participants.offline_times is not None:
            self._follow_outages(paths, participants.flat_indices, participants.offline_times)

    def _follow_outages(self, paths: SamplePaths, clients: Indices, offline_times: Array) -> None:
        finishes, is_lost = self._work_ends.ravel(), self._is_lost.ravel()
        jobs = np.flatnonzero(self._work_ends > add_time_tolerance(offline_times))
        offline_times = offline_times.take(jobs)
        while len(jobs):
            resumes, opens, closes = np.zeros(len(jobs), bool), offline_times, offline_times
            if self._timeout:
                opens, closes = paths.find_windows(clients.take(jobs), offline_times)
                resumes = opens <= add_time_tolerance(offline_times + self._timeout)
                # The jobs that are already delivered bound the cutoff. Later outages do not matter.
                deliveries = np.where(self._is_lost, np.inf, self._work_ends)
                deliveries.ravel()[jobs] = np.inf
                resumes &= offline_times <= self._find_cutoffs(deliveries)[jobs // clients.shape[1]]
            is_lost[jobs[~resumes]], finishes[jobs[~resumes]] = True, offline_times[~resumes]
            self._pauses.append(pauses := Pauses(jobs[resumes], offline_times[resumes], opens[resumes]))
            finishes[pauses.jobs] += pauses.ends - pauses.starts
            is_unfinished = finishes[pauses.jobs] > add_time_tolerance(closes[resumes])
            jobs, offline_times = pauses.jobs[is_unfinished], closes[resumes][is_unfinished]

    def find_cutoffs(self) -> Array:
        """Return the time at which each row interrupts its jobs."""
        return self._find_cutoffs(np.where(self._is_lost, np.inf, self._work_ends))

    def apply_cutoffs(self, cutoffs: Array) -> JobResults:
        """Return the results if the jobs that are still pending after the instant `cutoffs` are interrupted."""
        ends = self._work_ends + self._timeout * self._is_lost if self._timeout else self._work_ends
        work_ends, is_interrupted = self._work_ends, ends > add_time_tolerance(cutoffs[:, None])
        if is_interrupted.any():
            ends = np.where(is_interrupted, cutoffs[:, None], ends)
            work_ends = np.minimum(work_ends, ends)
        is_undelivered = self._is_lost | is_interrupted
        elapsed = work_ends - self._starts
        for jobs, starts, resume_times in self._pauses:
            elapsed.ravel()[jobs] -= np.maximum(np.minimum(resume_times, work_ends.take(jobs)) - starts, 0)
        work_times = np.where(is_undelivered, elapsed, self._durations)
        return JobResults(
            ends, work_times, self._mask & ~is_undelivered, self._is_lost & ~is_interrupted, is_interrupted
        )
