"""The coordinator of one edge server among several."""

from collections.abc import Sequence
from math import inf
from typing import override

from eafl_des.engine.assignment import Assignment
from eafl_des.engine.association import HandoverTracker, MemberTracker
from eafl_des.engine.job import JobBatch
from eafl_des.engine.kernel import Steps
from eafl_des.engine.registry import ClientGroup
from eafl_des.engine.server import ServerJob
from eafl_des.engine.synchronous import SynchronousCoordinator
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.timeline import Activity
from eafl_des.policies.protocols import Policies
from eafl_des.scenario.cells import Cell
lazy from eafl_des.engine.cloud import Cloud


class EdgeCoordinator(SynchronousCoordinator):
    """One server's rounds under a cloud."""

    def __init__(self, cloud: Cloud, cell: Cell, policies: Policies) -> None:
        super().__init__(cloud.env, cell, policies, cloud.recorder)
        self._cloud, self.ledger.sent_bits = cloud, cloud.sent_bits
        if cloud.servers:  # a client is one process, so it can never work for two servers at once
            self.clients = cloud.servers[0].clients
        self.availability = (
            HandoverTracker(cell, cell.eligibility, self._is_free)
            if cell.eligibility
            else MemberTracker(cell, cell.availability)
        )

    def run_interval(self, round_count: int, planned_bits: Array | None) -> Steps:
        """Offload `planned_bits` if they are given, run the rounds, and send the model to the cloud."""
        if planned_bits is not None:
            yield from self.offload_data(planned_bits * self.scenario.is_initially_online)
        for _ in range(round_count):
            yield from self.wait_until_client_online()
            if self.policies.replanner:
                yield from self.offload_top_ups(self.policies.replanner)
            has_clients = len(self.availability.get_online_indices(self.env.now)) > 0
            yield from (self.run_round if has_clients else self.run_empty_round)(len(self.update_counts) + 1)
        yield from self.transfer_model(Activity.UPLOAD)

    def run_empty_round(self, round_number: int) -> Steps:
        self._setup = None  # its jobs are those of consecutive rounds
        yield from self.run_server_job(self.aggregator, self.jobs.get_slot(round_number), round_number)
        self.finish_round(self.build_batch_without_clients(round_number, 0, has_server_update=False), [])
        self.availability.remove_leavers(round_number)

    def transfer_model(self, activity: Activity) -> Steps:
        model_size = self.settings.training.model_size
        if duration := self.settings.cloud.compute_transfer_time(model_size):
            job = ServerJob(activity, duration, model_size or 0)
            yield from self.run_server_job(self.aggregator, job, len(self.update_counts))

    @override
    def get_next_online_time(self) -> float:
        """A server waits only while no client is online anywhere."""
        first_time = inf
        for server in (self, *self._cloud.servers):
            if (first_time := min(first_time, server.availability.get_next_online_time(self.env.now))) == self.env.now:
                break
        return first_time

    @override
    def run_offloads(self, senders: Indices, total_bits: Array) -> Steps:
        self._cloud.offloading_indices.update(senders.tolist())
        yield from super().run_offloads(senders, total_bits)
        self._cloud.offloading_indices.difference_update(senders.tolist())

    @override
    def dispatch_clients(self, group: ClientGroup, batches: Sequence[JobBatch]) -> Assignment:
        for client in group.clients:
            client.availability = self.availability
        return super().dispatch_clients(group, batches)

    def _is_free(self, client_index: int) -> bool:
        client = self.clients.get(client_index)
        return not (client and client.job.assignment) and client_index not in self._cloud.offloading_indices
