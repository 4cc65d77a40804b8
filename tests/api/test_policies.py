"""Users' own plans and functions."""

import itertools
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import eafl_des
from eafl_des.model import limits
from eafl_des.results.formatting import describe_plan
from tests.support import get_events, load_pair, load_with, run_cli, simulate_pair


def offload_half(situation):
    return situation.data / 2


def select_alternately(situation):
    return [situation.ids[situation.round % 2]]


def test_own_policies():
    run = eafl_des.simulate(load_pair(), offloading=offload_half, selection=select_alternately)
    assert get_events(run, "A") == [("offload", 0, 5, "done"), ("train", 10, 12.5, "done")]
    assert run.summary["functions"] == {"offloading": "offload_half", "selection": "select_alternately"}
    assert [term.name for term in eafl_des.validate(run).effects] == ["selection"]
    run.save("run", plots=False)
    assert eafl_des.replay("run").timeline.equals(run.timeline)
    assert "offloading function offload_half" in run_cli("replay", "run", "--set", "seed=1").stderr
    assert eafl_des.replay("run", offloading=offload_half, selection=select_alternately).timeline.equals(run.timeline)


def test_an_own_offloading_policy_is_asked_again_under_replanning():
    run = eafl_des.simulate(load_pair(outages=[{"client": "B", "end": 6}], plan__replan=True), offloading=offload_half)
    assert get_events(run, "B")[0] == ("offload", 8.5, 14.5, "done")


@pytest.mark.parametrize(
    "functions",
    [
        {"offloading": lambda situation: situation.data * 2},
        {"offloading": lambda situation: [1, 2, 3]},
        {"selection": lambda situation: []},
        {"selection": lambda situation: [1]},
        {"selection": lambda situation: ["C"]},
    ],
)
def test_wrong_answers_from_own_policies_are_refused(functions):
    with pytest.raises(eafl_des.InputError, match="function"):
        eafl_des.simulate(load_pair(outages=[{"client": "B"}]), **functions)


def test_a_plan_for_other_conditions_keeps_its_bits_and_the_budget():
    plan = eafl_des.plan("paper-static")
    run = eafl_des.simulate(load_with("paper-static", power__budget=5), plan)
    assert (run.plan.method, run.plan.gap, run.summary["check"]) == ("given", None, "passed")
    assert run.plan.power.sum() == pytest.approx(5)
    with pytest.raises(eafl_des.InputError, match="other clients"):
        eafl_des.simulate(load_pair(), plan)


def test_custom_plan_is_kept_under_overrides():
    scenario = load_pair(clients__offload=None)
    own = eafl_des.simulate(scenario, eafl_des.plan(scenario, offload_half))
    own.save("own", plots=False)
    assert eafl_des.replay("own", {"clients.jitter": 0.1}).plan.bits.tolist() == [5e6, 6e6]
    assert eafl_des.replay("own", {"server.cpu": 1e6}).plan.bits.tolist() == [5e6, 6e6]
    assert eafl_des.replay("own", {"plan.method": "exact"}).plan.method == "exact"
    assert eafl_des.replay("own", {"scheme": "fl"}).summary["offloaded_bits"] == 0
    with pytest.raises(eafl_des.InputError, match="a plan of your own, made for other data"):
        eafl_des.replay("own", {"clients.data": 2e7})


def test_a_plan_in_the_scenario_follows_its_overrides():
    assert eafl_des.replay(simulate_pair(), {"clients.data": 2e7}).plan.bits.tolist() == [4e6, 2e6]


@pytest.mark.parametrize(
    "change",
    [
        {"server.cpu": 1e6},
        {"training.rounds": 9},
        {"training.epochs": 2},
        {"clients.cpu": 1e6},
        {"clients.uplink": 2e6},
        {"server.keep_data": True},
        {"rounds.sample": 1},
        {"clients.offline_after_round": [1, "never"]},
    ],
)
def test_a_plan_for_other_conditions_is_not_called_optimal(change):
    scenario = load_pair(clients__offload=None)
    plan = eafl_des.plan(scenario)
    assert eafl_des.simulate(eafl_des.load(scenario, {"clients.jitter": 0.1}), plan).summary["plan_method"] == "exact"
    summary = eafl_des.simulate(eafl_des.load(scenario, change), plan).summary
    assert (summary["plan_method"], summary["plan_gap"]) == ("given", None)


def test_a_changed_plan_is_not_called_optimal():
    plan = eafl_des.plan(scenario := load_pair(clients__offload=None))
    assert eafl_des.simulate(scenario, replace(plan, bits=plan.bits / 2)).summary["plan_method"] == "given"


def test_plan_with_an_offloading_function_is_rejected():
    with pytest.raises(eafl_des.InputError, match="give one of the two"):
        eafl_des.simulate(load_pair(), eafl_des.plan(load_pair()), offloading=offload_half)


@pytest.mark.parametrize("answer", [pd.Series([3e6, 0], ["B", "A"]), pd.Series([3e6, 0], [1, 0]), {"B": 3e6}])
def test_labeled_policy_result_is_aligned_by_label(answer):
    assert eafl_des.plan(load_pair(), lambda situation: answer).bits.tolist() == [0, 3e6]
    run = eafl_des.simulate(load_pair(), selection=lambda situation: pd.Series(answer) > 0)
    assert run.clients["rounds"].tolist() == [0, 3]


def test_answers_that_could_be_misread_are_refused():
    with pytest.raises(eafl_des.InputError, match="the label 'C'"):
        eafl_des.plan(load_pair(), lambda situation: {"C": 1})
    with pytest.raises(eafl_des.InputError, match="a mask of booleans"):
        eafl_des.simulate(load_with({}, clients__count=3), selection=lambda situation: [0, 1, 1])


def test_plan_that_ignores_the_selection_policy_is_not_called_optimal():
    run = eafl_des.simulate(load_pair(clients__offload=None), selection=select_alternately)
    assert run.summary["plan_gap"] is None
    assert "optimal" not in describe_plan(run.plan)


def test_failed_replan_keeps_the_plan_and_is_reported(monkeypatch):
    def raise_error(*_):
        raise eafl_des.SolverError("no convergence")

    monkeypatch.setattr("eafl_des.api.policies.replan_offloading", raise_error)
    outages = [{"client": "B", "end": 6}]
    run = simulate_pair(outages=outages, plan__replan=True)
    assert run.timeline.equals(simulate_pair(outages=outages).timeline)
    assert "did not converge in 1 replanning, first before round 2" in run.summary["notes"][-1]


def test_cut_top_up_is_replanned_before_the_round():
    outages = [{"client": "A", "start": start, "end": start + 0.1} for start in (1, 3)]
    scenario = load_pair(outages=outages, plan__replan=True)
    run = eafl_des.simulate(scenario, offloading=lambda situation: [4e6, 4e6 if situation.time else 2e6])
    assert [end for activity, _, end, _ in get_events(run, "A") if activity == "offload"] == [1, 3, 6]
    assert (run.summary["dropped_offloads"], run.summary["top_ups"]) == (2, 2)


PLUGIN = """
import itertools, pathlib

pathlib.Path("imported").touch()
counter = itertools.count(1)


class Rotation:
    def __init__(self, step=1):
        self.step, self.offset = step, 0

    def select_clients(self, situation):
        online = situation.online.nonzero()[0]
        return {online[(self.offset + index) % len(online)] for index in range(3)}

    def observe_round(self, result):
        self.offset += self.step + result.delivered.sum()


def offload_more(situation):
    return situation.data * min(0.01 * next(counter), 1)


def fail(situation):
    return 1 / 0
"""


@pytest.mark.parametrize("keys", [{"plan__replan": True}, {"rounds__buffer": 2, "rounds__concurrency": 3}])
def test_saved_run_replays_without_its_stateful_plugin(keys):
    Path("mine.py").write_text(PLUGIN)
    policy = {"selection": "Rotation", "offloading": "offload_more", "options": {"step": 2}}
    scenario = load_with("stragglers", policy=policy, training__rounds=12, **keys)
    run = eafl_des.simulate(scenario, plugins=["mine.py"])
    assert run.timeline.equals(eafl_des.simulate(scenario, plugins=["mine.py"]).timeline)
    assert not run.timeline.equals(eafl_des.replay(run, {"policy.options.step": 3}).timeline)
    run.save("run", plots=False)
    Path("imported").unlink()
    for name in ("mine.py", "Rotation.py", "__init__.py"):
        Path("run", name).write_text(PLUGIN)
    assert eafl_des.replay("run").timeline.equals(run.timeline)
    assert not Path("imported").exists()
    with pytest.raises(eafl_des.InputError, match="--plugin"):
        eafl_des.replay("run", {"seed": 1})


def test_save_report_and_replay_do_not_call_a_stateful_function():
    counter = itertools.count()
    run = eafl_des.simulate(load_pair(), selection=lambda situation: [next(counter) % 2])
    run.save("run")
    assert eafl_des.replay(run).timeline.equals(run.timeline)
    assert next(counter) == 3


@pytest.mark.parametrize(("source", "message"), [(PLUGIN, "mine.py, line 25: ZeroDiv"), ("def (", "mine.py.*line 1")])
def test_exception_in_a_plugin_names_its_file_and_line(source, message):
    Path("mine.py").write_text(source)
    with pytest.raises(eafl_des.InputError, match=message):
        eafl_des.simulate(load_pair(policy__selection="fail"), plugins=["mine.py"])


@pytest.mark.parametrize("keys", [{}, {"scheme": "edge"}, {"training__model_size": 1e6}, {"scheme": "fl"}])
def test_oversized_run_is_refused_before_it_starts(keys, monkeypatch):
    row_count = len(simulate_pair(**keys).timeline)
    monkeypatch.setattr(limits, "TIMELINE_ROWS", limits.Limit(row_count, "timeline rows"))
    simulate_pair(**keys)
    monkeypatch.setattr(limits, "TIMELINE_ROWS", limits.Limit(row_count - 1, "timeline rows"))
    monkeypatch.setattr("eafl_des.api.simulation.run_simulation", lambda *_: pytest.fail("the run started"))
    with pytest.raises(eafl_des.InputError, match="timeline rows"):
        simulate_pair(**keys)


@pytest.mark.parametrize(
    ("name", "sources"), [("Oort", "a.py and by b.py and by eafl-des"), ("pick", "a.py and by b.py;")]
)
def test_ambiguous_policy_name_is_refused(name, sources):
    for path in ("a.py", "b.py"):
        Path(path).write_text("Oort = pick = lambda situation: [0]")
    with pytest.raises(eafl_des.InputError, match=sources):
        eafl_des.simulate(load_pair(policy__selection=name, rounds__sample=1), plugins=["a.py", "b.py"])
