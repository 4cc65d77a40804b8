"""How a simulation ends."""

from dataclasses import dataclass
from enum import Enum, auto


class StopReason(Enum):
    CONVERGED = auto()
    TIME_LIMIT = auto()
    ROUND_LIMIT = auto()
    NO_CLIENT_RETURNS = auto()
    NO_CLIENT_DELIVERS = auto()
    EMPTY_ROUNDS = auto()
    NO_COMPLETE_OFFLOAD = auto()
    DEAD_LINK = auto()

    @property
    def status(self) -> str:
        """The status in the summary: completed, stopped or stalled."""
        if self is StopReason.CONVERGED:
            return "completed"
        return "stopped" if self in (StopReason.TIME_LIMIT, StopReason.ROUND_LIMIT) else "stalled"


@dataclass(slots=True)
class RunState:
    """What a stop condition sees between two rounds."""

    time: float
    round_count: int
    consecutive_empty_rounds: int


@dataclass(frozen=True)
class TerminationInfo:
    reason: StopReason
    time: float
    update_counts: list[int]  # K_r of each finished round
    top_up_count: int
