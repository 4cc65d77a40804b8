"""A link that a transfer has to itself at a constant rate."""

from collections.abc import Iterator, Sequence
from math import inf
from operator import truediv

import numpy as np
import simpy

from eafl_des.engine.job import ConstantPowerResource, Job
from eafl_des.engine.kernel import JOB_END
from eafl_des.engine.resources.scheduling import schedule_job_ends
from eafl_des.scenario.links import StepFunction


class FixedRateResource(ConstantPowerResource):
    def __init__(self, env: simpy.Environment) -> None:
        self._env = env

    def start_job(self, job: Job) -> None:
        self._env.schedule(job.timer, JOB_END, job.remaining_work / job.batch.rates[job.position])

    def start_batch(self, jobs: Sequence[Job]) -> None:
        batch = jobs[0].batch
        schedule_job_ends(self._env, jobs, list(map(truediv, batch.work, batch.rates, strict=True)))

    def suspend_job(self, job: Job) -> float:
        return job.remaining_work - (self._env.now - job.start_time) * job.batch.rates[job.position]

    def get_end_time(self, job: Job) -> float:
        return job.start_time + job.remaining_work / job.batch.rates[job.position]

    def iter_rates(self, job: Job, start_time: float) -> Iterator[tuple[float, float]]:
        yield inf, job.batch.rates[job.position]

    def iter_rate_blocks(self, job: Job, start_time: float) -> Iterator[StepFunction]:
        yield np.array([inf]), np.array([job.batch.rates[job.position]])
