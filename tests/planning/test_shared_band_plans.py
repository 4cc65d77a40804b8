"""Plans for a shared band. tests/planning/test_plans.py compares them with CVXPY."""

import numpy as np
import pytest

import eafl_des
from tests.planning.test_replanning import fail_on_solver_error, make_replanning_settings  # noqa: F401
from tests.support import load_with


@pytest.mark.parametrize(("round_count", "expected_bits"), [(2, [0, 0]), (3, [20, 0])])
def test_tdma_plan_balances_airtime_and_training_time(round_count, expected_bits):
    """A bit takes 2 s of airtime and saves 1 s per round. Below 20 s a round, it would take a bit of each client."""
    clients = {"data": [40, 20], "cpu": 1, "gain": 1, "transmit_power": 1}
    training = {"cycles_per_bit": 1, "rounds": round_count}
    plan = eafl_des.plan({"clients": clients, "radio": {"bandwidth": 0.5, "access": "tdma"}, "training": training})
    assert plan.bits == pytest.approx(expected_bits, abs=1e-6)
    assert plan.power[0] == (round_count == 3)
    assert plan.threshold is None


@pytest.mark.parametrize("access", ["tdma", "fdma"])
def test_study_by_formula_matches_the_simulation(access):
    study = {"scenario": "paper-dynamic", "draws": 4, "set": {"radio.access": access, "radio.bandwidth": "200 kHz"}}
    formula, simulation = (
        eafl_des.sweep(study | {"evaluate": method}, workers=1).draws[["total_time_s", "energy_j"]].to_numpy()
        for method in ("formula", "simulate")
    )
    assert formula == pytest.approx(simulation, rel=1e-7)


@pytest.mark.usefixtures("fail_on_solver_error")
@pytest.mark.parametrize("seed", range(16))
def test_replanning_converges_on_a_shared_band(seed):
    overrides = {"radio__access": ("tdma", "fdma")[seed % 2], "clients__uplink": None, "plan__method": "exact"}
    assert eafl_des.simulate(load_with(make_replanning_settings(seed), **overrides)).summary["plan_gap"] <= 1e-9


def test_fdma_plan_converges_with_gains_over_many_decades():
    scenario = load_with("paper-dynamic", radio__access="fdma", clients__gain=np.logspace(-4, 6, 50))
    assert eafl_des.plan(scenario).gap <= 1e-9
