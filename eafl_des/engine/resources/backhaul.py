"""Transfers over the network: a latency, then a max-min fair share of each link, capped by the client's radio."""

from dataclasses import dataclass
from functools import partial
from math import inf

import simpy

from eafl_des.engine.job import ConstantPowerResource, Job
from eafl_des.engine.kernel import Priority, schedule_call
from eafl_des.engine.resources.block_sharing import BlockSharing
from eafl_des.engine.resources.incremental_sharing import IncrementalSharing
from eafl_des.engine.resources.transfer import LinkSharing, RateSource, Transfer
from eafl_des.model.timeline import Activity
from eafl_des.scenario.topology import Topology

_SWITCH_COST = 10  # in blocks


class Backhaul:
    """The links that all transfers share.

    Two algorithms give the same rates. `IncrementalSharing` pays for each change of a radio's rate, and `BlockSharing`
    for each start or end of a flow. The transfers move to the other one when it would have saved the cost of the move.
    """

    def __init__(self, env: simpy.Environment, topology: Topology) -> None:
        self._env, self._topology = env, topology
        capacities = [link.capacity for link in topology.links for _ in ("up", "down")]
        self._directed_links = [
            [tuple(2 * link + direction for link in route.links) for direction in (0, 1)] for route in topology.routes
        ]
        self._sharing: LinkSharing = IncrementalSharing(env, capacities, self._compare_costs)
        self._other_sharing: LinkSharing = BlockSharing(env, capacities, self._compare_costs)
        self._excess_cost = 0.0  # of the current algorithm over the other, in changes of a radio's rate
        self._transfers: dict[int, Transfer] = {}  # by client, its latest

    def attach_radio(self, radio: RateSource) -> NetworkPath:
        return NetworkPath(self, radio)

    def start_transfer(self, job: Job, radio: RateSource) -> None:
        route_index = self._topology.client_routes.item(job.actor_index)
        latency = self._topology.routes[route_index].latency
        if job.suspended_work is not None:  # a resumed job waits only for the rest of the latency
            earlier = self._transfers[job.actor_index]
            latency = max(earlier.flow_start_time - earlier.end_time, 0)
        links = self._directed_links[route_index][job.batch.activity is Activity.DOWNLOAD]
        transfer = Transfer(job, links, radio, job.start_time + latency, job.remaining_work)
        self._transfers[job.actor_index] = transfer
        schedule_call(self._env, transfer.flow_start_time, Priority.JOB_END, partial(self._start_flow, transfer))

    def suspend_transfer(self, job: Job) -> float:
        if (transfer := self._transfers[job.actor_index]) in self._sharing.flows:
            self._sharing.remove_transfer(transfer)
        transfer.end_time = self._env.now
        return transfer.remaining_bits

    def get_end_time(self, job: Job) -> float:
        if (transfer := self._transfers[job.actor_index]) in self._sharing.flows:
            self._sharing.finish_if_due(transfer)
        return transfer.end_time

    def refresh_transfer(self, job: Job) -> float:
        """Read the job's radio again, after a change that it could not announce. Return the remaining bits."""
        self.get_end_time(job)  # which finishes a transfer that is due
        if (transfer := self._transfers[job.actor_index]) in self._sharing.flows:
            self._sharing.remove_transfer(transfer)
            self._sharing.add_transfer(transfer)
        return transfer.remaining_bits if transfer.end_time == inf else 0

    def _start_flow(self, transfer: Transfer) -> None:
        if transfer.end_time == inf:  # else it was suspended during the latency
            self._sharing.add_transfer(transfer)

    def _compare_costs(self, step_count: int, has_flow_changed: bool) -> None:
        if not step_count and isinstance(self._sharing, IncrementalSharing) and not self._excess_cost:
            return
        block_cost = 10 + len(self._sharing.flows) / 3
        saving = step_count - has_flow_changed * block_cost  # by blocks
        saving = -saving if isinstance(self._sharing, BlockSharing) else saving
        self._excess_cost = max(self._excess_cost + saving, 0)
        if self._excess_cost > _SWITCH_COST * block_cost:
            self._switch_algorithm()

    def _switch_algorithm(self) -> None:
        previous = self._sharing
        self._sharing, self._other_sharing, self._excess_cost = self._other_sharing, previous, 0
        for transfer in list(previous.flows):
            if transfer in previous.flows:
                previous.finish_if_due(transfer)
        for transfer in list(previous.flows):
            previous.remove_transfer(transfer)
            self._sharing.add_transfer(transfer)


@dataclass(frozen=True)
class NetworkPath(ConstantPowerResource):
    """A client's radio and its route through the backhaul, as one resource."""

    backhaul: Backhaul
    radio: RateSource

    def start_job(self, job: Job) -> None:
        self.backhaul.start_transfer(job, self.radio)

    def suspend_job(self, job: Job) -> float:
        return self.backhaul.suspend_transfer(job)

    def get_end_time(self, job: Job) -> float:
        return self.backhaul.get_end_time(job)
