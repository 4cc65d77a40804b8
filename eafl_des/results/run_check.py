"""The checks that every simulation makes of itself while its timeline is produced."""

from collections.abc import Sequence

from eafl_des.analytic.recurrence import POLICY_EFFECTS, list_uncovered_effects
from eafl_des.model.arrays import Array
from eafl_des.model.decisions import Decisions
from eafl_des.model.timeline import TimelineBlock
from eafl_des.results.budgets import BudgetCheck
from eafl_des.results.checks import Check
from eafl_des.results.recurrence_check import RecurrenceCheck, RunEnd
from eafl_des.results.summary_schema import Summary
from eafl_des.scenario.scenario import Scenario


class RunCheck:
    """The power budgets, and the recurrence if it covers the run's `effects` and has the `decisions` it needs."""

    def __init__(
        self, scenario: Scenario, planned_bits: Array, effects: list[str], decisions: Decisions | None
    ) -> None:
        self._budgets, self._recurrence = BudgetCheck(scenario), None
        lacks_decisions = decisions is None and not POLICY_EFFECTS.isdisjoint(effects)
        if not lacks_decisions and not list_uncovered_effects(scenario, effects):
            self._recurrence = RecurrenceCheck(
                scenario, planned_bits, decisions or Decisions(), is_end_given=bool(scenario.settings.learning.data)
            )

    @property
    def has_recurrence(self) -> bool:
        return self._recurrence is not None

    def add_block(self, rows: TimelineBlock) -> None:
        """Check a block that holds whole rounds and whole offload phases."""
        self._budgets.add_block(rows)
        if self._recurrence:
            self._recurrence.add_block(rows)

    def finish_run(self, summary: Summary) -> tuple[Check, ...]:
        """Check the end of the run that `summary` reports, and return all checks."""
        if not self._recurrence:
            return self._budgets.checks
        end = RunEnd(summary["status"], summary["rounds"], summary["total_time_s"])
        return self._recurrence.finish_run(end, summary["offload_time_s"]) + self._budgets.checks


def get_verdict(checks: Sequence[Check]) -> str | None:
    """Return the summary's `check`. It is None if nothing failed but no formula for the times applies."""
    if not all(check.passed for check in checks):
        return "failed"
    return "passed" if any(check.kind != "invariant" for check in checks) else None
