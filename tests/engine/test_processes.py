"""The scheduling of large batches, the reuse of a round's jobs, and the release of the processes."""

import gc

import numpy as np
import pytest
import simpy

import eafl_des
from eafl_des.engine.client import Client
from eafl_des.engine.jitter import Jitter
from eafl_des.engine.job import Job
from eafl_des.engine.kernel import Timer
from eafl_des.engine.resources.scheduling import schedule_job_ends
from eafl_des.scenario.streams import Stream
from tests.support import load_with


@pytest.mark.parametrize("job_count", [1, 128, 129, 256, 1000])
@pytest.mark.parametrize("has_ties", [False, True])
def test_jobs_end_at_their_durations_and_ties_keep_their_order(job_count, has_ties):
    rng, env, ends = np.random.default_rng(job_count), simpy.Environment(7.0), []
    durations = (rng.integers(0, 5, job_count) if has_ties else rng.random(job_count)).tolist()
    jobs = [Job(index, Timer(env)) for index in range(job_count)]
    for position, job in enumerate(jobs):
        job.position = position
        job.timer.callbacks.append(lambda _, position=position: ends.append((position, env.now)))
    schedule_job_ends(env, jobs, durations)
    env.run()
    expected_order = sorted(range(job_count), key=durations.__getitem__)
    assert [position for position, _ in ends] == expected_order
    assert [time for _, time in ends] == pytest.approx([7 + durations[index] for index in expected_order], rel=1e-14)


@pytest.mark.parametrize("client_count", [9, 1000, 5000])
def test_jittered_work_is_the_draw_of_each_round_across_blocks(client_count):
    jitter = Jitter(load_with({}, seed=3, clients__count=client_count, clients__jitter=0.5))
    indices, work = np.array([1, 4, 8]), np.array([2.0, 3.0, 5.0])
    for first_round, end_round in ((1, 2), (2, 40), (45, 1900)):
        rounds = zip(range(first_round, end_round), jitter.iter_round_work(indices, work, first_round))
        draws = Stream(3, "jitter").draw_exponential(indices, np.arange(first_round, end_round)[:, None])
        assert np.array([list(values) for _, values in rounds]) == pytest.approx(work * (1 + 0.5 * draws), rel=1e-14)


def test_client_processes_are_released_without_the_garbage_collector():
    def count_clients():
        return sum(isinstance(each, Client) for each in gc.get_objects())

    scenario = load_with({}, clients__count=20, training__rounds=2)
    gc.collect()
    gc.disable()
    try:
        initial_count = count_clients()
        eafl_des.simulate(scenario)
        assert count_clients() == initial_count
    finally:
        gc.enable()
