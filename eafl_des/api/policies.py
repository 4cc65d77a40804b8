"""Composes the decision makers of a run from its scenario, users' own policies or recorded decisions."""

from dataclasses import dataclass

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.model.decisions import Decisions
from eafl_des.model.errors import InputError, SolverError
from eafl_des.model.learner import CloudLearner, Learner
from eafl_des.model.ledger import OffloadLedger
from eafl_des.planning.replanning import replan_offloading
from eafl_des.policies.adapters import OffloadAdapter, SelectorAdapter
from eafl_des.policies.logged import LoggedSelector
from eafl_des.policies.protocols import ClientSelector, CloudPolicies, OffloadPolicy, Policies
from eafl_des.policies.recording import RecordingReplanner, RecordingSelector, ReplayReplanner, ReplaySelector
from eafl_des.policies.registry import PolicyDefinition, PolicyInstance, create_policy_instances
from eafl_des.policies.selection import RandomSelector
from eafl_des.policies.situation import Situation
from eafl_des.policies.stopping import create_stop_conditions
from eafl_des.policies.workload import create_workload_policy
from eafl_des.scenario.duration_rules import CALIBRATION_REMEDY
from eafl_des.scenario.durations import LoggedDurations
from eafl_des.scenario.scenario import Scenario


@dataclass(frozen=True)
class Functions:
    """The policies that were passed in Python. They replace those that the scenario names."""

    offloading: PolicyDefinition | None = None
    selection: PolicyDefinition | None = None

    @property
    def definitions(self) -> dict[str, PolicyDefinition]:
        return {role: definition for role, definition in vars(self).items() if definition is not None}

    @property
    def names(self) -> dict[str, str]:
        return {role: getattr(each, "__name__", type(each).__name__) for role, each in self.definitions.items()}


@dataclass
class Replanner:
    """The built-in planner as an offloading policy. If its solver fails, the current plan stays."""

    scenario: Scenario
    failed_rounds: list[int]

    def plan_offloading(self, situation: Situation) -> Array:
        try:
            return replan_offloading(self.scenario, situation)
        except SolverError:
            self.failed_rounds.append(situation.round)
            return situation.offloaded


class PolicyComposer:
    """The policies of one run, with instances of their own for each server. `decisions` fills as the run proceeds.

    With `recorded`, the decisions of an earlier run are repeated, and no policy is looked up or called.
    """

    def __init__(
        self, scenario: Scenario, functions: Functions, learner: Learner | CloudLearner, recorded: Decisions | None
    ) -> None:
        _check_functions(functions, scenario)
        self._scenario, self._learner = scenario, learner
        self._replay_selector = recorded and ReplaySelector(iter(recorded.selections))
        self._replay_replanner = recorded and ReplayReplanner(iter(recorded.top_ups))
        self.decisions, self.failed_replan_rounds = Decisions(), list[int]()
        learners = learner.server_learners if isinstance(learner, CloudLearner) else [learner]
        self._servers = [
            _Server(cell, own_learner, {} if recorded else create_policy_instances(cell, functions.definitions))
            for cell, own_learner in zip(scenario.cells, learners)
        ]

    def plan_first_offload(self) -> Array | None:
        """Return the answer of the user's own offloading policy at the start, if there is such a policy."""
        bits, start_time = None, float(np.nan_to_num(self._scenario.arrivals.min(), posinf=0))
        for server in self._servers:
            if planner := server.own_planner:
                cell, is_online = server.cell, server.cell.is_initially_online
                workload, ledger = create_workload_policy(cell), OffloadLedger(is_online)
                situation = Situation(cell, workload, server.learner, ledger, is_online.__getitem__, start_time, 1)
                bits = np.where(is_online, planner.plan_offloading(situation), 0 if bits is None else bits)
        return bits

    def compose_policies(self, effects: list[str]) -> Policies | CloudPolicies:
        stop_conditions = create_stop_conditions(self._scenario.settings, self._learner)
        policies = tuple(
            Policies(
                workload=create_workload_policy(server.cell),
                selector=self._create_selector(server, "selection" in effects),
                replanner=self._create_replanner(server) if "replan" in effects else None,
                learner=server.learner,
                observers=tuple(instance for instance in server.instances.values() if instance.is_observer),
                stop_conditions=stop_conditions,
            )
            for server in self._servers
        )
        if isinstance(self._learner, CloudLearner):
            return CloudPolicies(policies, self._learner, stop_conditions)
        return policies[0]

    def _create_selector(self, server: _Server, has_policy: bool) -> ClientSelector | None:
        settings = server.cell.settings
        if isinstance(self._scenario.durations, LoggedDurations):
            return LoggedSelector(self._scenario.durations)
        if not has_policy:
            is_sampled = settings.rounds.sample or settings.rounds.concurrency
            return RandomSelector(settings.seed, len(server.cell.ids)) if is_sampled else None
        selector = self._replay_selector or SelectorAdapter(server.cell, server.instances["selection"].make_decision)
        return RecordingSelector(selector, self.decisions.selections)

    def _create_replanner(self, server: _Server) -> OffloadPolicy:
        replanner = self._replay_replanner or server.own_planner or Replanner(server.cell, self.failed_replan_rounds)
        return RecordingReplanner(replanner, self.decisions.top_ups)


@dataclass(frozen=True)
class _Server:
    cell: Scenario
    learner: Learner
    instances: dict[str, PolicyInstance]  # by role

    @property
    def own_planner(self) -> OffloadPolicy | None:
        instance = self.instances.get("offloading") if self.cell.settings.preset.is_planned else None
        return OffloadAdapter(self.cell, instance.make_decision) if instance else None


def _check_functions(functions: Functions, scenario: Scenario) -> None:
    settings = scenario.settings
    if functions.offloading is not None and not settings.preset.is_planned:
        raise InputError(f'an offloading function needs scheme = "eafl", not {settings.scheme!r}; change the scheme')
    if functions.selection is not None:
        if isinstance(scenario.durations, LoggedDurations):
            raise InputError(f"a selection function has no effect: {CALIBRATION_REMEDY}")
        if not settings.preset.has_client_training:
            raise InputError(f"a selection function has no effect with scheme = {settings.scheme!r}; omit it")
        if settings.rounds.buffer and not settings.rounds.concurrency:
            raise InputError("a selection function in a buffered run needs rounds.concurrency; add that key")
