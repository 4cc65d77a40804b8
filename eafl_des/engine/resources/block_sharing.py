"""Shared links under radios whose rates change many times in each transfer.

Until a flow starts or ends, the rates in one step do not depend on those in any other. A block of steps is therefore
allocated at once, as an array with a row for each flow and a column for each step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

import numpy as np
import simpy

from eafl_des.engine.kernel import Priority, schedule_call
from eafl_des.engine.resources.block_allocation import allocate_block_rates
from eafl_des.engine.resources.transfer import ReallocationObserver, Transfer
from eafl_des.model.arrays import Array
from eafl_des.model.time_tolerance import TIME_TOLERANCE, add_time_tolerance
from eafl_des.scenario.links import StepFunction

_MIN_CELL_COUNT, _MAX_CELL_COUNT = 1 << 8, 1 << 18  # flows times steps in a block
_MIN_STEP_COUNT = 16


class _Flow:
    def __init__(self, transfer: Transfer, start_time: float) -> None:
        self.transfer, self._cap_blocks = transfer, transfer.radio.iter_rate_blocks(transfer.job, start_time)
        self.end_time = inf  # if it lies in the current block
        self._cap_ends, self._caps = next(self._cap_blocks)

    def discard_steps(self, time: float) -> int:
        """Discard the radio's steps that have ended by `time`, and return their number."""
        while self._cap_ends.item(-1) <= time:
            self._read_steps()
        step_count = int(self._cap_ends.searchsorted(time, "right"))
        self._cap_ends, self._caps = self._cap_ends[step_count:], self._caps[step_count:]
        return step_count

    def get_steps(self, step_count: int) -> StepFunction:
        while len(self._caps) < step_count and self._cap_ends.item(-1) < inf:
            self._read_steps()
        return self._cap_ends[:step_count], self._caps[:step_count]

    def _read_steps(self) -> None:
        ends, caps = next(self._cap_blocks)
        self._cap_ends, self._caps = np.concatenate((self._cap_ends, ends)), np.concatenate((self._caps, caps))


@dataclass(frozen=True, eq=False)
class _Block:
    flows: list[_Flow]
    start_times: Array  # by step
    end_times: Array
    rates: Array  # by flow and step

    def set_end_times(self) -> None:
        """Set the end time of each flow that ends within the block."""
        # Rounding error must not leave a last bit waiting through a gap with rate 0.
        durations, tolerances = self.end_times - self.start_times, self.end_times * TIME_TOLERANCE
        for flow, rates, max_bits in zip(self.flows, self.rates, (self.rates @ (durations + tolerances)).tolist()):
            if max_bits >= (remaining_bits := flow.transfer.remaining_bits):
                sent_bits = (durations * rates).cumsum()
                is_complete = sent_bits + rates * tolerances >= remaining_bits
                if is_complete[step := is_complete.argmax()]:
                    last_bits = remaining_bits - (sent_bits.item(step - 1) if step else 0)
                    flow.end_time = self.start_times.item(step) + last_bits / rates.item(step)

    def subtract_sent_bits(self, time: float) -> None:
        sent_bits = self.rates @ np.maximum(np.minimum(self.end_times, time) - self.start_times, 0)
        for flow, bits in zip(self.flows, sent_bits.tolist()):
            flow.transfer.remaining_bits -= bits


class BlockSharing:
    """A block lasts until its steps are used up, or until a flow starts or ends."""

    def __init__(self, env: simpy.Environment, capacities: list[float], observe: ReallocationObserver) -> None:
        self._env, self._capacities, self._observe = env, capacities, observe
        self.flows: dict[Transfer, _Flow] = {}
        self._block: _Block | None = None  # None from a change until the reallocation
        self._block_count = 0
        self._used_step_counts = [0]  # by flow, in the last block
        self._is_reallocation_scheduled = self._has_flow_changed = False

    def add_transfer(self, transfer: Transfer) -> None:
        self._close_block()
        self.flows[transfer], self._has_flow_changed = _Flow(transfer, self._env.now), True

    def remove_transfer(self, transfer: Transfer) -> None:
        self._close_block()
        del self.flows[transfer]
        self._has_flow_changed = True

    def finish_if_due(self, transfer: Transfer) -> None:
        if self.flows[transfer].end_time <= add_time_tolerance(self._env.now):
            self._close_block()

    def _close_block(self) -> None:
        """Account for the bits sent so far, and finish the flows that end within this instant."""
        if not self._is_reallocation_scheduled:
            self._is_reallocation_scheduled = True
            schedule_call(self._env, self._env.now, Priority.REALLOCATION, self._open_block)
        block, self._block = self._block, None
        if not block:
            return
        block.subtract_sent_bits(self._env.now)
        self._used_step_counts = [flow.discard_steps(self._env.now) for flow in block.flows]
        last_time = add_time_tolerance(self._env.now)
        for flow in block.flows:
            if flow.end_time <= last_time:
                del self.flows[flow.transfer]
                self._has_flow_changed = True
                flow.transfer.finish_job(self._env, flow.end_time)
            flow.end_time = inf

    def _open_block(self) -> None:
        has_flow_changed, self._has_flow_changed, self._is_reallocation_scheduled = self._has_flow_changed, False, False
        used_step_counts, self._used_step_counts = self._used_step_counts, [0]
        if flows := list(self.flows.values()):
            self._allocate_block(flows, max(used_step_counts))
        self._observe(sum(used_step_counts), has_flow_changed)

    def _allocate_block(self, flows: list[_Flow], used_step_count: int) -> None:
        # A block that is too long wastes steps, and one that is too short wastes calls, so it follows the last one.
        max_step_count = max(_MAX_CELL_COUNT // len(flows), _MIN_STEP_COUNT)
        min_step_count = max(_MIN_CELL_COUNT // len(flows), _MIN_STEP_COUNT)
        step_count = min(2 * used_step_count + min_step_count, max_step_count)
        end_times, caps = _merge_steps([flow.get_steps(step_count) for flow in flows], max_step_count)
        rates = allocate_block_rates(caps, [transfer.links for transfer in self.flows], self._capacities)
        self._block = _Block(flows, np.append(self._env.now, end_times[:-1]), end_times, rates)
        self._block.set_end_times()
        self._block_count += 1
        close_time = min(end_times.item(-1), *(flow.end_time for flow in flows))
        schedule_call(self._env, close_time, Priority.JOB_END, partial(self._handle_block_end, self._block_count))

    def _handle_block_end(self, block_number: int) -> None:
        if self._block and block_number == self._block_count:  # else it was closed early
            self._close_block()


def _merge_steps(functions: Sequence[StepFunction], max_step_count: int) -> StepFunction:
    """Return the ends of the first steps in which no function changes, and the values by function and step."""
    all_ends, all_values = map(np.concatenate, zip(*functions))
    step_counts = np.array([len(ends) for ends, _ in functions])
    last_indices = step_counts.cumsum() - 1
    end_times = np.unique(np.minimum(all_ends, all_ends[last_indices].min()), sorted=True)[:max_step_count]
    # Each value is repeated for the merged steps that end after the previous value's end, up to its own.
    stop_indices = end_times.searchsorted(all_ends, "right")
    repeat_counts = stop_indices.copy()
    repeat_counts[1:] -= stop_indices[:-1]
    repeat_counts[last_indices[:-1] + 1] += len(end_times)
    return end_times, all_values.repeat(repeat_counts).reshape(len(functions), -1)
