"""A resource on which a job waits for a given delay, and then takes a given time."""

from math import inf

import simpy

from eafl_des.engine.job import ConstantPowerResource, Job
from eafl_des.engine.kernel import Priority, schedule_event


class DelayedResource(ConstantPowerResource):
    """Serves one batch, whose work is in seconds. `delays` has an entry for each position."""

    def __init__(self, env: simpy.Environment, delays: list[float]) -> None:
        self._env, self._delays = env, delays

    def start_job(self, job: Job) -> None:
        if delay := self._delays[job.position]:
            job.start_time, job.is_uniform = job.start_time + delay, False
        if job.remaining_work < inf:
            schedule_event(self._env, job.timer, self.get_end_time(job), Priority.JOB_END)

    def suspend_job(self, job: Job) -> float:
        self._delays[job.position] = max(job.start_time - self._env.now, 0)
        job.start_time = min(job.start_time, self._env.now)
        return job.remaining_work - (self._env.now - job.start_time)

    def get_end_time(self, job: Job) -> float:
        return job.start_time + job.remaining_work
