"""A run's timeline against the recurrence, for each round and each client.

The check is an induction. Each round is evaluated from the measured end of the previous round, which has been
checked in the same way. The rounds of a block are then independent rows, and are evaluated together.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from eafl_des.analytic.recurrence import Recurrence, RoundResults, Status, StopRule
from eafl_des.analytic.sample_paths import SamplePaths
from eafl_des.model.arrays import Array, Indices, Mask, find_run_starts
from eafl_des.model.decisions import Decisions
from eafl_des.model.time_tolerance import TIME_TOLERANCE
from eafl_des.model.timeline import OUTCOMES, Activity, Outcome, TimelineBlock, select_rows
from eafl_des.results.checks import Check, CheckAccumulator
from eafl_des.scenario.sampling import count_batch_rounds
from eafl_des.scenario.scenario import Scenario

# Relative to the clock. The engine and the recurrence may place two events of one instant at either of their times.
INSTANT_MARGIN = 2 * TIME_TOLERANCE
ABSENT = len(OUTCOMES)  # the outcome of a client that does not take part
_ONLY_DRAW = np.zeros(1, int)


class RunEnd(NamedTuple):
    status: str
    round_count: int
    time: float


class RecurrenceCheck:
    """Consumes a timeline in blocks of whole rounds, in constant memory.

    Args:
        planned_bits: L_k of the plan.
        decisions: those of the run's policies. The lists may still grow while blocks are added.
        is_end_given: whether training ends by a rule outside the formulas, such as a target accuracy.
    """

    def __init__(
        self, scenario: Scenario, planned_bits: Array, decisions: Decisions, is_end_given: bool = False
    ) -> None:
        self._scenario, self._decisions, self._is_end_given = scenario, decisions, is_end_given
        self._paths = SamplePaths.from_scenario(scenario)
        self._recurrence, self._stop_rule = Recurrence(self._paths), StopRule(scenario.settings, 1)
        self._results = CheckAccumulator("recurrence")
        self._round_number, self._time, self._top_up_count = 1, 0.0, 0
        self._predicted_end: RunEnd | None = None
        # By client: bits, seconds and energy.
        self._measured_offloads, self._predicted_offloads = np.zeros((2, 3, len(scenario.ids)))
        self._offload_margins = np.zeros((3, len(scenario.ids)))
        self._offload_time = 0.0
        self._add_offload_phase(planned_bits)

    def add_block(self, rows: TimelineBlock) -> None:
        """Check the next rounds."""
        if (is_offload := rows.round == 0).any():
            offloads, rows = select_rows(rows, is_offload), select_rows(rows, ~is_offload)
            for totals, values in zip(
                self._measured_offloads, (offloads.bits, offloads.end_s - offloads.start_s, offloads.energy_j)
            ):
                np.add.at(totals, offloads.actor, values)
        if (rows.round[1:] < rows.round[:-1]).any():
            rows = select_rows(rows, np.argsort(rows.round, kind="stable"))
        end_number = int(rows.round.max(initial=0)) + 1
        while self._round_number < end_number:
            self._add_top_ups()
            numbers = np.arange(self._round_number, min(end_number, self._find_batch_end()))
            first, last = rows.round.searchsorted(np.array([numbers[0], numbers[-1] + 1], rows.round.dtype))
            self._check_rounds(select_rows(rows, slice(first, last)), numbers)

    def finish_run(self, measured: RunEnd, offload_time: float) -> tuple[Check, ...]:
        """Check how the run ended and what it offloaded, and return all checks."""
        predicted, results = self._predicted_end or self._predict_end(measured), self._results
        results.require_equal("total", measured.time, predicted.time)
        results.require_equal("number of rounds", measured.round_count, predicted.round_count)
        results.require_equal("status", float(measured.status == predicted.status), 1, 0, lambda _: predicted.status)
        results.require_equal("offload phase", offload_time, self._offload_time, self._offload_margins[1].max())
        for name, actual, expected, margins in zip(
            ("bits", "time", "energy"), self._measured_offloads, self._predicted_offloads, self._offload_margins
        ):
            results.require_equal(
                f"each client's offload: {name}", actual, expected, margins, self._scenario.ids.__getitem__
            )
        return results.checks

    def _add_top_ups(self) -> None:
        top_ups = self._decisions.top_ups
        while self._top_up_count < len(top_ups) and top_ups[self._top_up_count].round_number <= self._round_number:
            _, client_indices, total_bits = top_ups[self._top_up_count]
            self._top_up_count += 1
            if len(client_indices):
                totals = np.zeros(len(self._scenario.ids))
                totals[client_indices] = total_bits
                self._add_offload_phase(totals)

    def _add_offload_phase(self, total_bits: Array) -> None:
        self._paths.advance_time(_ONLY_DRAW, self._time)
        phase = self._recurrence.evaluate_offloads(total_bits[None], self._round_number, np.array([self._time]))
        self._time = phase.ends.item()
        self._offload_time += self._time - phase.starts.item()
        values = np.concatenate([phase.bits, phase.jobs.work_times, phase.energies])
        self._predicted_offloads += values
        self._offload_margins += INSTANT_MARGIN * self._time * values / np.where(values[1] > 0, values[1], np.inf)

    def _find_batch_end(self) -> int:
        """Return the first round after the batch. A top-up changes the workload, so it starts a new batch."""
        client_count, selections = len(self._scenario.ids), self._decisions.selections
        width = len(selections[-1]) if selections else self._scenario.settings.rounds.sample or client_count
        end_number = self._round_number + count_batch_rounds(client_count, width)
        top_ups = self._decisions.top_ups
        for index in range(self._top_up_count, len(top_ups)):
            if top_ups[index].round_number >= end_number or len(top_ups[index].client_indices):
                return min(top_ups[index].round_number, end_number)
        return end_number

    def _evaluate_rounds(self, numbers: Indices, previous_ends: Array) -> RoundResults:
        selections = self._decisions.selections[numbers[0] - 1 : numbers[-1]]
        self._paths.advance_time(_ONLY_DRAW, previous_ends[0])
        return self._recurrence.evaluate_rounds(
            np.zeros_like(numbers), numbers, previous_ends, selections if len(selections) == len(numbers) else None
        )

    def _predict_end(self, measured: RunEnd) -> RunEnd:
        """Return the end of a run that no checked round has ended. Its next round must be unable to start."""
        round_count = self._round_number - 1
        if self._is_end_given and measured.time == self._time:
            return RunEnd(measured.status, round_count, self._time)
        self._add_top_ups()
        predicted = self._evaluate_rounds(np.array([self._round_number]), np.array([self._time]))
        status = Status(predicted.statuses.item())
        return RunEnd(status.name.lower(), round_count + (status is Status.RUNNING), predicted.ends.item())

    def _check_rounds(self, rows: TimelineBlock, numbers: Indices) -> None:
        indices = (rows.round - numbers[0]).astype(np.intp)
        starts, ends = np.full(len(numbers), np.inf), np.zeros(len(numbers))
        firsts = find_run_starts(rows.round)
        starts[indices[firsts]] = np.minimum.reduceat(rows.start_s, firsts)
        ends[indices[firsts]] = np.maximum.reduceat(rows.end_s, firsts)
        times = np.fmax.accumulate(np.append(self._time, ends))
        predicted = self._evaluate_rounds(numbers, times[:-1])
        self._round_number, self._time = self._round_number + len(numbers), float(times[-1])

        def locate_round(index: int) -> str:
            return f"round {numbers[index]}"

        results, margins = self._results, INSTANT_MARGIN * ends
        is_client = self._scenario.actors.is_client.take(rows.actor)
        server = np.flatnonzero(~is_client & (rows.activity == Activity.TRAIN.value))
        server_times = np.bincount(indices[server], rows.end_s[server] - rows.start_s[server], len(numbers))
        is_finished = predicted.statuses == Status.RUNNING
        waits, lengths = predicted.starts - times[:-1], np.where(is_finished, predicted.ends - predicted.starts, 0)
        results.require_equal("each round's wait", starts - times[:-1], waits, margins, locate_round)
        results.require_equal("each round", np.where(is_finished, ends - starts, 0), lengths, margins, locate_round)
        results.require_equal("each round's server", server_times, predicted.server_times, margins, locate_round)
        self._check_jobs(rows, is_client, indices, numbers, predicted, margins[:, None])
        self._record_end(numbers, predicted)

    def _check_jobs(
        self,
        rows: TimelineBlock,
        is_client: Mask,
        indices: Indices,
        numbers: Indices,
        predicted: RoundResults,
        margins: Array,
    ) -> None:
        """Compare the clients' rows. The rounds of the rows are `numbers[indices]`."""
        clients, jobs, client_count = predicted.participants.flat_indices, predicted.jobs, len(self._scenario.ids)
        results, shape = self._results, clients.shape
        slots, is_compared = indices * client_count + rows.actor, is_client
        if not predicted.participants.has_all_clients:
            keys = np.append(np.arange(len(numbers))[:, None] * client_count + clients, np.iinfo(int).max)
            is_compared = is_client & (keys[found := keys.searchsorted(slots)] == slots)
            unexpected = np.bincount(indices[is_client & ~is_compared], minlength=len(numbers))
            results.require_equal("rows outside the sample", unexpected, 0, 0, lambda index: f"round {numbers[index]}")
            slots = found
        slots[~is_compared] = clients.size  # an extra slot, which is cheaper than removing the rows

        def reduce_by_job(function: np.ufunc, values: Array) -> Array:
            function.at(totals := np.zeros(clients.size + 1), slots, values)
            return totals[:-1].reshape(shape)

        def locate_job(index: int) -> str:
            return f"{self._scenario.ids[clients.item(index)]} in round {numbers[index // shape[1]]}"

        outcomes = np.full(clients.size + 1, ABSENT, np.int8)
        outcomes[slots] = np.where(rows.delivered, np.int8(Outcome.DONE), np.int8(Outcome.PAUSED))
        final = np.flatnonzero((rows.outcome != Outcome.DONE.value) & (rows.outcome != Outcome.PAUSED.value))
        outcomes[slots[final]] = rows.outcome[final]
        expected = np.where(predicted.participants.mask, np.int8(Outcome.DONE), np.int8(ABSENT))
        expected[jobs.is_dropped] = Outcome.DROPPED
        expected[jobs.is_interrupted] = Outcome.LATE
        expected[jobs.is_interrupted & predicted.is_cut[:, None]] = Outcome.CUT
        results.require_equal("each update: outcome", outcomes[:-1].reshape(shape), expected, 0, locate_job)

        starts = np.where(np.isfinite(predicted.starts), predicted.starts, 0)[:, None]
        delays = [(each - starts) * jobs.is_delivered for each in (reduce_by_job(np.maximum, rows.end_s), jobs.ends)]
        work_times, energies = (reduce_by_job(np.add, each) for each in (rows.end_s - rows.start_s, rows.energy_j))
        energy_margins = margins * reduce(np.add, [stage.powers for stage in predicted.stages])
        results.require_equal("each update: delivery", delays[0], delays[1], margins, locate_job)
        results.require_equal("each update: work", work_times, jobs.work_times, margins, locate_job)
        results.require_equal("each update: energy", energies, predicted.compute_energies(), energy_margins, locate_job)

    def _record_end(self, numbers: Indices, predicted: RoundResults) -> None:
        statuses = self._stop_rule.add_rounds(_ONLY_DRAW, predicted.update_counts[:, None])[:, 0]
        if self._is_end_given:
            statuses[statuses == Status.COMPLETED] = Status.RUNNING
        is_finished = predicted.statuses == Status.RUNNING
        statuses = np.where(is_finished, statuses, predicted.statuses)
        if self._predicted_end is None and statuses.any():
            last = int((statuses != Status.RUNNING).argmax())
            round_count = int(numbers[last]) - (not is_finished[last])
            self._predicted_end = RunEnd(Status(statuses[last]).name.lower(), round_count, float(predicted.ends[last]))
