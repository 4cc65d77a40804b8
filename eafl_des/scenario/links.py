"""Links whose rate changes with time, as steps: each value holds until its end."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2
from typing import Protocol

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices, make_sort_keys
from eafl_des.model.time_tolerance import TIME_TOLERANCE, add_time_tolerance
from eafl_des.scenario.readers.uplinks import RateTrace
from eafl_des.scenario.streams import Stream, draw_uniform

StepFunction = tuple[Array, Array]  # ends and values

MAX_BLOCK_SIZE = 1 << 12  # steps that are integrated at once
_FADING_GEOMETRIC_MEAN = 0.56  # of an exponential variable with mean 1


class VaryingLinks(Protocol):
    def get_rate_steps(self, client: int, power: float, time: float, step_count: int) -> StepFunction:
        """Return up to `step_count` steps of the client's uplink rate in bit/s, from `time` on."""

    def advance_transfer(self, client: int, power: float, start_time: float, bits: float) -> tuple[float, float]:
        """Return a later time and the `bits` that remain then: the transfer's end and 0, or the end of a block."""

    def count_bits(self, client: int, power: float, start_time: float, end_time: float) -> float:
        """Return the bits sent between the two times, which lie within one call of `advance_transfer`."""


class _CumulativeTrace:
    """The bits that a repeating trace has carried by each time, and the inverse. It keeps steps with a rate only."""

    def __init__(self, trace: RateTrace) -> None:
        is_busy = trace.rates > 0
        starts, ends, rates = np.append(0, trace.ends[:-1])[is_busy], trace.ends[is_busy], trace.rates[is_busy]
        totals = np.append(0, np.cumsum((ends - starts) * rates))  # before each step, and after the last
        # Unlike a NumPy array, these yield Python floats, which are much faster one at a time.
        self._starts, self._ends, self._rates, self._totals = (
            array("d", column.astype(float).tobytes()) for column in (starts, ends, rates, totals)
        )
        self.period, self._period_bits = float(trace.ends[-1]), float(totals[-1])

    def count_bits(self, time: float) -> float:
        cycle, phase_time = divmod(time, self.period)
        if (step := bisect_right(self._starts, phase_time) - 1) < 0:
            return cycle * self._period_bits
        busy_time = min(phase_time, self._ends[step]) - self._starts[step]
        return cycle * self._period_bits + self._totals[step] + busy_time * self._rates[step]

    def find_end_time(self, start_time: float, bits: float, offset: float) -> float:
        """Return when a transfer ends, on a clock that is at 0 when the trace is at `offset`."""
        cycle, phase_bits = divmod(self.count_bits(start_time + offset) + bits, self._period_bits)
        step = bisect_left(self._totals, phase_bits, 1) - 1
        excess_bits, cycle_start = phase_bits - self._totals[step], cycle * self.period - offset
        # Rounding error must not leave a last bit waiting through a gap with rate 0.
        previous_end = cycle_start + self._ends[step - 1] - (0 if step else self.period)
        if excess_bits <= self._rates[step - 1] * previous_end * TIME_TOLERANCE and previous_end > start_time:
            return previous_end + excess_bits / self._rates[step - 1]
        return cycle_start + self._starts[step] + excess_bits / self._rates[step]


@dataclass(frozen=True, eq=False)
class TracedLinks:
    """Client k follows trace k modulo their number, from its own offset."""

    traces: Sequence[RateTrace]
    phase: Array  # by client, the offset as a fraction of the trace's period

    def get_rate_steps(self, client: int, power: float, time: float, step_count: int) -> StepFunction:
        trace = self.traces[client % len(self.traces)]
        period = trace.ends[-1]
        offset = self.phase[client] * period
        cycle, phase_time = divmod(add_time_tolerance(time) + offset, period)
        cycle_offsets, step = np.divmod(
            trace.ends.searchsorted(phase_time, "right") + np.arange(step_count), len(trace.ends)
        )
        ends = (cycle + cycle_offsets) * period + trace.ends[step] - offset
        return ends[ends > time], trace.rates[step][ends > time]

    def advance_transfer(self, client: int, power: float, start_time: float, bits: float) -> tuple[float, float]:
        trace, offset = self._locate_client(client, start_time)
        return max(trace.find_end_time(start_time, bits, offset), start_time), 0.0

    def count_bits(self, client: int, power: float, start_time: float, end_time: float) -> float:
        trace, offset = self._locate_client(client, start_time)
        return trace.count_bits(end_time + offset) - trace.count_bits(start_time + offset)

    def _locate_client(self, client: int, time: float) -> tuple[_CumulativeTrace, float]:
        """Return the client's trace, and the offset that maps `time` into its first period, for precision."""
        trace = self._cumulative_traces[client % len(self.traces)]
        offset = self.phase.item(client) * trace.period
        return trace, offset - (time + offset) // trace.period * trace.period

    @cached_property
    def _cumulative_traces(self) -> list[_CumulativeTrace]:
        return list(map(_CumulativeTrace, self.traces))


@dataclass(frozen=True, eq=False)
class RadioLinks:
    """(15) with a gain that follows a vehicle's distance, fades in blocks, or both."""

    bandwidth: float
    gain: Array  # by client, before distance and block fading
    path_gains: Sequence[StepFunction] | None  # by client: the distance factor; the last step never ends
    coherence_time: float | None
    fading: Stream

    def get_rate_steps(self, client: int, power: float, time: float, step_count: int) -> StepFunction:
        ends, factors = self._get_factor_steps(client, add_time_tolerance(time), step_count)
        return ends, formulas.compute_uplink_rate(self.bandwidth, power * self.gain.item(client), factors)

    def advance_transfer(self, client: int, power: float, start_time: float, bits: float) -> tuple[float, float]:
        step_count = self._estimate_step_count(client, power, start_time, bits)
        ends, rates = self.get_rate_steps(client, power, start_time, step_count)
        sent_bits = ends - start_time
        sent_bits[1:] = ends[1:] - ends[:-1]
        sent_bits *= rates
        sent_bits = sent_bits.cumsum()
        if (step := sent_bits.searchsorted(bits)) == len(ends):
            return ends.item(-1), bits - sent_bits.item(-1)
        if step:
            start_time, bits = ends.item(step - 1), bits - sent_bits.item(step - 1)
        return start_time + bits / rates.item(step), 0.0

    def count_bits(self, client: int, power: float, start_time: float, end_time: float) -> float:
        ends, rates = self.get_rate_steps(client, power, start_time, MAX_BLOCK_SIZE)
        return float(np.diff(np.minimum(ends, end_time), prepend=start_time) @ rates)

    def get_gains(self, clients: Indices, times: Array | float) -> Array:
        """Return the gain of each of the `clients` at its time."""
        gains, times = self.gain[clients], add_time_tolerance(np.broadcast_to(times, clients.shape))
        if self.path_gains:
            keys, factors = self._path_table
            gains = gains * factors[keys.searchsorted(make_sort_keys(clients, times), "right")]
        if self.coherence_time:
            gains = gains * self.fading.draw_exponential(clients, times // self.coherence_time % 2**63)
        return gains

    def _estimate_step_count(self, client: int, power: float, time: float, bits: float) -> int:
        """Return a number of steps in which most transfers of `bits` end."""
        if not self.coherence_time:
            return MAX_BLOCK_SIZE
        gain = _FADING_GEOMETRIC_MEAN * self.gain.item(client)
        if self.path_gains:
            ends, factors = self.path_gains[client]
            gain *= factors.item(ends.searchsorted(time, "right"))
        step_bits = self.bandwidth * log2(1 + power * gain) * self.coherence_time
        return int(min(16 + 1.2 * bits / step_bits, MAX_BLOCK_SIZE)) if step_bits else MAX_BLOCK_SIZE

    def _get_factor_steps(self, client: int, time: float, step_count: int) -> StepFunction:
        """Return steps of the factor on the client's gain."""
        if not self.path_gains:
            return self._draw_fading_steps(client, time, step_count)
        path_ends, path_factors = self.path_gains[client]
        steps = slice(first_index := path_ends.searchsorted(time, "right"), first_index + step_count)
        path_ends, path_factors = path_ends[steps], path_factors[steps]
        if not self.coherence_time:
            return path_ends, path_factors
        fading_ends, fading_factors = self._draw_fading_steps(client, time, step_count)
        ends = np.union1d(path_ends, fading_ends)
        ends = ends[ends <= min(path_ends[-1], fading_ends[-1])]
        return ends, path_factors[path_ends.searchsorted(ends)] * fading_factors[fading_ends.searchsorted(ends)]

    def _draw_fading_steps(self, client: int, time: float, step_count: int) -> StepFunction:
        assert self.coherence_time
        first_block = time // self.coherence_time
        ends = (np.arange(1.0, step_count + 1) + first_block) * self.coherence_time
        blocks = np.arange(first_index := int(first_block) % 2**63, first_index + step_count, dtype=np.uint64)
        return ends, -np.log(draw_uniform(self._fading_states[client], blocks))

    @cached_property
    def _fading_states(self) -> Array:
        return self.fading.get_client_states(np.arange(len(self.gain)))

    @cached_property
    def _path_table(self) -> tuple[Array, Array]:
        """All clients' path gains, and keys that are sorted by client and by the step's end."""
        ends, factors = zip(*self.path_gains or ())
        clients = np.arange(len(ends)).repeat(list(map(len, ends)))
        return make_sort_keys(clients, np.concatenate(ends)), np.concatenate(factors)
