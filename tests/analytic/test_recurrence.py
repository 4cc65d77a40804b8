"""The recurrence against arithmetic and against the engine."""

import numpy as np
import pytest

import eafl_des
from eafl_des.analytic.draw_totals import compute_draw_totals
from eafl_des.analytic.recurrence import list_uncovered_effects
from eafl_des.analytic.sample_paths import SamplePaths
from tests.golden.scenarios import make_scenario
from tests.support import load_pair


def make_covered_scenario(seed, directory):
    """Return a random scenario with the effects that the recurrence covers, and its policy functions."""
    tables, functions = make_scenario(seed, directory)
    tables |= {"network": None, "uplinks": None, "radio": {"bandwidth": 1}}
    if "buffer" in tables["rounds"]:
        tables["rounds"] = {}
    if seed % 3 == 0:
        tables["server"]["reconnect_timeout"] = 1 + seed % 7
    if seed % 5 == 0:
        tables["stop"]["max_empty_rounds"] = 2
    return tables, functions


def compute_totals(scenario):
    totals = compute_draw_totals(SamplePaths.from_scenario(scenario), eafl_des.plan(scenario).bits[None])
    return {key: values.item() for key, values in totals.items()}


def assert_recurrence_equals_engine(seed, directory):
    tables, functions = make_covered_scenario(seed, directory)
    try:
        run = eafl_des.simulate(tables, **functions, timeline=False)
    except eafl_des.InputError as error:
        assert "rounds.deadline" in str(error)
        return
    assert run.summary["check"] == "passed", (seed, [check for check in run.checks if not check.passed])
    if not any(functions.values()):
        totals = compute_totals(run.scenario)
        assert totals.pop("status") == run.summary["status"], seed
        assert totals == pytest.approx({key: run.summary[key] for key in totals}, rel=1e-9, abs=1e-12), seed


def test_the_recurrence_equals_the_engine(tmp_path):
    for seed in range(150):
        assert_recurrence_equals_engine(seed, tmp_path)


OUTAGE = [{"client": "B", "start": 6, "end": 8}]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"total_time_s": 22, "offload_time_s": 4, "data_coverage": 1}),
        # B is dropped after 2 s, and A closes round 1 at 7. Rounds 2 and 3 take 6 s.
        ({"outages": OUTAGE}, {"total_time_s": 20, "dropped_updates": 1, "lost_work_s": 2}),
        ({"outages": OUTAGE, "server__reconnect_timeout": 2}, {"total_time_s": 24, "dropped_updates": 0}),
        ({"outages": OUTAGE, "server__reconnect_timeout": 1.5}, {"total_time_s": 20.5, "lost_work_s": 2}),
        ({"rounds__quorum": 1}, {"total_time_s": 16, "late_updates": 3, "lost_work_s": 9}),
        ({"rounds__deadline": 4}, {"total_time_s": 19, "late_updates": 3, "data_coverage": 12 / 22}),
        ({"training__model_size": 1e6}, {"total_time_s": 28}),
        ({"stop__max_time": 12}, {"total_time_s": 12, "status": "stopped", "rounds": 1, "lost_work_s": 4}),
        ({"clients__offline_after_round": 2}, {"total_time_s": 16, "status": "stalled", "rounds": 2}),
    ],
)
def test_the_recurrence_equals_arithmetic(keys, expected):
    totals = compute_totals(load_pair(**keys))
    assert {key: totals[key] for key in expected} == pytest.approx(expected)


def test_an_offload_phase_lasts_until_the_time_limit_if_a_client_is_waited_for():
    outages = [{"client": "A", "start": 1, "end": 9}]
    run = eafl_des.simulate(load_pair(outages=outages, server__reconnect_timeout=5, stop__max_time=3))
    assert (run.summary["offload_time_s"], run.summary["check"]) == (3, "passed")


def test_outages_after_the_quorum_are_not_followed():
    """B would pause about 10⁹ times before it finished."""
    keys = {"availability": {"mean_online": 10, "mean_offline": 0.1}, "server__reconnect_timeout": 100}
    run = eafl_des.simulate(load_pair(clients__cpu=[2e6, 1e-3], rounds__quorum=1, **keys))
    assert (run.summary["late_updates"], run.summary["check"]) == (3, "passed")


def test_an_unknown_effect_is_outside_the_recurrence():
    assert list_uncovered_effects(load_pair(), ["jitter", "network", "new_effect"]) == ["network", "new_effect"]


@pytest.mark.parametrize("sample", [None, 3, 12])
def test_a_batch_equals_its_draws(sample):
    keys = {"rounds.sample": sample, "training.rounds": 6, "server.reconnect_timeout": "10 min", "scheme": "fl"}
    scenario, seeds = eafl_des.load("stragglers", keys), np.arange(5, 11)
    batch = compute_draw_totals(SamplePaths.from_seeds(scenario, seeds), np.zeros((len(seeds), 30)))
    for index, seed in enumerate(seeds.tolist()):
        totals = compute_totals(eafl_des.load(scenario, {"seed": seed}))
        assert totals.pop("status") == batch["status"][index]
        assert {key: batch[key][index] for key in totals} == pytest.approx(totals, rel=1e-12)
