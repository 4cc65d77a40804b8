"""A user's formula against the simulation."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des.results.formula import FormulaCheck
from tests.support import load_pair, run_cli, run_cli_json


def compute_edge_time(p):
    return p.data.max() / p.uplink[0] + p.rounds * p.cycles_per_bit * p.data.sum() / p.server_cpu


EDGE = {"scheme": "edge", "clients": {"count": 5, "uplink": 1e6}, "training": {"rounds": 3}}


def test_an_own_formula_is_judged_draw_by_draw():
    assert eafl_des.validate(EDGE, compute_edge_time, draws=10, tolerance=1e-12).passed
    check = eafl_des.validate(EDGE, lambda p: {"total_time_s": 1.02 * compute_edge_time(p), "rounds": 3}, draws=10)
    assert check.table["passed"].to_dict() == {"total_time_s": False, "rounds": True}
    assert check.table.loc["total_time_s", ["bias", "worst_error"]].tolist() == pytest.approx([0.02, 0.02])


def test_under_jitter_a_formula_is_judged_by_its_bias():
    tables = {
        "scheme": "fl",
        "clients": {"count": 3, "data": 1, "cpu": 500, "jitter": 1},
        "training": {"rounds": 100, "slot": 0},
    }
    check = eafl_des.validate(tables, lambda p: 100 * (1 + 1 + 1 / 2 + 1 / 3), draws=60, tolerance=0.025)
    assert check.passed
    assert abs(check.table["worst_error"].iloc[0]) > 0.025
    assert not eafl_des.validate(tables, lambda p: 100 * 2.7, draws=60, tolerance=0.025).passed


JITTERED = {
    "scheme": "fl",
    "clients": {"count": 1, "data": 1, "cpu": 500, "jitter": 1},
    "training": {"rounds": 4, "slot": 0},
}


def make_check(errors, tolerance):
    """Return the check of a formula with these relative errors, which have a row for each draw."""
    seeds, rounds = np.indices(errors.shape).reshape(2, -1)
    table = {
        "quantity": "duration_s",
        "seed": seeds,
        "formula": 1 + errors.ravel(),
        "simulated": 1.0,
        "round": rounds + 1,
    }
    return FormulaCheck(pd.DataFrame(table), tolerance, "bias", [])


def test_an_exact_formula_with_too_few_draws_is_inconclusive():
    Path("m.py").write_text("def delay(p):\n    return 8\n")
    Path("s.toml").write_text(
        'scheme = "fl"\n[clients]\ncount = 1\ndata = 1\ncpu = 500\njitter = 1\n[training]\nrounds = 4\nslot = 0'
    )
    result = run_cli("validate", "s.toml", "--formula", "m.py:delay", "--draws", 30, "--no-plots")
    assert result.exit_code == 5
    # The total has a mean of 8 s and a deviation of 2 s, so (3.6 × 0.25 / 0.01)² = 8,100 draws decide.
    assert 3000 < int(re.search(r"--draws (\d+) would decide", result.stdout)[1]) < 20_000
    assert eafl_des.validate(JITTERED, lambda p: 12, draws=30).verdict == "failed"


@pytest.mark.parametrize(
    ("bias", "round_count", "expected"), [(0, 1, "passed"), (0, 6, "passed"), (0.045, 1, "failed")]
)
def test_the_estimated_number_of_draws_decides(bias, round_count, expected):
    rng, verdicts = np.random.default_rng(0), []
    while len(verdicts) < 20:
        check = make_check(rng.normal(bias, 0.05, (40, round_count)), 0.03 if bias else 0.01)
        if check.verdict == "inconclusive":
            draw_count = min(check.table["draws_needed"].iloc[0], 5000)
            verdicts.append(make_check(rng.normal(bias, 0.05, (draw_count, round_count)), check.tolerance).verdict)
    assert verdicts.count(expected) >= 15
    assert set(verdicts) <= {expected, "inconclusive"}


def test_many_rounds_do_not_fail_an_exact_formula_by_chance():
    rng = np.random.default_rng(0)
    assert sum(make_check(rng.normal(0, 1, (10, 100)), 0).verdict == "failed" for _ in range(20)) <= 3


def test_a_formula_can_return_a_value_for_each_round():
    """The rounds take 6, 6 and 4 s, since B leaves after round 2."""
    scenario = load_pair(clients__offline_after_round=["never", 2])
    assert eafl_des.validate(scenario, lambda p: {"duration_s": [6, 6, 4], "updates": [2, 2, 1]}, draws=2).passed
    check = eafl_des.validate(scenario, lambda p: {"duration_s": [6, 6, 5], "total_time_s": 20}, draws=2)
    assert check.table["verdict"].to_dict() == {"duration_s": "failed", "total_time_s": "passed"}
    row = check.table.loc["duration_s"]
    assert row[["worst_error", "worst_round", "rounds_compared"]].tolist() == pytest.approx([0.25, 3, 3])


def test_the_worst_draw_can_be_rerun():
    Path("m.py").write_text("def delay(p):\n    return 37000\n")
    result = run_cli(
        "validate", "paper-static", "--formula", "m.py:delay", "--draws", 8, "--set", "power.budget=9 W", "--out", "f"
    )
    draws = pd.read_csv("f/parity.csv")
    assert result.exit_code == 1
    assert Path("f/parity.png").exists()
    worst = draws.loc[np.argmax(abs(37000 / draws["simulated"] - 1))]
    assert f"eafl-des run paper-static '--set=power.budget=9 W' --set seed={worst['seed']}" in result.stdout
    rerun = run_cli_json(
        "run", "paper-static", "--set=power.budget=9 W", "--set", f"seed={worst['seed']}", "--no-plots"
    )
    assert rerun["total_time_s"] == pytest.approx(worst["simulated"], rel=1e-14)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return p.dta", "m.py, line 2: AttributeError"),
        ("return {'total': 1}", "summary lacks"),
        ("return p.data", "one finite number"),
        ("return {'duration_s': 1}", "a finite number for each round"),
        ("return {'duration_s': [1, [2]]}", "a finite number for each round"),
        ("return (", "SyntaxError"),
    ],
)
def test_invalid_formula_is_an_input_error(body, message):
    Path("m.py").write_text(f"def delay(p):\n    {body}\n")
    result = run_cli("validate", "four-clients", "--formula", "m.py:delay")
    assert (result.exit_code, message in result.stderr) == (2, True)
