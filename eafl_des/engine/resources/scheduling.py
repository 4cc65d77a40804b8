"""Schedules the ends of many jobs whose durations are known when they start."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import simpy

from eafl_des.engine.job import Job
from eafl_des.engine.kernel import JOB_END, Priority, schedule_call
from eafl_des.model.arrays import Array

_CHUNK_SIZE = 128


def schedule_job_ends(env: simpy.Environment, jobs: Sequence[Job], durations: Sequence[float]) -> None:
    """Fire the timers of one batch's `jobs` after `durations`, in s. Both are ordered by position, and so are ties."""
    if len(jobs) <= _CHUNK_SIZE:
        for job in jobs:
            env.schedule(job.timer, JOB_END, durations[job.position])
        return
    end_times = np.add(env.now, durations)
    order = end_times.argsort()
    if not np.diff(end_times[order]).all():  # only ties need the stable sort, which is much slower
        order = end_times.argsort(kind="stable")
    _schedule_chunk(env, np.fromiter([job.timer for job in jobs], object)[order], end_times[order])


def _schedule_chunk(env: simpy.Environment, timers: Array, end_times: Array) -> None:
    """Schedule only the timers that fire next, because SimPy's queue is slow once it outgrows the CPU's cache."""
    delays = np.maximum(end_times[:_CHUNK_SIZE] - env.now, 0)
    for timer, delay in zip(timers[:_CHUNK_SIZE].tolist(), delays.tolist()):
        env.schedule(timer, JOB_END, delay)
    if len(timers) > _CHUNK_SIZE:
        schedule_rest = partial(_schedule_chunk, env, timers[_CHUNK_SIZE:], end_times[_CHUNK_SIZE:])
        schedule_call(env, end_times.item(_CHUNK_SIZE - 1), Priority.JOB_END, schedule_rest)
