"""TDMA at constant gains: the transfers on a band get equal airtime, which is processor sharing."""

from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import inf

import simpy

from eafl_des.engine.job import Job, Resource
from eafl_des.engine.kernel import Priority, schedule_call, schedule_event
from eafl_des.model.time_tolerance import add_time_tolerance


class EqualAirtimeBand(Resource):
    """A virtual clock counts the airtime of each active transfer, so an event costs O(log n) for n transfers.

    A job's rate in its batch is its rate on the whole band.
    """

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env
        self._virtual_time = self._update_time = 0.0
        self._virtual_ends: dict[int, float] = {}  # by client, of the active jobs
        self._queue: list[tuple[float, int, Job]] = []  # a heap of virtual ends, with lazy deletion
        self._last_segments: dict[int, tuple[float, float]] = {}  # by client: the end time and the airtime
        self._entry_ids, self._change_count = count(), 0
        self._timer_time, self._timer_change_count = inf, 0  # of the pending timer

    def start_job(self, job: Job) -> None:
        self._advance_clock()
        job.is_uniform = False
        self._virtual_ends[job.actor_index] = virtual_end = self._virtual_time + _compute_required_airtime(job)
        heappush(self._queue, (virtual_end, next(self._entry_ids), job))
        self._schedule_next_end()

    def suspend_job(self, job: Job) -> float:
        self._advance_clock()
        required_airtime = _compute_required_airtime(job)
        remaining_airtime = min(self._virtual_ends.pop(job.actor_index) - self._virtual_time, required_airtime)
        self._last_segments[job.actor_index] = self._env.now, required_airtime - remaining_airtime
        self._schedule_next_end()
        return job.remaining_work * (remaining_airtime / required_airtime)

    def get_end_time(self, job: Job) -> float:
        if job.actor_index not in self._virtual_ends:
            return self._last_segments[job.actor_index][0]
        if (end_time := self._predict_end_time(job)) <= add_time_tolerance(self._env.now):
            self._finish_job(job, end_time)
        return end_time

    def compute_energy(self, job: Job, end_time: float) -> float:
        return float(job.batch.power[job.position] * self._last_segments[job.actor_index][1])

    def _advance_clock(self) -> None:
        if self._virtual_ends:
            self._virtual_time += (self._env.now - self._update_time) / len(self._virtual_ends)
        else:
            self._virtual_time = 0.0  # so that rounding error does not grow over a run
            self._queue.clear()
        self._update_time = self._env.now

    def _predict_end_time(self, job: Job) -> float:
        """Return when `job` ends if the number of transfers does not change before then."""
        remaining_airtime = max(self._virtual_ends[job.actor_index] - self._virtual_time, 0)
        return self._update_time + remaining_airtime * len(self._virtual_ends)

    def _schedule_next_end(self) -> None:
        self._change_count += 1
        while self._queue and self._virtual_ends.get(self._queue[0][2].actor_index) != self._queue[0][0]:
            heappop(self._queue)
        # A new transfer usually delays the next end. The pending timer then sets the next one.
        if self._queue and (end_time := self._predict_end_time(self._queue[0][2])) < self._timer_time:
            self._timer_time, self._timer_change_count = end_time, self._change_count
            schedule_call(self._env, end_time, Priority.JOB_END, partial(self._handle_timer, self._change_count))

    def _handle_timer(self, change_count: int) -> None:
        if change_count != self._timer_change_count:  # an earlier timer has replaced it
            return
        self._timer_time = inf
        if change_count == self._change_count:
            self._finish_job(self._queue[0][2], self._env.now)
        else:
            self._schedule_next_end()

    def _finish_job(self, job: Job, end_time: float) -> None:
        self._advance_clock()
        del self._virtual_ends[job.actor_index]
        self._last_segments[job.actor_index] = end_time, _compute_required_airtime(job)
        schedule_event(self._env, job.timer, end_time, Priority.JOB_END)
        self._schedule_next_end()


def _compute_required_airtime(job: Job) -> float:
    return job.remaining_work / job.batch.rates[job.position]
