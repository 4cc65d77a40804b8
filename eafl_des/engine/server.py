"""The processes of a server: its trainer and its aggregator."""

from collections.abc import Callable
from dataclasses import dataclass

import simpy

from eafl_des.engine.kernel import JOB_END, Steps, Timer
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.model.timeline import Activity


@dataclass(slots=True)
class ServerJob:
    """Training on offloaded data, an aggregation slot, or a transfer between a server and the cloud."""

    activity: Activity
    duration: float  # s
    bits: float = 0  # to train on, or to transfer


class ServerProcess:
    """Runs one job at a time. A server never goes offline, so only the end of the run can interrupt a job."""

    # Of the current job, or else of the last one.
    job: ServerJob
    model_version: int
    start_time: float
    end_time: float

    def __init__(self, env: simpy.Environment, actor_index: int, server_index: int) -> None:
        self._env, self.actor_index, self.server_index = env, actor_index, server_index
        self.is_busy = self.is_cut = False
        self._timer = Timer(env)
        self._process = env.process(self.run_process())

    def start_job(self, job: ServerJob, model_version: int, notify: Callable[[ServerProcess], None]) -> None:
        """`notify` is called when the job is done or cut."""
        self.job, self.model_version, self._notify = job, model_version, notify
        self.start_time, self.is_busy, self.is_cut = self._env.now, True, False
        self._env.schedule(self._timer, JOB_END, job.duration)

    def run_process(self) -> Steps:
        while True:
            try:
                yield self._timer  # until the job is done; an idle server waits here for its next one
                self._timer.callbacks = []
            except simpy.Interrupt:
                self._timer, self.is_cut = Timer(self._env), True  # the old timer fires unobserved
            self.end_time, self.is_busy = self._env.now, False
            self._notify(self)

    def cut_job(self) -> None:
        """Interrupt the current job, unless it ends within this instant."""
        if self.is_busy and self.start_time + self.job.duration > add_time_tolerance(self._env.now):
            self._process.interrupt()

    def count_cut_bits(self) -> float:
        """Return the bits of a cut job's row. A transfer's are those that arrived."""
        if self.job.activity is Activity.TRAIN:
            return self.job.bits
        return self.job.bits * (self.end_time - self.start_time) / self.job.duration
