"""Hierarchical training: edge servers run their rounds independently, and a cloud aggregates their models."""

from collections.abc import Sequence

import numpy as np
import simpy

from eafl_des.engine.coordinator import SimulationEnded
from eafl_des.engine.edge import EdgeCoordinator
from eafl_des.engine.kernel import Priority, Signal, Steps, catch_exception, schedule_call
from eafl_des.engine.recorder import Recorder
from eafl_des.engine.server import ServerJob, ServerProcess
from eafl_des.model.actors import Role
from eafl_des.model.arrays import Array
from eafl_des.model.termination import RunState, StopReason, TerminationInfo
from eafl_des.model.timeline import Activity
from eafl_des.policies.protocols import CloudPolicies
from eafl_des.policies.stopping import find_stop_reason
from eafl_des.scenario.cells import Cell, count_max_updates
from eafl_des.scenario.scenario import Scenario


class Cloud:
    def __init__(self, env: simpy.Environment, scenario: Scenario, policies: CloudPolicies, recorder: Recorder) -> None:
        self.env, self.scenario, self.policies, self.recorder = env, scenario, policies, recorder
        self._aggregator = ServerProcess(env, scenario.actors.get_indices(Role.CLOUD).item(), len(scenario.cells))
        self._signal = Signal(env)
        self._update_counts: list[int] = []  # of all servers, by round
        # What the servers share, because a vehicle passes from one to another.
        self.sent_bits = np.zeros(len(scenario.ids))
        self.offloading_indices: set[int] = set()  # whose transfers are not in `sent_bits` yet
        self.servers: list[EdgeCoordinator] = []
        for cell, own_policies in zip(scenario.cells, policies.servers):
            assert isinstance(cell, Cell)
            self.servers.append(EdgeCoordinator(self, cell, own_policies))
        self.clients = self.servers[0].clients

    def run_process(self, planned_bits: Array) -> Steps[TerminationInfo]:
        settings = self.scenario.settings
        if max_time := settings.stop.max_time:
            schedule_call(self.env, max_time, Priority.DEADLINE, self._handle_time_limit)
        try:
            yield from self.servers[0].wait_until_client_online()
            reason = yield from self._run_intervals(planned_bits)
        except SimulationEnded as ended:
            reason = ended.reason
        self.recorder.flush_rows()
        end_time = max_time if max_time and reason is StopReason.TIME_LIMIT else float(self.env.now)
        return TerminationInfo(reason, end_time, self._update_counts, sum(each.top_up_count for each in self.servers))

    def _run_intervals(self, planned_bits: Array) -> Steps[StopReason]:
        settings, learner, state = self.scenario.settings, self.policies.learner, RunState(self.env.now, 0, 0)
        while not (reason := find_stop_reason(self.policies.stop_conditions, state)):
            # No server knows the others' updates, so each runs as many rounds as could at best be the last.
            round_count = min(
                settings.cloud.interval,
                learner.estimate_remaining_rounds(count_max_updates(self.scenario)),
                settings.stop.max_empty_rounds - state.consecutive_empty_rounds,
            )
            first_bits = None if self._update_counts else planned_bits
            try:
                yield from self._run_in_parallel([each.run_interval(round_count, first_bits) for each in self.servers])
                yield from self._aggregate_models()
                yield from self._run_in_parallel([each.transfer_model(Activity.DOWNLOAD) for each in self.servers])
            finally:
                update_counts = self._collect_update_counts()
            learner.aggregate_servers(self.env.now, update_counts)
            self.recorder.flush_if_full()
            state.time, state.round_count = self.env.now, len(self._update_counts)
            for update_count in update_counts:
                state.consecutive_empty_rounds = 0 if update_count else state.consecutive_empty_rounds + 1
        return reason

    def _run_in_parallel(self, server_steps: Sequence[Steps]) -> Steps:
        """Wait for all servers, also if one fails, so that the timeline is complete; then raise the first failure."""
        processes = [self.env.process(catch_exception(steps)) for steps in server_steps]
        yield self.env.all_of(processes)
        for process in processes:
            if isinstance(process.value, Exception):
                raise process.value

    def _aggregate_models(self) -> Steps:
        if not (duration := self.scenario.settings.cloud.slot):
            return
        server, slot = self.servers[0], ServerJob(Activity.AGGREGATE, duration)
        server.start_server_job(self._aggregator, slot, self._signal.notify_waiter)
        while self._aggregator.is_busy:
            yield self._signal.get_event()
        self.recorder.record_server_job(self._aggregator, len(server.update_counts))
        if self._aggregator.is_cut:
            raise SimulationEnded(StopReason.TIME_LIMIT)

    def _collect_update_counts(self) -> list[int]:
        """Count and return the rounds that every server has finished since the last call."""
        new_counts = (server.update_counts[len(self._update_counts) :] for server in self.servers)
        self._update_counts += (update_counts := list(map(sum, zip(*new_counts))))
        return update_counts

    def _handle_time_limit(self) -> None:
        for server in self.servers:
            server.is_out_of_time = True
            server.trainer.cut_job()
            server.aggregator.cut_job()
        self._aggregator.cut_job()
        self.clients.cut_jobs()
