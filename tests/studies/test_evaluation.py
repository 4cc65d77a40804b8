"""Studies by formula against studies by simulation."""

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des.engine.jitter import Jitter
from eafl_des.model.errors import CrossCheckError
from eafl_des.studies import batches
from eafl_des.studies.evaluation import MEASURES
from tests.support import run_cli

SMALL = {"clients.count": 8, "training.rounds": 6}
STUDIES = {
    "churn": {"scenario": "random-churn", "set": SMALL, "schemes": ["eafl", "fl", "edge", "coded"]},
    "no client online": {
        "scenario": "random-churn",
        "set": SMALL | {"clients.count": 2, "availability.mean_offline": "9 h"},
    },
    "cures": {
        "scenario": "stragglers",
        "set": SMALL | {"rounds": {"sample": 4, "quorum": 3, "deadline": 400}, "server.reconnect_timeout": 900},
    },
    "departures": {
        "scenario": "stragglers",
        "set": SMALL
        | {"departures": {"share": 0.5, "after_round": 3}, "training.model_size": 1e7, "stop.max_time": 900},
    },
    "trace": {"scenario": "phones", "set": {"training.rounds": 6, "availability.match": "random"}},
    "deadline that some draws cannot meet": {
        "scenario": "stragglers",
        "set": SMALL | {"clients.count": 2, "scheme": "fl", "rounds.deadline": 150, "stop.max_empty_rounds": 5},
    },
}


@pytest.mark.parametrize("name", STUDIES)
def test_each_seed_gets_the_same_row_as_from_the_engine(name):
    draws = eafl_des.sweep(STUDIES[name] | {"draws": 6, "evaluate": "both"}, workers=1).draws
    by_formula, by_simulation = (
        rows[["seed", "status", "error", *MEASURES]].reset_index(drop=True) for _, rows in draws.groupby("evaluate")
    )
    # Plans that are solved in a batch and alone agree in their cost to 1e-9, but less closely in their bits.
    pd.testing.assert_frame_equal(by_formula, by_simulation, rtol=1e-6, atol=1e-9)
    assert ("failed" in set(draws["status"])) == name.startswith("deadline")


def test_formulas_are_the_default_where_they_cover_all_schemes():
    study = {"scenario": "stragglers", "draws": 2, "set": SMALL, "grid": {"rounds.buffer": ["", 2]}}
    assert eafl_des.sweep(study, workers=1).summary["evaluate"].tolist() == ["formula", "simulate"]
    study = {"scenario": "stragglers", "draws": 2, "set": SMALL, "schemes": ["fl", "eafl-replan"]}
    assert eafl_des.sweep(study, workers=1).summary["evaluate"].tolist() == ["simulate", "simulate"]


def test_a_difference_from_the_simulation_fails_the_study(monkeypatch, tmp_path):
    compute_draw_totals = batches.compute_draw_totals

    def compute_wrong_totals(*arguments):
        totals = compute_draw_totals(*arguments)
        return totals | {"energy_j": totals["energy_j"] * (1 + 1e-6)}

    monkeypatch.setattr(batches, "compute_draw_totals", compute_wrong_totals)
    (tmp_path / "study.toml").write_text('scenario = "stragglers"\ndraws = 5\nset = { training.rounds = 3 }')
    result = run_cli("sweep", tmp_path / "study.toml", "--workers", 1, "--out", "out")
    assert (result.exit_code, "scheme = eafl, seed 0: energy_j is" in result.stderr) == (1, True)


def test_a_fault_in_the_engine_fails_a_study_by_formula(monkeypatch):
    monkeypatch.setattr(Jitter, "draw_round_factors", lambda *arguments: np.ones((1, 1)))
    with pytest.raises(CrossCheckError, match="seed 0: total_time_s is"):
        eafl_des.sweep({"scenario": "stragglers", "draws": 2, "set": SMALL}, workers=1)
