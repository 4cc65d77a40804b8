"""A radio link that a client has to itself, and whose rate changes with time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf

import simpy

from eafl_des.engine.job import ConstantPowerResource, Job
from eafl_des.engine.kernel import Priority, schedule_call, schedule_event
from eafl_des.model import limits
from eafl_des.scenario.links import MAX_BLOCK_SIZE, StepFunction, VaryingLinks


@dataclass(slots=True)
class _Transfer:
    """A transfer at the start of its current block of rate steps."""

    time: float
    remaining_bits: float
    block_count: int  # before this one
    end_time: float = inf  # known once it lies in the block


class VaryingRadio(ConstantPowerResource):
    """Integrates the rate over blocks of steps, so a transfer takes few events however often the rate changes."""

    def __init__(self, env: simpy.Environment, links: VaryingLinks, transmit_powers: Mapping[int, float]) -> None:
        self._env, self._links, self._transmit_powers = env, links, transmit_powers
        self._transfers: dict[int, _Transfer] = {}  # by client

    def start_job(self, job: Job) -> None:
        self._start_block(job, _Transfer(job.start_time, job.remaining_work, 0))

    def suspend_job(self, job: Job) -> float:
        transfer = self._transfers.pop(client := job.actor_index)
        sent_bits = self._links.count_bits(client, self._transmit_powers[client], transfer.time, self._env.now)
        return transfer.remaining_bits - sent_bits

    def get_end_time(self, job: Job) -> float:
        return self._transfers[job.actor_index].end_time

    def iter_rates(self, job: Job, start_time: float) -> Iterator[tuple[float, float]]:
        for end_times, rates in self._iter_blocks(job, start_time, 32):
            yield from zip(end_times.tolist(), rates.tolist())

    def iter_rate_blocks(self, job: Job, start_time: float) -> Iterator[StepFunction]:
        return self._iter_blocks(job, start_time, 512)

    def _iter_blocks(self, job: Job, start_time: float, block_size: int) -> Iterator[StepFunction]:
        power, step_count = self._transmit_powers[job.actor_index], 0
        while True:
            end_times, rates = self._links.get_rate_steps(job.actor_index, power, start_time, block_size)
            yield end_times, rates
            start_time, step_count = end_times.item(-1), step_count + block_size
            block_size = min(2 * block_size, MAX_BLOCK_SIZE)
            _check_step_count(step_count)

    def _start_block(self, job: Job, transfer: _Transfer) -> None:
        client = job.actor_index
        self._transfers[client] = transfer
        power = self._transmit_powers[client]
        time, remaining_bits = self._links.advance_transfer(client, power, transfer.time, transfer.remaining_bits)
        if remaining_bits:
            following = _Transfer(time, remaining_bits, transfer.block_count + 1)
            schedule_call(self._env, time, Priority.JOB_END, partial(self._end_block, job, transfer, following))
        else:
            transfer.end_time = time
            schedule_event(self._env, job.timer, time, Priority.JOB_END)

    def _end_block(self, job: Job, transfer: _Transfer, following: _Transfer) -> None:
        if self._transfers.get(job.actor_index) is transfer:  # else it was suspended since
            _check_step_count(following.block_count * MAX_BLOCK_SIZE)
            self._start_block(job, following)


def _check_step_count(step_count: int) -> None:
    limits.RATE_CHANGES.check_amount(step_count, "a varying link", "lengthen radio.coherence_time or send less")
