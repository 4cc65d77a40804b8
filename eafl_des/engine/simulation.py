"""The entry point of the engine."""

from collections.abc import Callable

import numpy as np
import simpy

from eafl_des.engine.buffered import BufferedCoordinator
from eafl_des.engine.centralized import CentralizedCoordinator
from eafl_des.engine.cloud import Cloud
from eafl_des.engine.coordinator import Coordinator
from eafl_des.engine.kernel import catch_exception
from eafl_des.engine.recorder import Recorder
from eafl_des.engine.synchronous import SynchronousCoordinator
from eafl_des.model.arrays import Array
from eafl_des.model.termination import TerminationInfo
from eafl_des.model.timeline import TimelineBlock
from eafl_des.policies.protocols import CloudPolicies, Policies
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings


def run_simulation(
    scenario: Scenario, planned_bits: Array, policies: Policies | CloudPolicies, sink: Callable[[TimelineBlock], None]
) -> TerminationInfo:
    """Simulate a run that starts by offloading `planned_bits`. The timeline goes to `sink`, block by block."""
    env = simpy.Environment()
    coordinator: Coordinator | Cloud
    if isinstance(policies, CloudPolicies):
        coordinator = Cloud(env, scenario, policies, Recorder(sink))
    else:
        coordinator = _select_coordinator(scenario.settings)(env, scenario, policies, Recorder(sink))
        if not policies.selector:  # so every client that is online gets work
            coordinator.clients.start_processes(np.flatnonzero(scenario.is_initially_online))
    result = env.run(until=env.process(catch_exception(coordinator.run_process(planned_bits))))
    coordinator.clients.stop_processes()
    if isinstance(result, Exception):
        raise result
    assert isinstance(result, TerminationInfo)
    return result


def _select_coordinator(settings: Settings) -> type[Coordinator]:
    if not settings.preset.has_client_training:
        return CentralizedCoordinator
    return BufferedCoordinator if settings.rounds.buffer else SynchronousCoordinator
