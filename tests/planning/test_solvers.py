"""The solvers for one segment, against the interior-point method."""

import numpy as np
import pytest

import eafl_des
from eafl_des.planning import scalar_search, solver, water_filling
from eafl_des.planning.interior_point import run_interior_point
from eafl_des.planning.problem import OffloadProblem
from eafl_des.scenario.clients import draw_clients
from eafl_des.scenario.cohort import build_cohort
from tests.support import load_with, make_random_settings


def assert_solvers_agree(problem, run_solver=scalar_search.run_scalar_search):
    """Each method's lower bound must lie below the cost of the other's plan."""
    with np.errstate(all="ignore"):
        solutions = run_solver(problem, 1e-9), run_interior_point(problem, 1e-9)
    for solution, other in (solutions, solutions[::-1]):
        assert (solution.gap <= 1e-9).all()
        assert ((solution.shares >= 0) & (solution.shares <= 1 + 1e-12)).all()
        assert (solution.lower_bound <= problem.compute_cost(other.shares) * (1 + 1e-13)).all()


@pytest.mark.parametrize("seed", range(60))
def test_scalar_search_agrees_with_the_interior_point_method(seed):
    sample = 1 if seed % 5 == 0 else None
    settings = make_random_settings(seed)
    cohort = load_with(settings, power__split="equal", clients__offline_after_round=None, rounds__sample=sample).cohort
    data, rng = cohort.clients.data, np.random.default_rng(seed)
    arrived_bits = data * rng.choice([0, 0.3, 1], len(data)) * (np.arange(len(data)) > 0) * (seed % 2)
    assert_solvers_agree(OffloadProblem.from_cohort(cohort, arrived_bits, data[0] * (seed % 3)))


@pytest.mark.parametrize("link", [{"radio__bandwidth": 300}, {"clients__uplink": {"choice": [10, 1e3, 1e5]}}])
def test_scalar_search_solves_a_batch(link):
    scenario = load_with({}, clients__count=3, clients__cpu={"lognormal": [1e9, 0.5]}, radio__noise=1e-3, **link)
    clients = draw_clients(scenario.settings, scenario.inputs, scenario.population, np.arange(30)[:, None])
    cohort = build_cohort(scenario.settings, clients, np.ones(3, bool))
    assert_solvers_agree(OffloadProblem.from_cohort(cohort, np.zeros_like(clients.data), 0))


def test_large_problems_need_few_cost_evaluations(monkeypatch):
    monkeypatch.setattr(scalar_search, "MAX_ITERATIONS", 25)
    assert eafl_des.plan(load_with("stragglers", clients__count=10_000, radio__bandwidth="1 kHz")).gap <= 1e-9


@pytest.mark.parametrize("seed", range(60))
def test_water_filling_bounds_the_optimum_whether_or_not_it_converges(seed):
    overrides = {"clients__cpu": None, "clients__uplink": None, "clients__offline_after_round": None}
    sample = 1 if seed % 5 == 0 else None
    cohort = load_with(make_random_settings(seed), power__split="balanced", rounds__sample=sample, **overrides).cohort
    data, rng = cohort.clients.data, np.random.default_rng(seed)
    arrived_bits = data * rng.choice([0, 0.3, 1], len(data)) * (np.arange(len(data)) > 0) * (seed % 2)
    problem = OffloadProblem.from_cohort(cohort, arrived_bits, data[0] * (seed % 3) / 10)
    with np.errstate(all="ignore"):
        solution, reference = (
            water_filling.run_water_filling(problem, problem.radio_link, 1e-9),
            run_interior_point(problem, 1e-9),
        )
        assert not solution.lower_bound > problem.compute_cost(reference.shares) * (1 + 1e-13)
    assert_solvers_agree(problem, lambda problem, _: solver.solve_problem(problem))


@pytest.mark.parametrize("overrides", [{}, {"plan__method": "taylor"}, {"rounds__sample": 5}, {"clients__count": 1000}])
def test_the_paper_settings_need_no_interior_point_step(overrides, monkeypatch):
    monkeypatch.setattr(water_filling, "MAX_GRADIENT_UPDATES", 6)
    monkeypatch.setattr(solver, "run_interior_point", None)
    plan = eafl_des.plan(load_with("paper-static", **overrides))
    assert plan.cases == (3,)
    assert ((plan.bits > 0) == (plan.indicator > plan.threshold)).all()


def test_a_batch_falls_back_to_the_interior_point_method_by_draw():
    scenario = load_with({}, radio__bandwidth="200 kHz")
    clients = draw_clients(scenario.settings, scenario.inputs, scenario.population, np.arange(20)[:, None])
    cohort = build_cohort(scenario.settings, clients, np.ones(50, bool))
    problem = OffloadProblem.from_cohort(cohort, np.zeros_like(clients.data), 0)
    assert 0 < np.count_nonzero(water_filling.run_water_filling(problem, problem.radio_link, 1e-9).gap <= 1e-9) < 20
    assert_solvers_agree(problem, lambda problem, _: solver.solve_problem(problem))
