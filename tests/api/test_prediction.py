"""`predict`, the expectation in a run's results, and its test against simulation."""

import pytest

import eafl_des
from eafl_des.analytic import expectation
from eafl_des.model.stochastic import durations
from tests.support import load_pair, load_with, run_cli, run_cli_json, simulate_pair

EXPECTED_KEYS = ("expected_time_s", "expected_time_std_s", "expected_method", "expected_reason")


def test_predict_gives_the_expectation_of_a_run_without_simulating(monkeypatch):
    run = eafl_des.simulate("stragglers", timeline=False)
    monkeypatch.delattr("eafl_des.api.simulation.run_simulation")
    forecast = eafl_des.predict("stragglers")
    assert [forecast.summary[key] for key in EXPECTED_KEYS] == [run.summary[key] for key in EXPECTED_KEYS]
    assert forecast.rounds.equals(run.rounds[["round", "expected_s", "expected_std_s"]].iloc[: len(forecast.rounds)])
    assert forecast.summary["expected_time_s"] > 5 * forecast.summary["formula_time_s"]


def test_expected_rounds_add_up_to_the_total():
    forecast = eafl_des.predict(load_pair(clients__jitter=0.3, clients__offline_after_round=["never", 1]))
    assert 4 + forecast.rounds["expected_s"].sum() == pytest.approx(forecast.summary["expected_time_s"])
    assert forecast.rounds["expected_s"][1] == pytest.approx(3 * 1.3 + 1)  # A alone


def test_a_key_that_the_formulas_do_not_know_has_no_formula(monkeypatch):
    monkeypatch.setattr(expectation, "_KNOWN_KEYS", expectation._KNOWN_KEYS | {"server": "keep_data", "power": ""})
    summary = eafl_des.predict(load_pair(power__budget=1)).summary
    assert summary["expected_reason"] == "the expectation does not cover power, server.cpu"


def test_a_selection_function_and_reconnecting_have_no_formula():
    assert "selection" in eafl_des.simulate(load_pair(), selection=lambda situation: ["A"]).summary["expected_reason"]
    assert (
        "reconnect" in eafl_des.predict(load_with("stragglers", server__reconnect_timeout=9)).summary["expected_reason"]
    )


@pytest.mark.parametrize(
    ("name", "keys", "notes"),
    [
        ("paper-dynamic", {}, []),
        ("stragglers", {"scheme": "fl"}, []),
        ("stragglers", {"plan__method": "expected"}, []),
        (
            "stragglers",
            {},
            ["without jitter or churn. plan.replan = true adapts it to the clients that are online. plan.method"],
        ),
        ("phones", {"plan__method": "expected"}, ["does not account for outages, traces"]),
    ],
)
def test_notes_name_what_the_plan_ignores(name, keys, notes):
    actual = eafl_des.predict(load_with(name, **keys)).summary["notes"]
    assert all(note in text for note, text in zip(notes, actual, strict=True))


def test_draws_pass_an_exact_expectation_and_fail_a_wrong_one(monkeypatch):
    scenario = load_pair(clients__jitter=0.5, training__rounds=200)
    check = eafl_des.validate(scenario, draws=20)
    assert (check.verdict, check.summary["expected_method"]) == ("passed", "exact")
    assert (
        check.draws["total_time_s"][3]
        == simulate_pair(clients__jitter=0.5, training__rounds=200, seed=3).summary["total_time_s"]
    )
    monkeypatch.setattr(
        "eafl_des.scenario.workload.ShiftedExponential",
        lambda minimum, mean_delay: durations.ShiftedExponential(minimum, 0.85 * mean_delay),
    )
    assert eafl_des.validate(scenario, draws=20).verdict == "failed"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("phones", {"draws": 3}, "no formula for the expected time applies at 3 of 3 seeds: .* traces"),
        ("stragglers", {"draws": 1}, "draws = 1"),
        ("stragglers", {"draws": 3, "tolerance": -1}, "tolerance = -1"),
    ],
)
def test_draws_refuse_what_cannot_be_tested(source, options, message):
    with pytest.raises(eafl_des.InputError, match=message):
        eafl_des.validate(source, **options)


def test_run_prints_the_expectation_and_no_prediction_without_effects():
    output = run_cli("run", "stragglers", "--no-plots", "--summary-only").stdout
    assert f"expected: {eafl_des.predict('stragglers').summary['expected_time_s']:,.0f} s" in output
    assert "predicted" not in output
    assert "expected: no formula applies" in run_cli("run", "four-clients", "--no-plots").stdout
    assert "optimal only for a run without jitter or churn" in run_cli("plan", "stragglers").stdout


def test_commands_predict_and_validate():
    forecast = run_cli_json("predict", "paper-static", "--set", "clients.jitter=0.1")
    assert (forecast["expected_method"], len(forecast["by_round"])) == ("exact", 83)
    assert "no formula applies: the expectation does not cover" in run_cli("predict", "backhaul").stdout
    assert run_cli_json("validate", "random-churn", "--draws", 5)["verdict"] == "passed"
    assert run_cli("validate", "stragglers", "--draws", 3).exit_code == 5


def test_compare_names_the_expected_plan():
    runs = eafl_des.compare(load_with("paper-static", clients__jitter=0.3), ["eafl", "eafl-expected"]).runs
    assert [run.summary["plan_method"] for run in runs.values()] == ["exact", "expected"]


def test_plan_under_a_selection_policy_is_not_called_optimal():
    notes = eafl_des.predict(eafl_des.load("stragglers", {"policy.selection": "oort", "rounds.sample": 5})).summary[
        "notes"
    ]
    assert notes == ["The plan does not account for jitter, churn or the selection policy."]
