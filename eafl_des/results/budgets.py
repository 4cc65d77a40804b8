"""The power budget, checked against measured energy and time.

The engine and the formulas both call (33) and (41), so their agreement cannot show an error in those. This check
calls neither.
"""

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask, make_sort_keys
from eafl_des.model.schemes import PowerRule
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock, select_rows, split_by_server
from eafl_des.results.checks import CLOCK_TOLERANCE, Check, CheckAccumulator
from eafl_des.scenario.scenario import Scenario


class BudgetCheck:
    """The powers of an offload phase, and those of a synchronous round, must add up to `power.budget`.

    Where a job was interrupted, its power may be missing from the sum, so the budget is only an upper bound.
    """

    def __init__(self, scenario: Scenario) -> None:
        self._settings, self._is_client = scenario.settings, scenario.actors.is_client
        self._server_count = len(scenario.cells)
        self._power_rule = scenario.settings.get_power_rule(scenario.clients.cpu)
        self._shares_transmit_power = (
            scenario.clients.uplink is None and not scenario.settings.radio.is_shared and not scenario.durations
        )
        self._results = CheckAccumulator("invariant")

    @property
    def checks(self) -> tuple[Check, ...]:
        return self._results.checks

    def add_block(self, rows: TimelineBlock) -> None:
        """Check a block that holds whole rounds and whole offload phases. Each server has a budget of its own."""
        for server_rows in split_by_server(rows, self._server_count):
            self._check_server(server_rows)

    def _check_server(self, rows: TimelineBlock) -> None:
        if self._shares_transmit_power and (is_offload := rows.activity == Activity.OFFLOAD.value).any():
            self._check_offloads(select_rows(rows, is_offload))
        if self._settings.rounds.buffer:
            return
        if self._power_rule is not PowerRule.OWN_CPU:
            self._check_rounds("computing power", rows, Activity.TRAIN)
        if self._shares_transmit_power and self._settings.training.model_size:
            self._check_rounds("transmit power of uploads", rows, Activity.UPLOAD)

    def _check_offloads(self, rows: TimelineBlock) -> None:
        # All transfers of a phase start together. A later start before the same round can be a resumed transfer.
        keys, groups = np.unique(make_sort_keys(rows.model_version, rows.start_s), return_inverse=True)
        is_exact = np.diff(keys.real, prepend=-1) > 0
        is_exact[groups[rows.end_s == rows.start_s]] = False
        powers, margins = _sum_powers(rows.energy_j, rows.start_s, rows.end_s, groups, len(keys))
        self._compare_powers("transmit power of offloads", powers, margins, 1.0, is_exact, "from {:g} s", keys.imag)

    def _check_rounds(self, name: str, rows: TimelineBlock, activity: Activity) -> None:
        # A job has one row with a positive duration and an outcome other than `paused`, or none.
        selected = (rows.activity == activity.value) & (rows.outcome != Outcome.PAUSED.value)
        if not len(indices := np.flatnonzero(selected & self._is_client.take(rows.actor))):
            return
        starts, ends, numbers = rows.start_s[indices], rows.end_s[indices], rows.round[indices]
        round_numbers = np.arange(numbers.min(), numbers.max() + 1)
        groups, count = numbers - round_numbers[0], len(round_numbers)
        powers, margins = _sum_powers(rows.energy_j[indices], starts, ends, groups, count)
        job_counts = np.bincount(groups, minlength=count)
        instantaneous = np.flatnonzero(ends == starts)
        used_share = 1 - np.bincount(groups[instantaneous], minlength=count) / np.maximum(job_counts, 1)
        if self._power_rule is PowerRule.BALANCED:  # a client without data gets no power, and the others get all
            used_share = (used_share > 0) * 1.0
        is_exact = (job_counts > 0) & ~np.isin(round_numbers, rows.round[~rows.delivered])
        is_exact[groups[instantaneous[rows.bits[indices[instantaneous]] > 0]]] = False
        self._compare_powers(name, powers, margins, used_share, is_exact, "round {}", round_numbers)

    def _compare_powers(
        self, name: str, powers: Array, margins: Array, share: Array | float, is_exact: Mask, label: str, keys: Array
    ) -> None:
        budget = self._settings.power.budget
        expected = np.where(is_exact, share * budget, np.minimum(powers, budget))
        self._results.require_equal(name, powers, expected, margins, lambda index: label.format(keys[index]))


def _sum_powers(energies: Array, starts: Array, ends: Array, groups: Indices, count: int) -> tuple[Array, Array]:
    """Return the total power of each group, in W, and the part of it that rounding of the clock leaves uncertain."""
    durations = np.where(ends > starts, ends - starts, np.inf)
    powers = energies / durations
    return np.bincount(groups, powers, count), CLOCK_TOLERANCE * np.bincount(groups, powers * ends / durations, count)
