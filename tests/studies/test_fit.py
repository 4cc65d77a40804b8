from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eafl_des
from tests.support import run_cli, run_cli_json


def make_history(epochs=(1, 2, 5, 10), noise=0.0, seed=0):
    table = pd.DataFrame(product((5, 50), epochs, (0.2, 0.3, 0.5, 1)), columns=["clients", "epochs", "loss"])
    exact = ((1 + 1 / table["clients"]) * table["epochs"] * 1.5 + 40 / table["epochs"]) / table["loss"]
    return table.assign(rounds=exact * (1 + noise * np.random.default_rng(seed).normal(size=len(table))))


def test_fit_recovers_alpha_and_beta_from_exact_data():
    make_history().rename(columns=str.title).to_csv("h.csv", sep=";", decimal=",", index=False)
    result = run_cli_json("fit", "h.csv", "--out", "fit")
    assert (result["alpha"], result["beta"], result["r_squared"]) == pytest.approx((1.5, 40, 1))
    assert Path("fit/fit.png").exists()


def test_standard_errors_match_the_scatter_of_the_estimates():
    fits = [eafl_des.fit(make_history(noise=0.1, seed=seed)) for seed in range(120)]
    for name in ("alpha", "beta"):
        scatter = np.std([getattr(fit, name) for fit in fits])
        assert np.mean([getattr(fit, f"{name}_error") for fit in fits]) == pytest.approx(scatter, rel=0.2)


@pytest.mark.parametrize("table", [make_history([2]).query("clients == 5"), make_history([2], noise=0.5)])
def test_fit_rejects_unidentifiable_data(table):
    table.to_csv("h.csv", index=False)
    result = run_cli("fit", "h.csv")
    assert (result.exit_code, "cannot tell α from β" in result.stderr) == (2, True)
