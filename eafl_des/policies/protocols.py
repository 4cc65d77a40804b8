"""The interfaces through which the engine asks for decisions."""

from dataclasses import dataclass
from typing import Protocol

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.learner import CloudLearner, Learner
from eafl_des.model.round_result import RoundResult
from eafl_des.model.termination import RunState, StopReason
from eafl_des.policies.situation import Situation
from eafl_des.policies.workload import WorkloadPolicy


class ClientSelector(Protocol):
    def select_clients(self, situation: Situation) -> Indices:
        """Return the sorted indices of one or more clients that are online."""


class OffloadPolicy(Protocol):
    def plan_offloading(self, situation: Situation) -> Array:
        """Return the bits that each client should have offloaded in all."""


class RoundObserver(Protocol):
    def observe_round(self, result: RoundResult) -> None:
        """Receive the result of a round, after its aggregation slot."""


class StopCondition(Protocol):
    def get_stop_reason(self, state: RunState) -> StopReason | None:
        """Return why the run must end before another round starts, or None."""


@dataclass(frozen=True)
class Policies:
    """The decision makers of one run."""

    workload: WorkloadPolicy
    selector: ClientSelector | None  # None: every client that is online takes part
    replanner: OffloadPolicy | None  # None: the first plan is the only one
    learner: Learner
    observers: tuple[RoundObserver, ...]
    stop_conditions: tuple[StopCondition, ...]


@dataclass(frozen=True)
class CloudPolicies:
    """The decision makers of a run with several servers."""

    servers: tuple[Policies, ...]
    learner: CloudLearner
    stop_conditions: tuple[StopCondition, ...]
