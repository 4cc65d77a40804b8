"""Shared links that are reallocated event by event: when a flow starts or ends, and when its radio's rate changes."""

from functools import partial
from math import inf

import simpy

from eafl_des.engine.kernel import Priority, schedule_call
from eafl_des.engine.resources.fair_sharing import ContentionGraph, Flow, FlowGroup, allocate_rates
from eafl_des.engine.resources.transfer import ReallocationObserver, Transfer
from eafl_des.model.time_tolerance import add_time_tolerance


class _RadioFlow(Flow):
    __slots__ = ("caps", "transfer")

    def __init__(self, transfer: Transfer, group: FlowGroup, start_time: float) -> None:
        super().__init__(group, transfer.remaining_bits)
        self.transfer, self.caps = transfer, transfer.radio.iter_rates(transfer.job, start_time)


class IncrementalSharing:
    """Rates are reallocated once in each instant in which something changes, for the flows that it can affect."""

    def __init__(self, env: simpy.Environment, capacities: list[float], observe: ReallocationObserver) -> None:
        self._env, self._capacities, self._observe = env, capacities, observe
        self._contention = ContentionGraph(capacities)
        self.flows: dict[Transfer, _RadioFlow] = {}
        self._groups: dict[tuple[int, ...], FlowGroup] = {}  # by their links
        self._next_end_times: dict[FlowGroup, float] = {}
        self._timer_time = inf  # of the timer that finishes the next flow
        # These three describe the time since the last reallocation.
        self._changed_groups: dict[FlowGroup, None] = {}
        self._step_count, self._has_flow_changed = 0, False

    def add_transfer(self, transfer: Transfer) -> None:
        if not (group := self._groups.get(transfer.links)):
            capacity = min((self._capacities[link] for link in transfer.links), default=inf)
            group = self._groups[transfer.links] = FlowGroup(transfer.links, capacity)
        self.flows[transfer] = flow = _RadioFlow(transfer, group, self._env.now)
        self._has_flow_changed = True
        self._mark_changed(group)
        self._apply_next_cap(flow)

    def remove_transfer(self, transfer: Transfer) -> None:
        flow, self._has_flow_changed = self.flows.pop(transfer), True
        self._mark_changed(flow.group)
        flow.group.remove_flow(flow)
        transfer.remaining_bits = flow.remaining_bits

    def finish_if_due(self, transfer: Transfer) -> None:
        self._finish_flow_if_due(self.flows[transfer])

    def _finish_flow_if_due(self, flow: Flow) -> bool:
        """Finish the flow if it ends within this instant, and return whether it does."""
        assert isinstance(flow, _RadioFlow)
        flow.group.advance_time(now := self._env.now)
        if (end_time := flow.group.get_end_time(flow)) > add_time_tolerance(now):
            return False
        self.remove_transfer(flow.transfer)
        flow.transfer.finish_job(self._env, end_time)
        return True

    def _apply_next_cap(self, flow: _RadioFlow) -> None:
        step_end_time, cap = next(flow.caps)
        flow.cap = min(cap, flow.group.capacity)
        flow.group.add_flow(flow)
        if step_end_time < inf:
            schedule_call(self._env, step_end_time, Priority.JOB_END, partial(self._handle_cap_change, flow))

    def _handle_cap_change(self, flow: _RadioFlow) -> None:
        if flow.entry_id and not self._finish_flow_if_due(flow):
            self._step_count += 1
            self._mark_changed(flow.group)
            flow.group.remove_flow(flow)
            self._apply_next_cap(flow)

    def _mark_changed(self, group: FlowGroup) -> None:
        group.advance_time(now := self._env.now)
        if not self._changed_groups:
            schedule_call(self._env, now, Priority.REALLOCATION, self._reallocate_rates)
        self._changed_groups[group] = None

    def _reallocate_rates(self) -> None:
        contending_groups = self._contention.update_groups(self._changed_groups)
        affected_groups, now = self._changed_groups | contending_groups, self._env.now
        for group in affected_groups:
            group.advance_time(now)
            if group.level < inf and group not in contending_groups:
                group.set_level(inf)
        allocate_rates(contending_groups, self._capacities)
        for group in affected_groups:
            if (end_time := group.get_next_end_time()) < inf:
                self._next_end_times[group] = end_time
            else:
                self._next_end_times.pop(group, None)
        self._schedule_timer()
        step_count, has_flow_changed = self._step_count, self._has_flow_changed
        self._changed_groups, self._step_count, self._has_flow_changed = {}, 0, False
        if self.flows:
            self._observe(step_count, has_flow_changed)

    def _schedule_timer(self) -> None:
        if (end_time := min(self._next_end_times.values(), default=inf)) < self._timer_time:
            self._timer_time = end_time
            schedule_call(self._env, end_time, Priority.JOB_END, partial(self._finish_flows, end_time))

    def _finish_flows(self, timer_time: float) -> None:
        if timer_time != self._timer_time:  # an earlier timer has replaced this one
            return
        self._timer_time, last_time = inf, add_time_tolerance(timer_time)
        for group in [group for group, time in self._next_end_times.items() if time <= last_time]:
            self._mark_changed(group)
            while sum(map(self._finish_flow_if_due, group.get_next_ending_flows())):
                pass
        if not self._changed_groups:  # the rates have fallen since the timer was set
            self._schedule_timer()
