"""The plan for uncertainty, against a sample-average program and against the engine."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import qmc

import eafl_des
from eafl_des.planning import expected
from eafl_des.results.statistics import estimate_mean
from tests.support import load_with, make_random_settings

SMALL = {
    "clients": {"data": [4e8, 9e8, 6e8, 2e8], "jitter": [0.3, 0.1, 0.5, 0.2], "gain": [800, 50, 2000, 400]},
    "radio": {"bandwidth": 1e5},
    "server": {"cpu": 3e9},
    "training": {"rounds": 20},
    "plan": {"method": "expected"},
}
CPUS = [0.5e9, 1e9, 2e9, 1e9]


def get_expected_time(scenario, plan=None):
    return eafl_des.predict(scenario, plan).summary["expected_time_s"]


def solve_sample_average_program(scenario):
    """Return the bits that minimize the mean time over 1,024 quasi-random draws of the jitter, by CVXPY."""
    settings, clients, cohort = scenario.settings, scenario.clients, scenario.cohort
    budget, cycles, data = settings.power.budget, settings.training.cycles, clients.data
    factors = 1 - clients.jitter * np.log(qmc.Sobol(len(data), rng=0).random(1024))
    share, offload_time = cp.Variable(len(data)), cp.Variable(nonneg=True)
    constraints, cost = [share >= 0, share <= 1], offload_time
    if clients.uplink is None:
        power, nats = cp.Variable(len(data)), cp.multiply(data * np.log(2) / settings.radio.bandwidth / 1e3, share)
        snr = clients.gain * budget  # dividing each cone by it keeps the program well scaled
        constraints += [
            cp.ExpCone(nats - offload_time * np.log(snr), offload_time * np.ones(len(data)), power),
            cp.sum(power) <= offload_time * (1 + (1 / snr).sum()),
        ]
    else:
        constraints.append(cp.multiply(data / clients.uplink / 1e3, share) <= offload_time)
    for first, round_count in zip(cohort.segments.first, cohort.segments.rounds):
        present, length = cohort.client_indices[first:], cp.Variable(len(factors))
        kept = cp.multiply(cycles * data[present] / 1e3, 1 - share[present])
        if clients.cpu is None:
            balanced_time = cp.Variable()
            constraints.append(
                cp.norm(cp.multiply(np.sqrt(clients.capacitance[present] / budget), kept)) <= balanced_time
            )
            constraints.append(length >= factors[:, present].max(1) * balanced_time)
        else:
            constraints += [length >= factors[:, k] / clients.cpu[k] * kept[i] for i, k in enumerate(present)]
        server_time = cp.Variable()
        constraints += [server_time == cycles * data[present] / settings.server.cpu / 1e3 @ share[present]]
        constraints += [length >= server_time]
        cost += round_count * cp.mean(length)
    cp.Problem(cp.Minimize(100 * cost), constraints).solve(
        solver="CLARABEL", min_terminate_step_length=1e-8, min_switch_step_length=1e-3
    )
    return np.clip(share.value, 0, 1) * data


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"clients__cpu": CPUS},
        {"clients__cpu": CPUS, "clients__uplink": [2e5, 1e6, 4e5, 1e5]},
        {"clients__cpu": CPUS, "clients__offline_after_round": ["never", 8, "never", "never"]},
    ],
    ids=["balanced", "own-cpus", "own-uplinks", "departure"],
)
def test_plan_agrees_with_a_sample_average_program(keys):
    scenario = load_with(SMALL, **keys)
    plan, reference_bits = eafl_des.plan(scenario), solve_sample_average_program(scenario)
    time, reference_time = (
        get_expected_time(scenario, plan),
        get_expected_time(scenario, replace(plan, bits=reference_bits)),
    )
    assert time == pytest.approx(reference_time, rel=2e-4)
    assert time <= reference_time * (1 + 2e-5)
    assert plan.bits == pytest.approx(reference_bits, abs=0.02 * scenario.clients.data.max())
    assert plan.gap <= 1e-4 if keys else plan.gap is None


def test_plan_saves_a_quarter_of_the_time_at_a_jitter_of_three_tenths():
    def simulate_time(seed, method):
        scenario = load_with("paper-static", clients__jitter=0.3, seed=seed, plan__method=method)
        return eafl_des.simulate(scenario, timeline=False).summary["total_time_s"]

    ratios = [simulate_time(seed, "expected") / simulate_time(seed, "exact") for seed in range(12)]
    assert np.mean(ratios) < 0.76


@pytest.mark.parametrize("name", ["paper-dynamic", "four-clients", "backhaul", "vehicles"])
def test_without_randomness_the_plan_is_the_exact_one(name):
    exact, plan = (eafl_des.plan(load_with(name, plan__method=method)) for method in ("exact", "expected"))
    assert np.array_equal(plan.bits, exact.bits)
    assert (plan.method, plan.gap) == ("expected", exact.gap)


def test_plans_are_feasible_and_never_worse_than_the_exact_one():
    gap_count = 0
    for seed in range(24):
        settings, rng = make_random_settings(seed), np.random.default_rng(seed)
        client_count = len(settings["clients"]["data"])
        keys = [{}, {"power__split": "equal"}, {"rounds__sample": 2}, {"rounds__quorum": 1}][seed % 4]
        jitter = 10 ** rng.uniform(-2, 0, client_count)
        scenario = load_with(settings, clients__jitter=jitter, plan__method="expected", **keys)
        plan, data = eafl_des.plan(scenario), scenario.clients.data
        time = get_expected_time(scenario, plan)
        assert ((plan.bits >= 0) & (plan.bits <= data)).all()
        assert time <= get_expected_time(load_with(scenario, plan__method="exact")) * (1 + 1e-9), seed
        if plan.gap is not None:
            gap_count += 1
            assert not keys.keys() & {"rounds__sample", "rounds__quorum"} or client_count <= 2
            for _ in range(3):
                bits = np.clip(plan.bits + 0.02 * data * rng.normal(size=client_count), 0, data)
                assert get_expected_time(scenario, replace(plan, bits=bits)) >= time * (1 - plan.gap - 1e-8), seed
    assert gap_count >= 5


def test_balanced_power_offloads_a_tiny_data_set_entirely():
    # One bit would take a whole round, with a jitter of its own. The convex problem cannot see that jump.
    plan = eafl_des.plan(load_with(SMALL, clients__data=[4e8, 9e8, 1e4, 2e8]))
    assert plan.bits[2] == 1e4


def test_search_over_the_slowdown_is_close_to_the_gradient_method(monkeypatch):
    scenario = load_with("paper-static", clients__jitter=0.3, plan__method="expected")
    time = get_expected_time(scenario)
    monkeypatch.setattr(expected, "MAX_GRADIENT_SIZE", 0)
    assert get_expected_time(scenario) == pytest.approx(time, rel=1e-3)


def test_plan_accounts_for_clients_that_are_offline_at_the_start():
    scenario = load_with("random-churn", clients__jitter=0, plan__method="expected")
    plan = eafl_des.plan(scenario)
    assert plan.gap is None
    assert get_expected_time(scenario, plan) < 0.97 * get_expected_time(load_with(scenario, plan__method="exact"))


def test_replanning_for_the_expected_time_beats_replanning_for_the_deterministic_one():
    def simulate_time(seed, method):
        keys = {"clients__count": 8, "clients__jitter": 0.6, "training__rounds": 20, "plan__replan": True}
        run = eafl_des.simulate(load_with("stragglers", seed=seed, plan__method=method, **keys), timeline=False)
        return run.summary["total_time_s"], run.summary["top_ups"]

    results = np.array([[simulate_time(seed, method) for method in ("expected", "exact")] for seed in range(6)])
    assert results[:, 0, 1].sum() > 0
    assert estimate_mean(results[:, 0, 0] - results[:, 1, 0]).high < 0


def test_a_plan_for_another_jitter_loses_its_gap():
    scenario = load_with(SMALL, clients__cpu=CPUS)
    plan = eafl_des.plan(scenario)
    assert eafl_des.simulate(scenario, plan).summary["plan_gap"] == plan.gap
    assert eafl_des.simulate(load_with(scenario, clients__jitter=0.01), plan).summary["plan_method"] == "given"


def test_buffered_rounds_are_refused():
    with pytest.raises(eafl_des.InputError, match=r'rounds.buffer conflicts with plan.method = "expected"'):
        load_with(SMALL, rounds__buffer=2)
