"""Jobs whose durations come from a measured log."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np
import simpy

from eafl_des.engine.client import Client
from eafl_des.engine.job import JobBatch
from eafl_des.engine.job_factory import JobFactory
from eafl_des.engine.kernel import Priority, schedule_call
from eafl_des.engine.resources.delayed import DelayedResource
from eafl_des.engine.server import ServerJob
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.model.measured_log import STAGES, TRAINING_STAGE, Attempts
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.model.timeline import Activity, Outcome
from eafl_des.policies.workload import Workload
from eafl_des.scenario.durations import LoggedDurations, MeasuredDurations
from eafl_des.scenario.scenario import Scenario


def create_job_factory(env: simpy.Environment, scenario: Scenario, get_client: Callable[[int], Client]) -> JobFactory:
    """Return the factory for the scenario's source of durations."""
    if isinstance(scenario.durations, LoggedDurations):
        return LoggedJobFactory(env, scenario, scenario.durations, get_client)
    return MeasuredJobFactory(env, scenario, scenario.durations) if scenario.durations else JobFactory(env, scenario)


class MeasuredJobFactory(JobFactory):
    """A log has no energy and no model size, so those are NaN. Offloading follows the model's equations."""

    def __init__(self, env: simpy.Environment, scenario: Scenario, durations: MeasuredDurations) -> None:
        super().__init__(env, scenario)
        self._durations, self._round_start = durations, 0.0

    def iter_round_jobs(
        self, client_indices: Indices, workload: Workload, round_number: int
    ) -> Iterator[Sequence[JobBatch]]:
        factors = self._durations.compute_factors(workload.bits / self._scenario.clients.data[client_indices])
        for number in count(round_number):
            self._round_start, attempts = self._env.now, self._durations.get_attempts(client_indices, number)
            jobs = self._create_attempt_jobs(client_indices, attempts, attempts.scale_durations(factors))
            if self._durations.has_data_sizes:
                jobs[self._durations.log.stages.index(TRAINING_STAGE)].bits = workload.bits
            yield jobs

    def get_slot(self, round_number: int) -> ServerJob:
        slot = self._durations.compute_slot(round_number, self._env.now - self._round_start)
        return ServerJob(Activity.AGGREGATE, slot)

    def _create_attempt_jobs(self, client_indices: Indices, logged: Attempts, scaled: Attempts) -> list[JobBatch]:
        return [
            self._create_timed_jobs(STAGES[stage], scaled.delays[:, stage], scaled.durations[:, stage])
            for stage in self._durations.log.stages
        ]

    def _create_timed_jobs(self, activity: Activity, delays: Array, seconds: Array) -> JobBatch:
        unknown, resource = np.full(len(delays), np.nan), DelayedResource(self._env, delays.tolist())
        # An interrupted transfer's share of its bits is divided by its work, which must therefore be positive.
        return JobBatch(activity, resource, np.maximum(seconds, 1e-300).tolist(), unknown, unknown)


class LoggedJobFactory(MeasuredJobFactory):
    """Also repeats the log's cuts, and its own offloading."""

    _durations: LoggedDurations

    def __init__(
        self,
        env: simpy.Environment,
        scenario: Scenario,
        durations: LoggedDurations,
        get_client: Callable[[int], Client],
    ) -> None:
        super().__init__(env, scenario, durations)
        self._get_client, settings = get_client, scenario.settings
        # The log does not say by which rule it closed a round, so its late cuts hold only while nothing else changes.
        is_scaled = (settings.durations.training_scale, settings.durations.transfer_scale) != (1, 1)
        self._keeps_late_cuts = not (
            settings.rounds.quorum or settings.rounds.deadline or settings.preset.is_planned or is_scaled
        )

    def create_given_offloads(self) -> tuple[Indices, JobBatch] | None:
        rows, first_start = self._durations.log.rows, self._durations.log.round_starts[0]
        is_initial = (rows.activity == Activity.OFFLOAD) & (rows.start_s < first_start)
        if not is_initial.any():
            return None
        senders, groups = np.unique(self._durations.client_indices[rows.actor[is_initial]], return_inverse=True)
        starts, ends = np.full(len(senders), np.inf), np.zeros(len(senders))
        np.minimum.at(starts, groups, rows.start_s[is_initial])
        np.maximum.at(ends, groups, rows.end_s[is_initial])
        ends[ends.argmax()] = first_start
        return senders, self._create_timed_jobs(Activity.OFFLOAD, starts, ends - starts)

    def vary_server_job(self, job: ServerJob | None, round_number: int) -> ServerJob | None:
        seconds = self._durations.log.server_times.item(round_number - 1)
        return ServerJob(Activity.TRAIN, seconds, np.nan) if seconds else job

    def _create_attempt_jobs(self, client_indices: Indices, logged: Attempts, scaled: Attempts) -> list[JobBatch]:
        """Work that was cut never finishes. It is cut as logged, or else the round must close by its lower bound."""
        positions, now, work = np.flatnonzero(logged.outcomes), self._env.now, scaled.durations.copy()
        work[positions, logged.last_stages[positions]] = np.inf
        jobs = super()._create_attempt_jobs(client_indices, logged, scaled._replace(durations=work))
        columns = client_indices, logged.outcomes, logged.totals, scaled.totals
        for index, outcome, cut_time, bound in zip(*(column[positions].tolist() for column in columns)):
            client = self._get_client(index)
            if (outcome == Outcome.DROPPED or self._keeps_late_cuts) and bound >= cut_time:
                callback = partial(self._interrupt_attempt, client, jobs, Outcome(outcome))
                schedule_call(self._env, now + cut_time, Priority.AVAILABILITY, callback)
            else:
                callback = partial(self._check_attempt_ended, client, jobs, Outcome(outcome), bound)
                schedule_call(self._env, add_time_tolerance(now + bound), Priority.END_OF_INSTANT, callback)
        return jobs

    @staticmethod
    def _interrupt_attempt(client: Client, jobs: list[JobBatch], outcome: Outcome) -> None:
        if client.job.assignment and client.job.assignment.batches is jobs:
            client.interrupt_job(outcome)

    def _check_attempt_ended(self, client: Client, jobs: list[JobBatch], outcome: Outcome, bound: float) -> None:
        if (assignment := client.job.assignment) and assignment.batches is jobs:
            client_id = format_value(self._scenario.ids[client.job.actor_index])
            raise InputError(
                f"the log cannot answer this: in round {assignment.model_version + 1}, client "
                f"{client_id} was {outcome.name.lower()}, so the log shows only "
                f"that it needs more than {bound:.6g} s, and this round is still open then. Set a rounds.deadline or "
                "rounds.quorum that closes it by that time, or estimate the answer with `eafl-des calibrate`"
            )
