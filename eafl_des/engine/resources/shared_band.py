"""A band that is reallocated, for all its transfers at once, whenever a transfer starts or ends or a gain changes."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from math import inf

import numpy as np
import simpy

from eafl_des.engine.job import Job, Resource
from eafl_des.engine.kernel import Priority, schedule_call, schedule_event
from eafl_des.engine.resources.airtime import EqualAirtimeBand
from eafl_des.engine.resources.backhaul import Backhaul
from eafl_des.engine.resources.band_allocation import BandAllocation, create_band_allocation
from eafl_des.engine.resources.fixed_rate import FixedRateResource
from eafl_des.engine.resources.radio import VaryingRadio
from eafl_des.engine.resources.transfer import RateSource
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.links import StepFunction
from eafl_des.scenario.scenario import Scenario


class SharedBand(Resource):
    """Sets the rates and counts the airtime. Arrays are indexed by client, and hold at the last reallocation."""

    def __init__(
        self, env: simpy.Environment, allocation: BandAllocation, radio: RateSource, client_count: int
    ) -> None:
        """`radio` gives a job's rate on the whole band."""
        self._env, self._allocation, self._radio = env, allocation, radio
        self._jobs: dict[int, Job] = {}
        self._rate_steps: dict[int, Iterator[tuple[float, float]]] = {}
        self._is_active = np.zeros(client_count, bool)
        self._full_rates, self._step_end_times = np.zeros((2, client_count))
        self._rates, self._duty_cycles, self._airtimes = np.zeros((3, client_count))
        self._allocation_time, self._allocation_count = 0.0, 0
        self._is_reallocation_scheduled = False

    def start_job(self, job: Job) -> None:
        index, job.is_uniform = job.actor_index, False
        self._jobs[index], self._rate_steps[index] = job, self._radio.iter_rates(job, job.start_time)
        self._is_active[index] = True
        self._step_end_times[index] = self._rates[index] = self._duty_cycles[index] = self._airtimes[index] = 0
        self._schedule_reallocation()

    def compute_energy(self, job: Job, end_time: float) -> float:
        return float(job.batch.power[job.position] * self._get_airtime(job.actor_index, end_time))

    @abstractmethod
    def _advance_transfers(self, indices: Indices) -> Array:
        """Advance the transfers to the current time at the rates so far, and return their remaining bits."""

    @abstractmethod
    def _apply_rates(self, indices: Indices) -> float:
        """Apply the new rates, and return the first time at which this resource must finish a transfer."""

    @abstractmethod
    def _finish_due_jobs(self) -> None:
        """Finish the transfers that end within the current instant."""

    def _get_airtime(self, index: int, time: float) -> float:
        return float(self._airtimes[index] + self._duty_cycles[index] * (time - self._allocation_time))

    def _release_job(self, job: Job, end_time: float) -> None:
        index = job.actor_index
        self._airtimes[index], self._duty_cycles[index] = self._get_airtime(index, end_time), 0
        self._is_active[index] = False
        del self._jobs[index], self._rate_steps[index]
        self._schedule_reallocation()

    def _schedule_reallocation(self) -> None:
        if not self._is_reallocation_scheduled:
            self._is_reallocation_scheduled = True
            schedule_call(self._env, self._env.now, Priority.REALLOCATION, self._reallocate_band)

    def _reallocate_band(self) -> None:
        self._finish_due_jobs()
        self._is_reallocation_scheduled = False
        self._allocation_count += 1
        if not len(indices := np.flatnonzero(self._is_active)):
            return
        remaining_bits, now = self._advance_transfers(indices), self._env.now
        self._airtimes[indices] += self._duty_cycles[indices] * (now - self._allocation_time)
        self._allocation_time = now
        for index in indices[self._step_end_times[indices] <= add_time_tolerance(now)].tolist():
            self._step_end_times[index], self._full_rates[index] = next(self._rate_steps[index])
        self._rates[indices], self._duty_cycles[indices] = self._allocation.allocate_band(
            remaining_bits, self._full_rates[indices]
        )
        if (event_time := min(self._apply_rates(indices), float(self._step_end_times[indices].min()))) < inf:
            schedule_call(self._env, event_time, Priority.JOB_END, partial(self._handle_event, self._allocation_count))

    def _handle_event(self, allocation_count: int) -> None:
        if allocation_count == self._allocation_count:
            self._finish_due_jobs()
            self._schedule_reallocation()


class DirectBand(SharedBand):
    """The clients reach the server directly, so each transfer runs at its rate on the band."""

    def __init__(
        self, env: simpy.Environment, allocation: BandAllocation, radio: RateSource, client_count: int
    ) -> None:
        super().__init__(env, allocation, radio, client_count)
        self._remaining_bits, self._end_times = np.zeros((2, client_count))

    def start_job(self, job: Job) -> None:
        super().start_job(job)
        self._remaining_bits[job.actor_index], self._end_times[job.actor_index] = job.remaining_work, inf

    def suspend_job(self, job: Job) -> float:
        self._release_job(job, self._env.now)
        sent_bits = self._rates[job.actor_index] * (self._env.now - self._allocation_time)
        return float(self._remaining_bits[job.actor_index] - sent_bits)

    def get_end_time(self, job: Job) -> float:
        end_time = self._end_times.item(job.actor_index)
        if end_time <= add_time_tolerance(self._env.now):
            self._finish_due_jobs()
        return float(end_time)

    def _advance_transfers(self, indices: Indices) -> Array:
        self._remaining_bits[indices] -= self._rates[indices] * (self._env.now - self._allocation_time)
        return self._remaining_bits[indices]

    def _apply_rates(self, indices: Indices) -> float:
        self._end_times[indices] = end_times = self._env.now + self._remaining_bits[indices] / self._rates[indices]
        return float(end_times.min())

    def _finish_due_jobs(self) -> None:
        for index in np.flatnonzero(self._is_active & (self._end_times <= add_time_tolerance(self._env.now))).tolist():
            job, end_time = self._jobs[index], self._end_times.item(index)
            self._release_job(job, end_time)
            schedule_event(self._env, job.timer, end_time, Priority.JOB_END)


class NetworkedBand(SharedBand):
    """A transfer's rate on the band caps its flow through the backhaul. It holds its share even if it cannot use it."""

    def __init__(
        self,
        env: simpy.Environment,
        allocation: BandAllocation,
        radio: RateSource,
        client_count: int,
        backhaul: Backhaul,
    ) -> None:
        super().__init__(env, allocation, radio, client_count)
        self._backhaul = backhaul

    def start_job(self, job: Job) -> None:
        super().start_job(job)
        job.timer.callbacks.append(lambda _: self._release_job(job, self._env.now))
        self._backhaul.start_transfer(job, self)

    def suspend_job(self, job: Job) -> float:
        self._release_job(job, self._env.now)
        return self._backhaul.suspend_transfer(job)

    def get_end_time(self, job: Job) -> float:
        return self._backhaul.get_end_time(job)

    def iter_rates(self, job: Job, start_time: float) -> Iterator[tuple[float, float]]:
        yield inf, self._get_cap(job)

    def iter_rate_blocks(self, job: Job, start_time: float) -> Iterator[StepFunction]:
        yield np.array([inf]), np.array([self._get_cap(job)])

    def _get_cap(self, job: Job) -> float:
        """Return a positive rate even before the job's first allocation: an endless step of rate 0 has no integral."""
        return max(float(self._rates[job.actor_index]), 1e-100)

    def _advance_transfers(self, indices: Indices) -> Array:
        return np.array([self._backhaul.refresh_transfer(self._jobs[index]) for index in indices.tolist()])

    def _apply_rates(self, indices: Indices) -> float:
        for index in indices.tolist():
            self._backhaul.refresh_transfer(self._jobs[index])
        return inf

    def _finish_due_jobs(self) -> None:
        """Do nothing, because the backhaul finishes the transfers."""


def create_shared_band(env: simpy.Environment, scenario: Scenario, backhaul: Backhaul | None) -> Resource | None:
    """Return the resource for all offloads and uploads, or None if each client has its own band."""
    settings, links, transmit_powers = scenario.settings.radio, scenario.links, scenario.clients.transmit_power
    if not settings.is_shared:
        return None
    if settings.access == "tdma" and not links and not backhaul:
        return EqualAirtimeBand(env)
    allocation = create_band_allocation(settings)
    radio = VaryingRadio(env, links, dict(enumerate(transmit_powers.tolist()))) if links else FixedRateResource(env)
    if backhaul:
        return NetworkedBand(env, allocation, radio, len(transmit_powers), backhaul)
    return DirectBand(env, allocation, radio, len(transmit_powers))
