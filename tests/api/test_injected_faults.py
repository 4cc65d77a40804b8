"""A fault in the engine under each effect must be reported: by the recurrence, or else by an invariant."""

from dataclasses import replace

import numpy as np
import pytest

import eafl_des
from eafl_des.engine.assignment import Quorum
from eafl_des.engine.availability import AvailabilityTracker
from eafl_des.engine.client import Client
from eafl_des.engine.coordinator import Coordinator
from eafl_des.engine.jitter import Jitter
from eafl_des.engine.job_factory import JobFactory
from eafl_des.engine.resources.backhaul import Backhaul
from eafl_des.engine.synchronous import SynchronousCoordinator
from eafl_des.model import formulas
from tests.support import load_pair, load_with, run_cli


def patch_arguments(target, name, transform):
    """Return a fault that passes the arguments of a method, without `self`, through `transform`."""

    def inject_fault(patch):
        method = getattr(target, name)
        patch.setattr(target, name, lambda self, *arguments: method(self, *transform(*arguments)))

    return inject_fault


def patch_result(target, name, transform):
    def inject_fault(patch):
        function = getattr(target, name)
        patch.setattr(target, name, lambda *arguments: transform(function(*arguments)))

    return inject_fault


def misread_settings(target, **keys):
    """Return a fault by which `target`, which takes an environment and a scenario, uses other settings."""

    def replace_settings(env, scenario, *rest):
        return env, replace(scenario, settings=load_with(scenario, **keys).settings), *rest

    return patch_arguments(target, "__init__", replace_settings)


def load_stragglers(**keys):
    return load_with("stragglers", **{"clients__count": 8, "training__rounds": 12} | keys)


def select_first_clients(situation):
    return np.flatnonzero(situation.online)[:4]


NOTICE_DEPARTURES_LATE = patch_arguments(Client, "schedule_departure", lambda time: [time * 1.001])
OMIT_ONE_PARTICIPANT = patch_result(SynchronousCoordinator, "_select_participants", lambda clients: clients[-3:])
CHURN = {"availability__mean_online": "30 min", "availability__mean_offline": "10 min"}
RECURRENCE_FAULTS = {
    "churn": (CHURN, NOTICE_DEPARTURES_LATE),
    "waiting": (
        {"clients__count": 1, **CHURN},
        patch_result(AvailabilityTracker, "get_next_online_time", lambda time: time * (1 + 1e-6)),
    ),
    "departures": (
        {"clients__offline_after_round": [3] + ["never"] * 7},
        patch_arguments(AvailabilityTracker, "remove_leavers", lambda round_number: [round_number - 1]),
    ),
    "jitter": (
        {},
        patch_arguments(Jitter, "iter_round_work", lambda clients, cycles, number: [clients, cycles, number + 1]),
    ),
    "sample": ({"rounds__sample": 4}, OMIT_ONE_PARTICIPANT),
    "quorum": ({"rounds__quorum": 3}, patch_arguments(Quorum, "__init__", lambda size, mask: [size + 1, mask])),
    "deadline": ({"rounds__deadline": 120}, misread_settings(Coordinator, rounds__deadline=120.01)),
    "model_size": ({"training__model_size": 1e8}, misread_settings(JobFactory, training__model_size=1.001e8)),
    "reconnect": (
        {"server__reconnect_timeout": 600, **CHURN},
        misread_settings(Coordinator, server__reconnect_timeout=601),
    ),
    "replan": (
        {"plan__replan": True, **CHURN},
        patch_arguments(Coordinator, "offload_data", lambda total_bits: [total_bits * (1 - 1e-6)]),
    ),
    "max_time": ({"stop__max_time": 900}, misread_settings(Coordinator, stop__max_time=901)),
}


@pytest.mark.parametrize("effect", RECURRENCE_FAULTS)
def test_a_run_reports_a_fault_under_each_effect(effect, monkeypatch):
    keys, inject_fault = RECURRENCE_FAULTS[effect]
    scenario = load_stragglers(**keys)
    plan = eafl_des.plan(scenario)
    assert eafl_des.simulate(scenario, plan, timeline=False).summary["check"] == "passed"
    inject_fault(monkeypatch)
    run = eafl_des.simulate(scenario, plan, timeline=False)
    assert run.summary["check"] == "failed"
    assert any(check.kind == "recurrence" and not check.passed for check in run.checks)


def test_a_run_reports_a_fault_under_a_trace_and_under_a_selection_function(monkeypatch):
    assert eafl_des.simulate(load_stragglers(), selection=select_first_clients).summary["check"] == "passed"
    assert run_cli("run", "phones", "--no-plots").exit_code == 0
    with monkeypatch.context() as patch:
        OMIT_ONE_PARTICIPANT(patch)
        assert eafl_des.simulate(load_stragglers(), selection=select_first_clients).summary["check"] == "failed"
    NOTICE_DEPARTURES_LATE(monkeypatch)
    assert run_cli("run", "phones", "--no-plots").exit_code == 1


def double_backhaul_capacity(env, topology):
    return env, replace(topology, links=[replace(link, capacity=2 * link.capacity) for link in topology.links])


def widen_band(env, scenario):
    links = scenario.links and replace(scenario.links, bandwidth=1.01 * scenario.links.bandwidth)
    return env, replace(scenario, links=links)


BUFFER = {"rounds__buffer": 3}
BACKHAUL = {
    "network": {"server": "edge", "links": [{"a": "ap", "b": "edge", "capacity": "5 Mb/s"}]},
    "training__rounds": 2,
}
INVARIANT_FAULTS = {
    "no work while offline": ({**BUFFER, **CHURN}, NOTICE_DEPARTURES_LATE),
    "peak computing power": (
        {**BUFFER, "clients__cpu": None},
        patch_result(formulas, "compute_balanced_powers", lambda powers: 1.5 * powers),
    ),
    "bits of each model transfer": (
        {**BUFFER, "training__model_size": 1e6},
        misread_settings(JobFactory, training__model_size=0.9e6),
    ),
    "bits at the server": (BUFFER, patch_arguments(JobFactory, "create_server_training", lambda bits: [1.01 * bits])),
    "bits of each client": (
        BUFFER,
        patch_arguments(JobFactory, "create_offloads", lambda clients, bits: [clients, 1.01 * bits]),
    ),
    "capacity of the server's CPU": (BUFFER, misread_settings(JobFactory, server__cpu="11 GHz")),
    "capacity of the clients' CPUs": (
        {**BUFFER, "clients__jitter": 0},
        misread_settings(JobFactory, training__cycles_per_bit=499),
    ),
    "capacity of the clients' links": (
        {"radio__coherence_time": 1},
        patch_arguments(JobFactory, "__init__", widen_band),
    ),
    "capacity of the backhaul": (BACKHAUL, patch_arguments(Backhaul, "__init__", double_backhaul_capacity)),
}


@pytest.mark.parametrize("invariant", INVARIANT_FAULTS)
def test_validate_reports_a_broken_invariant(invariant, monkeypatch):
    keys, inject_fault = INVARIANT_FAULTS[invariant]
    scenario = load_stragglers(**keys)
    run = eafl_des.simulate(scenario)
    assert run.summary["check"] is None
    assert eafl_des.validate(run).passed
    inject_fault(monkeypatch)
    assert invariant in [check.name for check in eafl_des.validate(scenario).checks if not check.passed]


def test_a_row_that_is_missing_from_the_timeline_is_reported():
    run = eafl_des.simulate(load_pair(clients__jitter=0.1))
    timeline = run.timeline
    for index in range(len(timeline)):
        run.kept_timeline = timeline.drop(index)
        assert not eafl_des.validate(run).passed, timeline.loc[index]
