"""A transfer over the network, and the interfaces of what limits its rate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import inf
from typing import Protocol

import simpy

from eafl_des.engine.job import Job
from eafl_des.engine.kernel import Priority, schedule_event
from eafl_des.scenario.links import StepFunction

# After each reallocation: the number of changes of radios' rates, and whether a flow started or ended, since the last.
type ReallocationObserver = Callable[[int, bool], None]


class RateSource(Protocol):
    def iter_rates(self, job: Job, start_time: float) -> Iterator[tuple[float, float]]:
        """Yield the job's own rate from `start_time` on, as pairs of the end of a step and its rate."""

    def iter_rate_blocks(self, job: Job, start_time: float) -> Iterator[StepFunction]:
        """Yield the same steps, many at a time."""


@dataclass(slots=True, eq=False)
class Transfer:
    """One segment of a job on the network."""

    job: Job
    links: tuple[int, ...]  # link 2i is link i of the topology toward the server, and 2i + 1 is the way back
    radio: RateSource
    flow_start_time: float  # when the latency has passed
    remaining_bits: float  # current when it is added to the links, and once it is removed from them
    end_time: float = inf  # known once it has finished or is suspended

    def finish_job(self, env: simpy.Environment, end_time: float) -> None:
        self.end_time = end_time
        schedule_event(env, self.job.timer, end_time, Priority.JOB_END)


class LinkSharing(Protocol):
    """Gives each transfer its max-min fair share of the links, capped by its radio, and finishes it."""

    @property
    def flows(self) -> Mapping[Transfer, object]:
        """The transfers that are on the links."""

    def add_transfer(self, transfer: Transfer) -> None: ...

    def remove_transfer(self, transfer: Transfer) -> None:
        """Take the transfer off the links, and update its `remaining_bits`."""

    def finish_if_due(self, transfer: Transfer) -> None:
        """Finish the transfer if it ends within this instant."""
