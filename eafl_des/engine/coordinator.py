"""What every protocol of rounds has in common: waiting for clients, offloading, aggregating and stopping."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import numpy as np
import simpy

from eafl_des.engine.assignment import Assignment
from eafl_des.engine.availability import AvailabilityTracker
from eafl_des.engine.feedback import build_round_result
from eafl_des.engine.job import JobBatch, dispatch_assignment
from eafl_des.engine.kernel import Priority, Signal, Steps, create_timer, schedule_call
from eafl_des.engine.measured_jobs import create_job_factory
from eafl_des.engine.recorder import Recorder
from eafl_des.engine.registry import ClientGroup, ProcessRegistry
from eafl_des.engine.server import ServerJob, ServerProcess
from eafl_des.model import limits
from eafl_des.model.actors import Role
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.ledger import OffloadLedger
from eafl_des.model.termination import RunState, StopReason, TerminationInfo
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.policies.protocols import Policies
from eafl_des.policies.situation import Situation
from eafl_des.policies.stopping import find_stop_reason
from eafl_des.scenario.scenario import Scenario

OFFLOAD_ROUND = 0  # the round number of offloads in the timeline


class SimulationEnded(Exception):
    def __init__(self, reason: StopReason) -> None:
        self.reason = reason


class Coordinator(ABC):
    """The process of the edge server that hands out work and decides when a round is over."""

    def __init__(self, env: simpy.Environment, scenario: Scenario, policies: Policies, recorder: Recorder) -> None:
        self.env, self.scenario, self.settings = env, scenario, scenario.settings
        self.policies, self.recorder = policies, recorder
        self.signal, self.jobs = Signal(env), create_job_factory(env, scenario, lambda index: self.clients[index])
        self.ledger = OffloadLedger(scenario.is_initially_online)
        self.availability = AvailabilityTracker(
            scenario.availability, scenario.clients.offline_after_round, np.arange(len(scenario.ids))
        )
        self.clients = ProcessRegistry(env, self.availability, self.settings.server.reconnect_timeout)
        self.trainer, self.aggregator = (
            ServerProcess(env, scenario.actors.get_indices(role).item(scenario.server_index), scenario.server_index)
            for role in (Role.SERVER, Role.AGGREGATOR)
        )
        self.update_counts: list[int] = []  # K_r of each finished round
        self.top_up_count = 0
        self.has_cut_offload = False  # in the latest offload phase
        self.is_out_of_time = False
        self._max_time = self.settings.stop.max_time or inf

    def run_process(self, planned_bits: Array) -> Steps[TerminationInfo]:
        if self._max_time < inf:
            schedule_call(self.env, self._max_time, Priority.DEADLINE, self._handle_time_limit)
        try:
            yield from self.wait_until_client_online()
            yield from self.repeat_given_offloads()
            yield from self.offload_data(planned_bits)
            reason = yield from self.run_rounds()
        except SimulationEnded as ended:
            reason = ended.reason
        self.recorder.flush_rows()
        end_time = self._max_time if reason is StopReason.TIME_LIMIT else float(self.env.now)
        return TerminationInfo(reason, end_time, self.update_counts, self.top_up_count)

    @abstractmethod
    def run_rounds(self) -> Steps[StopReason]:
        """Train until a stop condition holds."""

    def wait_until_client_online(self) -> Steps:
        if (time := self.get_next_online_time()) == inf:
            raise SimulationEnded(StopReason.NO_CLIENT_RETURNS)
        if time > self.env.now:
            yield create_timer(self.env, min(time, self._max_time), Priority.COORDINATION)
        if add_time_tolerance(self.env.now) >= self._max_time:
            raise SimulationEnded(StopReason.TIME_LIMIT)

    def get_next_online_time(self) -> float:
        return self.availability.get_next_online_time(self.env.now)

    def repeat_given_offloads(self) -> Steps:
        if given := self.jobs.create_given_offloads():
            senders, transfers = given
            offloads = self.dispatch_clients(self.clients.create_group(senders), [transfers])
            while offloads.pending_count:
                yield self.signal.get_event()
            self._record_offloads(offloads)

    def offload_data(self, total_bits: Array) -> Steps:
        """Let every client that is online send what the server lacks of its `total_bits`."""
        online_indices, received_bits = self.availability.get_online_indices(self.env.now), self.ledger.received_bits
        senders = online_indices[total_bits[online_indices] > received_bits[online_indices]]
        if len(senders):
            yield from self.run_offloads(senders, total_bits)

    def run_offloads(self, senders: Indices, total_bits: Array) -> Steps:
        self.check_links(senders)
        received_bits = self.ledger.received_bits
        transfers = self.jobs.create_offloads(senders, total_bits[senders] - received_bits[senders])
        offloads = self.dispatch_clients(self.clients.create_group(senders), [transfers])
        while offloads.pending_count:
            yield self.signal.get_event()

        is_complete, partial_bits = offloads.get_success_mask(), received_bits[senders]
        for segment in offloads.segments:
            partial_bits[segment.job_index] += segment.bits
        self.ledger.record_arrivals(senders, np.where(is_complete, total_bits[senders], partial_bits), is_complete)
        self.has_cut_offload = bool(offloads.failures)
        self._record_offloads(offloads)

    def dispatch_clients(self, group: ClientGroup, batches: Sequence[JobBatch]) -> Assignment:
        now = self.env.now
        if self.availability.has_outages:
            for client, departure_time in zip(group.clients, self.availability.get_departure_times(group.indices, now)):
                client.schedule_departure(departure_time)
        assignment = Assignment(group.indices, batches, now, len(self.update_counts), self.signal.notify_waiter)
        dispatch_assignment(assignment, group.jobs)
        return assignment

    def start_server_job(self, process: ServerProcess, job: ServerJob, notify: Callable[[ServerProcess], None]) -> None:
        process.start_job(job, len(self.update_counts), notify)
        if self.is_out_of_time:  # only work that takes no time can still be done
            process.cut_job()

    def run_server_job(self, process: ServerProcess, job: ServerJob, round_number: int) -> Steps:
        self.start_server_job(process, job, self.signal.notify_waiter)
        while process.is_busy:
            yield self.signal.get_event()
        self.recorder.record_server_job(process, round_number)
        if process.is_cut:
            raise SimulationEnded(StopReason.TIME_LIMIT)

    def _record_offloads(self, offloads: Assignment) -> None:
        self.recorder.record_assignment(offloads, OFFLOAD_ROUND, self.scenario.server_index)
        if offloads.is_cut:
            raise SimulationEnded(StopReason.TIME_LIMIT)

    def finish_round(self, updates: UpdateBatch, client_assignments: Sequence[Assignment]) -> None:
        """Pass a round whose slot has ended to the learner and to the policies that observe rounds."""
        self.update_counts.append(updates.update_count)
        learner, round_number = self.policies.learner, updates.round_number
        learner.aggregate_updates(updates)
        if self.policies.observers and client_assignments:
            server_id = self.scenario.actors.ids[self.trainer.actor_index]
            for observer in self.policies.observers:
                observer.observe_round(
                    build_round_result(server_id, round_number, self.env.now, client_assignments, learner)
                )
        limits.ROUNDS.check_amount(round_number, "the run", "ask for fewer, or set stop.max_time")

    def build_batch_without_clients(self, round_number: int, update_count: int, has_server_update: bool) -> UpdateBatch:
        return UpdateBatch(
            round_number=round_number,
            end_time=self.env.now,
            update_count=update_count,
            client_indices=np.empty(0, int),
            client_versions=[],
            server_versions=[round_number - 1] if has_server_update else [],
            donor_indices=self.ledger.donor_indices,
            offloaded_bits=self.ledger.received_bits,
            oldest_needed_version=round_number,
        )

    def get_stop_reason(self, consecutive_empty_rounds: int) -> StopReason | None:
        state = RunState(self.env.now, len(self.update_counts), consecutive_empty_rounds)
        return find_stop_reason(self.policies.stop_conditions, state)

    def create_situation(
        self, is_online: Callable[[Indices], Mask] | None = None, free_slot_count: int | None = None
    ) -> Situation:
        is_online = is_online or partial(self.availability.is_online, time=self.env.now)
        workload, learner, round_number = self.policies.workload, self.policies.learner, len(self.update_counts) + 1
        return Situation(
            self.scenario, workload, learner, self.ledger, is_online, self.env.now, round_number, free_slot_count
        )

    def check_links(self, client_indices: Indices) -> None:
        if self.jobs.has_dead_link(client_indices):
            raise SimulationEnded(StopReason.DEAD_LINK)

    def cut_all_jobs(self) -> None:
        self.clients.cut_jobs()
        self.trainer.cut_job()
        self.aggregator.cut_job()

    def _handle_time_limit(self) -> None:
        self.is_out_of_time = True
        self.cut_all_jobs()
        self.signal.notify_waiter()
