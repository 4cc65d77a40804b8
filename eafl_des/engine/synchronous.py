"""Rounds in which the server waits for its clients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import simpy

from eafl_des.engine.assignment import Assignment, Quorum
from eafl_des.engine.coordinator import Coordinator, SimulationEnded
from eafl_des.engine.job import JobBatch
from eafl_des.engine.kernel import Priority, Signal, Steps, schedule_call
from eafl_des.engine.recorder import Recorder
from eafl_des.engine.registry import ClientGroup
from eafl_des.engine.server import ServerJob
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.termination import StopReason
from eafl_des.model.timeline import Outcome
from eafl_des.policies.protocols import OffloadPolicy, Policies
from eafl_des.scenario.scenario import Scenario


@dataclass(slots=True, eq=False)
class RoundSetup:
    """The part of a round that is reused while the participants and the offloaded data stay the same."""

    participants: ClientGroup
    received_bits: Array
    client_jobs: Iterator[Sequence[JobBatch]]  # of each successive round
    has_data: list[bool]
    server_job: ServerJob | None
    donor_indices: Indices  # the clients whose offloaded data the server trains on


class SynchronousCoordinator(Coordinator):
    def __init__(self, env: simpy.Environment, scenario: Scenario, policies: Policies, recorder: Recorder) -> None:
        super().__init__(env, scenario, policies, recorder)
        self._quorum, self._deadline = self.settings.rounds.quorum, self.settings.rounds.deadline
        self._trainer_signal = Signal(env)
        self._planned_indices: Indices = np.flatnonzero(scenario.is_initially_online)  # online at the last planning
        self._setup: RoundSetup | None = None

    def run_rounds(self) -> Steps[StopReason]:
        consecutive_empty_rounds = 0
        while not (reason := self.get_stop_reason(consecutive_empty_rounds)):
            yield from self.wait_until_client_online()
            if self.policies.replanner:
                yield from self.offload_top_ups(self.policies.replanner)
            yield from self.run_round(len(self.update_counts) + 1)
            self.recorder.flush_if_full()
            consecutive_empty_rounds = 0 if self.update_counts[-1] else consecutive_empty_rounds + 1
        return reason

    def run_round(self, round_number: int) -> Steps:
        # The participants and the server start training.
        setup = self._prepare_round(self._select_participants(), round_number)
        updates = self.dispatch_clients(setup.participants, next(setup.client_jobs))
        if server_job := self.jobs.vary_server_job(setup.server_job, round_number):
            self.start_server_job(self.trainer, server_job, self._trainer_signal.notify_waiter)

        # The round closes when all updates or a quorum of them are in, and the server is done.
        if self._quorum:
            updates.quorum = Quorum(self._quorum, setup.has_data)
        if self._deadline:
            close = partial(self._interrupt_late_clients, updates, setup.participants)
            schedule_call(self.env, self.env.now + self._deadline, Priority.DEADLINE, close)
        while updates.is_open:
            yield self.signal.get_event()
        while self.trainer.is_busy:
            yield self._trainer_signal.get_event()
        self._interrupt_late_clients(updates, setup.participants)
        while updates.pending_count:
            yield self.signal.get_event()

        self.recorder.record_assignment(updates, round_number, self.trainer.server_index)
        if server_job:
            self.recorder.record_server_job(self.trainer, round_number)
        if self.is_out_of_time and (updates.is_cut or self.trainer.is_cut):
            raise SimulationEnded(StopReason.TIME_LIMIT)

        # The aggregator combines the updates.
        yield from self.run_server_job(self.aggregator, self.jobs.get_slot(round_number), round_number)
        self.finish_round(self._collect_updates(setup, updates), [updates])
        self.availability.remove_leavers(round_number)

    def offload_top_ups(self, replanner: OffloadPolicy) -> Steps:
        """Plan again if other clients are online than at the last planning, and after each transfer that is cut."""
        online_indices = self.availability.get_online_indices(self.env.now)
        is_plan_outdated = self.has_cut_offload or not np.array_equal(online_indices, self._planned_indices)
        while is_plan_outdated:
            self._planned_indices, self.has_cut_offload = self.availability.get_online_indices(self.env.now), False
            if not len(self._planned_indices):  # the clients that are online are with other servers
                return
            total_bits = replanner.plan_offloading(self.create_situation())
            if (total_bits > self.ledger.received_bits)[self._planned_indices].any():
                self.top_up_count += 1
                yield from self.offload_data(total_bits)
                yield from self.wait_until_client_online()
            is_plan_outdated = self.has_cut_offload

    def _select_participants(self) -> Indices:
        if self.policies.selector:
            return self.policies.selector.select_clients(self.create_situation())
        return self.availability.get_online_indices(self.env.now)

    def _prepare_round(self, participants: Indices, round_number: int) -> RoundSetup:
        setup, received_bits = self._setup, self.ledger.received_bits
        if setup and setup.participants.indices is participants and setup.received_bits is received_bits:
            return setup
        if self.settings.training.model_size:
            self.check_links(participants)
        workload = self.policies.workload.assign_workload(participants, self.ledger, self.settings.power.budget)
        self._setup = RoundSetup(
            self.clients.create_group(participants),
            received_bits,
            self.jobs.iter_round_jobs(participants, workload, round_number),
            (workload.bits > 0).tolist(),
            self.jobs.create_server_training(workload.server_bits),
            self.ledger.donor_indices if self.settings.server_keeps_data else participants,
        )
        return self._setup

    def _interrupt_late_clients(self, updates: Assignment, participants: ClientGroup) -> None:
        if updates.pending_count:
            for client in participants.clients:
                client.interrupt_job(Outcome.LATE)

    def _collect_updates(self, setup: RoundSetup, updates: Assignment) -> UpdateBatch:
        senders = updates.client_indices[updates.get_success_mask()] if updates.failures else updates.client_indices
        round_number, end_time, update_count = updates.round_number, self.env.now, len(senders)
        client_versions = [updates.model_version] * update_count
        server_versions = [updates.model_version] if setup.server_job else []
        return UpdateBatch(
            round_number,
            end_time,
            update_count,
            senders,
            client_versions,
            server_versions,
            setup.donor_indices,
            setup.received_bits,
            round_number,  # the oldest version that is still needed
        )
