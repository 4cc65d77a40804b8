"""The decisions of a measured run: who took part in each round, and when the run ended."""

from dataclasses import dataclass

from eafl_des.model.arrays import Indices
from eafl_des.model.termination import RunState, StopReason
from eafl_des.policies.situation import Situation
from eafl_des.scenario.durations import LoggedDurations


@dataclass(frozen=True)
class LoggedSelector:
    durations: LoggedDurations

    def select_clients(self, situation: Situation) -> Indices:
        return self.durations.get_participants(situation.round)


@dataclass(frozen=True)
class EndOfLog:
    """An empty round counts too, because the log has no further round to make up for it."""

    round_count: int

    def get_stop_reason(self, state: RunState) -> StopReason | None:
        return StopReason.CONVERGED if state.round_count >= self.round_count else None
