"""Buffered asynchronous rounds, as in FedBuff: clients do not wait, and every n client updates are aggregated."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from math import inf
from typing import NamedTuple

import numpy as np
import simpy

from eafl_des.engine.assignment import Assignment
from eafl_des.engine.coordinator import Coordinator, SimulationEnded
from eafl_des.engine.jitter import Jitter
from eafl_des.engine.job import JobBatch
from eafl_des.engine.kernel import Priority, Steps, create_timer, schedule_call
from eafl_des.engine.recorder import Recorder
from eafl_des.engine.server import ServerJob, ServerProcess
from eafl_des.engine.update_buffer import BufferQueue
from eafl_des.model.arrays import Indices
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.termination import StopReason
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.model.timeline import Outcome
from eafl_des.policies.protocols import Policies
from eafl_des.scenario.scenario import Scenario


class _ClientJobs(NamedTuple):
    """What a client's assignments have in common."""

    client_indices: Indices
    batches: list[JobBatch]
    training_work: list[float]  # of the training batch; each assignment overwrites it
    training_time: float  # s, without jitter
    jitter_factors: Iterator[float]


class BufferedCoordinator(Coordinator):
    """Each assignment is for one client. Its round is the aggregation that its update joins, or would have joined."""

    def __init__(self, env: simpy.Environment, scenario: Scenario, policies: Policies, recorder: Recorder) -> None:
        super().__init__(env, scenario, policies, recorder)
        rules = self.settings.rounds
        assert rules.buffer and self.settings.training.rounds
        self._buffers = BufferQueue(rules.buffer, self.settings.training.rounds)
        # What has finished in this instant.
        self._finished_assignments: list[Assignment] = []
        self._finished_processes: list[ServerProcess] = []
        self._idle_indices: list[int] = []  # clients that can start, unless they are offline
        self._returning_indices: set[int] = set()  # clients that are offline and will return
        self._working_count = 0
        self._versions_in_use: Counter[int] = Counter()
        self._consecutive_failures = 0
        self._client_jobs: dict[int, _ClientJobs] = {}
        self._has_dead_link = False
        self._max_staleness = inf if rules.max_staleness is None else rules.max_staleness
        # With limited concurrency, the selector decides who starts next.
        self._notify_update = self._handle_finish if rules.concurrency else self._handle_update

    def run_rounds(self) -> Steps[StopReason]:
        server_job = self._prepare_jobs()
        # Lost jobs are counted in rounds: as many as would fill a buffer, or one for each client.
        jobs_per_round = max(self.settings.rounds.buffer or 1, len(self._client_jobs))
        try:
            while True:
                reason = self.get_stop_reason(self._consecutive_failures // jobs_per_round)
                if self._buffers.full and not self.aggregator.is_busy and not self._is_final(reason):
                    slot = self.jobs.get_slot(len(self.update_counts) + 1)
                    self.start_server_job(self.aggregator, slot, self._handle_server_finish)
                elif reason:
                    break
                else:
                    self._start_clients()
                    if not (self._working_count or self._returning_indices or self.aggregator.is_busy):
                        raise SimulationEnded(StopReason.NO_CLIENT_DELIVERS)
                    if server_job and not self.trainer.is_busy:
                        self._versions_in_use[len(self.update_counts)] += 1
                        self.start_server_job(self.trainer, server_job, self._handle_server_finish)
                    yield self.signal.get_event()
                yield from self._receive_finished_work()
        except SimulationEnded as ended:
            reason = ended.reason
        self.cut_all_jobs()
        yield from self._receive_finished_work()
        return reason

    @staticmethod
    def _is_final(reason: StopReason | None) -> bool:
        """Whether training is over. A run that ends for another reason still starts the slot of a full buffer."""
        return reason in (StopReason.CONVERGED, StopReason.ROUND_LIMIT)

    def _prepare_jobs(self) -> ServerJob | None:
        """Split the computing power once, over all clients, and return the server's job."""
        all_indices = np.arange(len(self.scenario.ids))
        workload = self.policies.workload.assign_workload(all_indices, self.ledger, self.settings.power.budget)
        batches, workers = self.jobs.create_round_jobs(all_indices, workload), np.flatnonzero(workload.bits)
        has_jitter = self.scenario.clients.jitter.any()
        factors = Jitter(self.scenario).iter_job_factors(workers) if has_jitter else repeat(repeat(1.0))
        self._idle_indices = workers.tolist()
        for index, own_factors in zip(self._idle_indices, factors):
            own_batches = [batch.slice_job(index) for batch in batches]
            work = own_batches[len(batches) // 2].work = [batches[len(batches) // 2].work[index]]
            self._client_jobs[index] = _ClientJobs(
                all_indices[index : index + 1], own_batches, work, work[0], own_factors
            )
        self._has_dead_link = bool(self.settings.training.model_size) and self.jobs.has_dead_link(workers)
        return self.jobs.create_server_training(workload.server_bits)

    def _start_clients(self) -> None:
        """Start the idle clients that are online, and set a timer for the return of the others."""
        if self.settings.rounds.concurrency:
            starting_indices = self._select_idle_clients(self.settings.rounds.concurrency - self._working_count)
        else:
            starting_indices, self._idle_indices = self._idle_indices, []
        for index in starting_indices:
            self._start_client(index, self.env.now)

    def _start_client(self, index: int, now: float) -> bool:
        """Start the client and return True if it is online, and else set a timer for its return."""
        return_time, departure_time = self.availability.get_window(index, now)
        if return_time > add_time_tolerance(now):
            self._schedule_return(index, return_time)
            return False
        client, version = self.clients[index], len(self.update_counts)
        client_indices, batches, training_work, training_time, jitter_factors = self._client_jobs[index]
        if self._has_dead_link:
            self.check_links(client_indices)
        training_work[0] = training_time * next(jitter_factors)
        client.schedule_departure(departure_time)
        client.job.start_assignment(Assignment(client_indices, batches, now, version, self._notify_update))
        self._working_count += 1
        self._versions_in_use[version] += 1
        return True

    def _select_idle_clients(self, free_slot_count: int) -> list[int]:
        """Take out of the idle clients those that the selector gives a free slot, and those that are offline."""
        if not free_slot_count or not self._idle_indices:
            return []
        idle_indices = np.array(self._idle_indices)
        is_online = self.availability.is_online(idle_indices, self.env.now)
        is_waiting = np.zeros(len(self.scenario.ids), bool)
        is_waiting[idle_indices[is_online]] = True
        removed_indices = idle_indices[~is_online].tolist()
        if is_online.any():
            assert self.policies.selector
            selected = self.policies.selector.select_clients(
                self.create_situation(is_waiting.copy().__getitem__, free_slot_count)
            )
            is_waiting[selected] = False
            removed_indices += selected.tolist()
        self._idle_indices = np.flatnonzero(is_waiting).tolist()
        return list(removed_indices)

    def _schedule_return(self, index: int, time: float) -> None:
        if time < inf:
            self._returning_indices.add(index)
            schedule_call(self.env, time, Priority.AVAILABILITY, partial(self._handle_return, index))

    def _handle_return(self, index: int) -> None:
        self._returning_indices.discard(index)
        self._idle_indices.append(index)
        self.signal.notify_waiter()

    def _handle_update(self, assignment: Assignment) -> None:
        """Receive an update that is alone in its instant and restart its client, without waking the process."""
        if self.env.peek() <= add_time_tolerance(now := self.env.now):
            self._handle_finish(assignment)
            return
        self._receive_update(assignment)
        if assignment.failures or self._buffers.full or not self._start_client(self._idle_indices.pop(), now):
            self.signal.notify_waiter()

    def _handle_finish(self, assignment: Assignment) -> None:
        self._finished_assignments.append(assignment)
        self.signal.notify_waiter()

    def _handle_server_finish(self, process: ServerProcess) -> None:
        self._finished_processes.append(process)
        self.signal.notify_waiter()

    def _receive_finished_work(self) -> Steps:
        """Let all events of this instant happen, then receive what has finished: the server's first, then by id."""
        last_time, ids = add_time_tolerance(self.env.now), self.scenario.ids
        while self._finished_assignments or self._finished_processes or self.env.peek() <= last_time:
            while (time := self.env.peek()) <= last_time:
                yield create_timer(self.env, time, Priority.END_OF_INSTANT)
            processes, self._finished_processes = self._finished_processes, []
            assignments, self._finished_assignments = self._finished_assignments, []
            for process in processes:
                if process is self.aggregator:
                    self._receive_slot()
                else:
                    self._receive_server_update()
            for assignment in sorted(assignments, key=lambda each: ids[each.client_indices.item()]):
                self._receive_update(assignment)
        self.recorder.flush_if_full()

    def _receive_server_update(self) -> None:
        self._versions_in_use[self.trainer.model_version] -= 1
        self.recorder.record_server_job(self.trainer, self._buffers.filling.round_number)
        if not self.trainer.is_cut:
            self._buffers.filling.server_versions.append(self.trainer.model_version)

    def _receive_update(self, assignment: Assignment) -> None:
        round_number = self._buffers.filling.round_number
        self._versions_in_use[assignment.model_version] -= 1
        self.recorder.record_assignment(assignment, round_number)
        if round_number - 1 - assignment.model_version > self._max_staleness:
            assignment.discard_update()
        self._working_count -= 1
        self._idle_indices.append(assignment.client_indices.item())
        self._consecutive_failures = self._consecutive_failures + 1 if assignment.failures else 0
        self._buffers.add_client_assignment(assignment)

    def _receive_slot(self) -> None:
        round_number = len(self.update_counts) + 1
        self.recorder.record_server_job(self.aggregator, round_number)
        if self.aggregator.is_cut:  # the run has ended
            self._buffers.full.clear()
            return
        buffer = self._buffers.full.popleft()
        self._versions_in_use = +self._versions_in_use
        updates = UpdateBatch(
            round_number=round_number,
            end_time=self.env.now,
            update_count=len(buffer.updates),
            client_indices=np.concatenate([each.client_indices for each in buffer.updates]),
            client_versions=[each.model_version for each in buffer.updates],
            server_versions=buffer.server_versions,
            donor_indices=self.ledger.donor_indices,
            offloaded_bits=self.ledger.received_bits,
            oldest_needed_version=min([self._buffers.get_oldest_version(round_number), *self._versions_in_use]),
        )
        self.finish_round(updates, buffer.client_assignments)
        if not self._is_final(self.get_stop_reason(0)):
            for index in self.availability.remove_leavers(round_number):
                self._returning_indices.discard(index)
                if client := self.clients.get(index):
                    client.interrupt_job(Outcome.DROPPED)
