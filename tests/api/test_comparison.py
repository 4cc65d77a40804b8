from pathlib import Path

import pandas as pd
import pytest

import eafl_des
from tests.support import load_pair, load_with, run_cli, run_cli_json


def test_verdict_is_based_on_paired_draws_and_the_runs_on_the_own_seed():
    """With its own seed EAFL is 4% ahead of FL on `stragglers`; over 200 seeds it is 49% ahead."""
    comparison = eafl_des.compare("stragglers", ["eafl", "fl"])
    own_times = comparison.table["total_time_s"]
    assert 1 - own_times["eafl"] / own_times["fl"] == pytest.approx(0.04, abs=0.01)
    times = comparison.draws.pivot(index="seed", columns="scheme", values="total_time_s")
    assert times.loc[7, "eafl"] == eafl_des.simulate(load_with("stragglers", seed=7)).summary["total_time_s"]
    gain, differences = 1 - times["eafl"].mean() / times["fl"].mean(), times["eafl"] - times["fl"]
    assert gain == pytest.approx(0.49, abs=0.05)
    high = differences.mean() + 2.0930241 * differences.sem()
    assert comparison.summary["difference_s_high"][0] == pytest.approx(high)
    [sentence] = comparison.verdict
    assert sentence.startswith(f"eafl takes {gain:.1%} less time than fl")
    assert f"to {high:,.0f} s" in sentence
    assert comparison.winner == "eafl"
    assert "time for 60 rounds, over 20 paired seeds" in repr(comparison)


def test_no_winner_if_the_interval_includes_zero():
    comparison = eafl_des.compare("stragglers", ["eafl", "edge"], draws=8)
    assert comparison.winner is None
    assert comparison.verdict[0].startswith("No winner between edge and eafl")
    assert "includes 0" in comparison.verdict[0]


def test_faster_scheme_with_more_coverage_wins_and_each_is_compared_with_fl():
    result = run_cli("compare", "phones", "--draws", 3, "--out", "c")
    assert all(text in result.stdout for text in ("online at start", "trace used", "clients' energy", "3 paired seeds"))
    assert "Winner: eafl-replan" in result.stdout
    assert pd.read_csv("c/compare-summary.csv", index_col="scheme")["verdict"].to_dict() == {
        "fl": "reference",
        "eafl": "better",
        "eafl-replan": "better",
        "edge": "faster on less data",
        "coded": "better",
    }
    assert len(pd.read_csv("c/compare-draws.csv")) == 15
    assert Path("c/compare.png").exists()


def test_deterministic_scenario_has_a_winner_and_no_interval():
    result = run_cli("compare", "four-clients", "--schemes=fl,eafl", "--draws=3", "--no-plots")
    assert "eafl takes 64.6% less time than fl.\n" in result.stdout
    assert "Winner: eafl" in result.stdout
    assert "±" not in result.stdout
    assert "95% interval" not in result.stdout


def test_single_draw_is_labeled():
    output = run_cli_json("compare", "paper-static", "--draws", 1, "--no-plots")
    assert (list(output["runs"]), output["winner"]) == (["fl", "eafl", "edge", "coded"], "eafl")
    assert "one seed only" in output["basis"]


def test_no_winner_if_the_faster_scheme_covers_less_data():
    schemes = {"no deadline": {}, "short": {"rounds.deadline": 4}, "impossible": {"rounds.deadline": 1}}
    comparison = eafl_des.compare(load_pair(), schemes, draws=2)
    assert comparison.winner is None
    assert "No winner between short and no deadline" in comparison.verdict[0]
    assert list(comparison.refused) == ["impossible"]


def test_draw_with_invalid_input_is_reported_and_decides_nothing():
    arguments = ("--set=clients.count=1", "--set=clients.offload=160 Mb", "--schemes=edge,eafl", "--no-plots")
    failing_seeds = [seed for seed in range(20) if load_with({}, seed=seed, clients__count=1).clients.data[0] < 1.6e8]
    result = run_cli("compare", "paper-static", *arguments)
    assert f"Failed: seed {failing_seeds[0]}" in result.stderr
    assert f"{len(failing_seeds)} failed" in result.stdout
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"draws": 0}, "draws = 0"),
        ({"draws": 2.5}, "draws = 2.5"),
        ({"draws": 10**9}, "limit"),
        ({"schemes": {"a": {}, "b": {"seed": 5}}}, "not be paired"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(eafl_des.InputError, match=message):
        eafl_des.compare("four-clients", **arguments)


@pytest.mark.parametrize("name", ["roadside", "shared-cell"])
def test_default_schemes_are_those_that_the_scenario_supports(name):
    comparison = eafl_des.compare(load_with(name, training__rounds=2), draws=1)
    assert ({"fl", "eafl"} <= comparison.runs.keys(), comparison.refused) == (True, {})


@pytest.mark.parametrize(
    ("name", "assignment"), [("eafl-replan", "plan.replan = true"), ("EAFL-taylor", 'plan.method = "taylor"')]
)
def test_variant_as_a_scenarios_scheme_is_refused_with_its_keys(name, assignment):
    with pytest.raises(eafl_des.InputError, match=f'set scheme = "eafl" and {assignment}'):
        eafl_des.load("four-clients", {"scheme": name})


def test_note_of_several_schemes_is_printed_once():
    options = ["--schemes", "fl,eafl,eafl-taylor", "--draws", "1", "--no-plots", "--set", "training.rounds=2"]
    [line] = [line for line in run_cli("compare", "phones", *options).stdout.splitlines() if "optimal only" in line]
    assert line.startswith("eafl, eafl-taylor: The plan is optimal only")
