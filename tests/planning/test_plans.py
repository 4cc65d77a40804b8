import warnings

import cvxpy as cp
import numpy as np
import pytest

import eafl_des
from eafl_des.analytic.closed_form import evaluate_closed_form
from eafl_des.model import formulas
from eafl_des.model.errors import SolverError
from eafl_des.planning import interior_point, solver
from eafl_des.planning.plans import compute_planned_bits, optimize_offloading
from eafl_des.scenario.clients import draw_clients
from eafl_des.scenario.cohort import build_cohort
from tests.support import load_with, make_random_settings


def compute_total_time(scenario, bits):
    return float(evaluate_closed_form(scenario.cohort, bits[scenario.cohort.client_indices]).total)


def solve_with_cvxpy(scenario, min_bits=0):
    """Return the optimal bits of the problem in docs/model.md, by a general convex solver."""
    settings, clients, cohort = scenario.settings, scenario.clients, scenario.cohort
    budget, cycles, data = settings.power.budget, settings.training.cycles, clients.data
    time_unit = compute_total_time(scenario, 0 * data)
    share, offload_time = cp.Variable(len(data)), cp.Variable(nonneg=True)
    constraints, cost = [share >= min_bits / data, share <= 1], offload_time
    if settings.radio.is_shared:
        snr = clients.transmit_power * clients.gain
        nats = cp.multiply(data * np.log(2) / settings.radio.bandwidth / time_unit, share)
        if settings.radio.access == "tdma":
            constraints.append(nats @ (1 / np.log1p(snr)) <= offload_time)
        else:
            band_times = cp.Variable(len(data))  # each client's share of the band, times the offload time
            capacities = -cp.rel_entr(band_times, band_times + snr * offload_time)
            constraints += [nats <= capacities, cp.sum(band_times) <= offload_time]
    elif clients.uplink is None:
        power, nats = (
            cp.Variable(len(data)),
            cp.multiply(data * np.log(2) / settings.radio.bandwidth / time_unit, share),
        )
        constraints += [
            cp.ExpCone(nats, offload_time * np.ones(len(data)), power),
            (power - offload_time) @ (1 / clients.gain / budget) <= offload_time,
        ]
    else:
        constraints.append(cp.multiply(data / clients.uplink / time_unit, share) <= offload_time)
    for first, rounds, updates in zip(cohort.segments.first, cohort.segments.rounds, cohort.segments.updates):
        present = cohort.client_indices[first:]
        sampled, kept = (
            updates / len(present),
            cp.multiply(cycles * data[present] * rounds / time_unit, 1 - share[present]),
        )
        if clients.cpu is not None:
            slowest = cp.max(kept / clients.cpu[present])
        elif settings.power.split == "equal":
            slowest = cp.max(kept / np.sqrt(budget / updates / clients.capacitance[present]))
        else:
            slowest = cp.norm(cp.multiply(np.sqrt(sampled * clients.capacitance[present] / budget), kept))
        load = data * cycles * rounds / settings.server.cpu / time_unit
        cost += cp.maximum(
            slowest, load @ share if settings.server.keep_data else sampled * load[present] @ share[present]
        )
    with warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(cost), constraints).solve(solver="CLARABEL")
    return np.clip(share.value * data, min_bits, data)


def test_exact_plans_are_feasible_and_no_worse_than_cvxpy_or_fl():
    agreement_count = 0
    for seed in range(150):
        scenario = load_with(make_random_settings(seed), rounds__sample=2 if seed % 7 == 0 else None)
        plan, data = eafl_des.plan(scenario), scenario.clients.data
        assert ((plan.bits >= 0) & (plan.bits <= data)).all()
        assert plan.gap <= 1e-9
        assert scenario.clients.uplink is not None or plan.power.sum() <= scenario.settings.power.budget * (1 + 1e-12)
        planned_time = compute_total_time(scenario, plan.bits)
        assert planned_time <= compute_total_time(scenario, 0 * data) * (1 + 1e-14)
        try:
            cvxpy_time = compute_total_time(scenario, solve_with_cvxpy(scenario))
        except cp.SolverError:
            continue
        assert planned_time <= cvxpy_time * (1 + 1e-6), seed
        agreement_count += planned_time >= cvxpy_time * (1 - 1e-4)
    assert agreement_count > 130  # CVXPY is less accurate, so the two-sided comparison may fail for a few seeds


@pytest.mark.parametrize("access", ["tdma", "fdma"])
def test_shared_band_plans_are_no_worse_than_cvxpy(access):
    agreement_count = 0
    for seed in range(30):
        sample = 2 if seed % 7 == 0 else None
        settings = make_random_settings(seed, 1)
        overrides = {"clients__uplink": None, "radio__bandwidth": 5e4, "rounds__sample": sample}
        scenario = load_with(settings, radio__access=access, **overrides)
        plan = eafl_des.plan(scenario)
        planned_time, cvxpy_time = (
            compute_total_time(scenario, bits) for bits in (plan.bits, solve_with_cvxpy(scenario))
        )
        assert plan.gap <= 1e-9
        assert planned_time <= cvxpy_time * (1 + 1e-9), seed
        agreement_count += plan.bits.any() and planned_time >= cvxpy_time * (1 - 1e-5)
    assert agreement_count >= 20


@pytest.mark.parametrize("seed", range(25))
def test_plan_respects_bits_that_have_arrived(seed):
    """With a negligible offload time, arrived bits are equivalent to lower bounds on the plan."""
    scenario = load_with(make_random_settings(seed, 1), clients__uplink=1e15)
    cohort, min_bits = (
        scenario.cohort,
        scenario.clients.data * np.random.default_rng(seed).uniform(0, 0.6, len(scenario.ids)),
    )
    bits = min_bits + cohort.scatter_values(
        optimize_offloading(cohort, min_bits[cohort.client_indices]).bits[0], len(min_bits)
    )
    assert ((bits >= min_bits) & (bits <= scenario.clients.data * (1 + 1e-12))).all()
    assert compute_total_time(scenario, bits) <= compute_total_time(scenario, solve_with_cvxpy(scenario, min_bits)) * (
        1 + 1e-6
    )


@pytest.mark.parametrize("method", ["exact", "taylor"])
@pytest.mark.parametrize(
    "overrides", [{}, {"radio__bandwidth": "20 kHz"}, {"server__keep_data": True}, {"rounds__sample": 9}]
)
def test_clients_send_only_above_the_threshold(method, overrides):
    plan = eafl_des.plan(load_with("paper-dynamic", plan__method=method, **overrides))
    assert 0 < np.count_nonzero(plan.bits) < 50
    assert ((plan.bits > 0) == (plan.indicator > plan.threshold)).all()


def test_the_taylor_plan_is_the_papers_closed_form_67():
    """With a server that never binds, ρ is N·τ·C, and (59) gives each L_k from the plan's own a, b and d."""
    scenario = load_with("paper-static", plan__method="taylor", server__cpu=1e15, radio__bandwidth="500 Hz")
    plan, clients = eafl_des.plan(scenario), scenario.clients
    bandwidth, budget, rho, zeta, gain = 500, 10, 83 * 500, 1e-18, clients.gain
    nats = plan.bits * np.log(2) / bandwidth
    a, b, d = (nats**2 / gain).sum() / 2, (nats / gain).sum(), zeta * ((clients.data - plan.bits) ** 2).sum()
    root = np.sqrt(b * b + 4 * a * budget)
    c1, c2 = 2 * bandwidth**2 * np.sqrt(budget) * root, bandwidth * (b + root) * np.log(2)
    expected_bits = (c1 * rho * zeta * gain * clients.data - c2 * np.sqrt(d)) / (
        c1 * rho * zeta * gain + 2 * budget * np.sqrt(d) * np.log(2) ** 2
    )
    assert plan.cases == (2,)
    assert plan.bits == pytest.approx(np.maximum(expected_bits, 0), abs=1e-5 * clients.data.mean())
    assert plan.threshold == pytest.approx(c2 * np.sqrt(d) / (c1 * rho), rel=1e-6)


def test_at_the_papers_settings_server_and_clients_end_together():
    assert eafl_des.plan("paper-static").cases == (3,)


def test_plan_is_exactly_zero_on_a_slow_link():
    plan = eafl_des.plan(load_with("paper-static", radio__bandwidth="10 Hz"))
    assert not plan.bits.any()
    assert plan.threshold is None


def test_clients_send_no_more_than_the_rounds_need():
    """The slow client's 40 s and the server meet at 20 s; the other, at 10 s, has no reason to send."""
    clients = {"data": 40, "cpu": [1, 4], "uplink": 100}
    plan = eafl_des.plan({"clients": clients, "server": {"cpu": 1}, "training": {"cycles_per_bit": 1}})
    assert plan.bits.tolist() == [pytest.approx(20), 0]


@pytest.mark.parametrize(
    ("clients", "expected_bits"),
    [
        ({"data": [400], "cpu": 2, "uplink": 1}, [0]),
        ({"data": [400] * 9, "cpu": 2, "uplink": 1}, [0] * 9),
        ({"data": [400], "capacitance": 2.5, "uplink": 1}, [0]),
        # Down to 200 s a round, offloading is nearly free. Below that, the second client's uplink cancels the gain.
        ({"data": [800, 400], "cpu": 2, "uplink": [1000, 1]}, [400 / 0.999, 0.4 / 0.999]),
    ],
)
@pytest.mark.parametrize("min_scalar_search_clients", [1, np.inf])
def test_tied_optima_give_the_plan_with_the_fewest_bits(clients, expected_bits, min_scalar_search_clients, monkeypatch):
    """Sending a bit takes 1 s and saves 0.5 s in each of two rounds."""
    monkeypatch.setattr(solver, "MIN_SCALAR_SEARCH_CLIENTS", min_scalar_search_clients)
    plan = eafl_des.plan({"clients": clients, "training": {"cycles_per_bit": 1, "rounds": 2}})
    assert plan.bits == pytest.approx(expected_bits, rel=1e-5, abs=0)
    assert plan.gap <= 1e-9


@pytest.mark.parametrize("excess", [sign * 10.0**-exponent for exponent in range(5, 11) for sign in (1, -1)])
def test_the_gap_of_a_nearly_tied_optimum_is_a_true_bound(excess):
    """The time is linear in the bits sent, so the optimum sends nothing or balances the client and the server."""
    clients = {"data": [400], "cpu": 2, "uplink": 1 + excess}
    training = {"cycles_per_bit": 1, "rounds": 2, "slot": 0}
    scenario = eafl_des.load({"clients": clients, "server": {"cpu": 2}, "training": training})
    plan, optimal_time = eafl_des.plan(scenario), min(400, 200 / (1 + excess) + 200)
    assert 1 - optimal_time / compute_total_time(scenario, plan.bits) <= plan.gap + 1e-15
    assert plan.gap <= 1e-6


def test_a_batch_gives_each_draw_its_own_plan():
    scenario, seeds = eafl_des.load("paper-dynamic"), np.arange(12)
    clients = draw_clients(scenario.settings, scenario.inputs, scenario.population, seeds[:, None])
    cohort = build_cohort(scenario.settings, clients, np.ones(50, bool))
    expected_times = [
        eafl_des.simulate(load_with(scenario, seed=seed)).summary["total_time_s"] for seed in seeds.tolist()
    ]
    assert evaluate_closed_form(cohort, compute_planned_bits(cohort)).total == pytest.approx(expected_times, rel=1e-9)


def test_plan_converges_with_many_departure_groups():
    plan = eafl_des.plan(
        load_with("paper-static", clients__count=400, clients__offline_after_round={"uniform": [1, 120]})
    )
    assert len(plan.cases) > 70
    assert plan.gap <= 1e-9


@pytest.mark.parametrize("overrides", [{}, {"clients__uplink": {"lognormal": [5e6, 1]}}])
def test_step_count_is_bounded_with_thousands_of_own_cpus(overrides, monkeypatch):
    monkeypatch.setattr(interior_point, "MAX_STEPS", 50)
    monkeypatch.setattr(solver, "MIN_SCALAR_SEARCH_CLIENTS", np.inf)
    assert eafl_des.plan(load_with("stragglers", clients__count=10_000, **overrides)).gap <= 1e-9


def test_plan_accounts_for_sampling():
    """Planned for 5,000 at once, the server would seem a hundred times as busy as in a round of 50."""
    sampled = load_with("paper-static", clients__count=5000, rounds__sample=50)
    unsampled_plan = eafl_des.plan(load_with(sampled, rounds__sample=None))
    assert (
        eafl_des.simulate(sampled).summary["total_time_s"]
        < 0.8 * eafl_des.simulate(sampled, unsampled_plan).summary["total_time_s"]
    )


def test_an_unconverged_plan_is_never_returned(monkeypatch):
    monkeypatch.setattr(interior_point, "MAX_STEPS", 3)
    with pytest.raises(SolverError, match="did not converge"):
        eafl_des.plan("paper-dynamic")


def test_transmit_powers_come_from_33_also_for_a_taylor_plan():
    scenario = load_with("paper-static", plan__method="taylor")
    plan = eafl_des.plan(scenario)
    rates = formulas.compute_uplink_rate(2e7, plan.power, scenario.clients.gain)[plan.bits > 0]
    assert plan.power.sum() == pytest.approx(10)
    assert np.ptp(plan.bits[plan.bits > 0] / rates) < 1e-12
