"""The clients' CPUs."""

from collections.abc import Sequence

import simpy

from eafl_des.engine.job import ConstantPowerResource, Job
from eafl_des.engine.kernel import JOB_END
from eafl_des.engine.resources.scheduling import schedule_job_ends


class Cpu(ConstantPowerResource):
    """A client has its CPU to itself, at one frequency for a whole job. So work is CPU time, in s."""

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env

    def start_job(self, job: Job) -> None:
        self._env.schedule(job.timer, JOB_END, job.remaining_work)

    def start_batch(self, jobs: Sequence[Job]) -> None:
        schedule_job_ends(self._env, jobs, jobs[0].batch.work)

    def suspend_job(self, job: Job) -> float:
        return job.remaining_work - (self._env.now - job.start_time)

    def get_end_time(self, job: Job) -> float:
        return job.start_time + job.remaining_work
