"""The conditions that end a run between two rounds."""

from collections.abc import Iterable
from dataclasses import dataclass

from eafl_des.model.learner import Progress
from eafl_des.model.termination import RunState, StopReason
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.policies.logged import EndOfLog
from eafl_des.policies.protocols import StopCondition
from eafl_des.scenario.settings import Settings


@dataclass(frozen=True)
class Convergence:
    learner: Progress

    def get_stop_reason(self, state: RunState) -> StopReason | None:
        if self.learner.is_converged:
            return StopReason.CONVERGED
        return StopReason.ROUND_LIMIT if self.learner.is_exhausted else None


@dataclass(frozen=True)
class EmptyRoundLimit:
    maximum: int

    def get_stop_reason(self, state: RunState) -> StopReason | None:
        return StopReason.EMPTY_ROUNDS if state.consecutive_empty_rounds >= self.maximum else None


@dataclass(frozen=True)
class TimeLimit:
    max_time: float

    def get_stop_reason(self, state: RunState) -> StopReason | None:
        return StopReason.TIME_LIMIT if add_time_tolerance(state.time) >= self.max_time else None


def find_stop_reason(conditions: Iterable[StopCondition], state: RunState) -> StopReason | None:
    for condition in conditions:
        if reason := condition.get_stop_reason(state):
            return reason
    return None


def create_stop_conditions(settings: Settings, learner: Progress) -> tuple[StopCondition, ...]:
    """Return the scenario's conditions, in their order of precedence."""
    is_logged = settings.durations.order == "logged"
    end_condition = EndOfLog(settings.training.rounds or 0) if is_logged else Convergence(learner)
    conditions = end_condition, EmptyRoundLimit(settings.stop.max_empty_rounds)
    return (*conditions, TimeLimit(settings.stop.max_time)) if settings.stop.max_time else conditions
