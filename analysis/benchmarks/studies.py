"""Studies by formula: speed against CVXPY and SimPy, and memory."""

import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cvxpy
import numpy as np

import eafl_des
from benchmarks.baselines import run_usual_simpy, solve_cvxpy_plan
from benchmarks.measurement import Row, measure_best_times, measure_command
from benchmarks.simulation import CLIENT_ROUND_COUNT

DRAW_COUNT = 1000


def _prepare_sweep(scenario_name):
    return partial(eafl_des.sweep, {"scenario": scenario_name, "draws": DRAW_COUNT, "evaluate": "formula"}, workers=1)


def measure_formula_study():
    [seconds] = measure_best_times(sweep := _prepare_sweep("paper-static"))
    cvxpy_times, excesses = [], []
    for seed, total_time in enumerate(sweep().draws["total_time_s"]):
        scenario = eafl_des.load({"seed": seed})
        with suppress(cvxpy.SolverError):
            start_time = time.perf_counter()
            bits = solve_cvxpy_plan(scenario.clients.data, scenario.clients.gain)
            cvxpy_times.append(time.perf_counter() - start_time)
            run = eafl_des.simulate(scenario, replace(eafl_des.plan(scenario), bits=bits), timeline=False)
            excesses.append(total_time / run.summary["total_time_s"] - 1)
    yield Row(
        f"{DRAW_COUNT:,} draws by formula, one core",
        "≥ 30 × CVXPY",
        np.mean(cvxpy_times) * DRAW_COUNT / seconds,
        f"{seconds * 1e3:.0f} ms; at most {max(excesses):.0e} above its {len(excesses):,} plans",
    )


def measure_study_memory():
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "study.toml")).write_text('scenario = "paper-static"\nevaluate = "formula"\n')
        small, large = (
            measure_command("sweep", path, "--draws", draw_count, "--workers", 1, "--no-plots").peak_megabytes
            for draw_count in (10_000, 100_000)
        )
    detail = f"{(large - small) / 90:.2f} kB a draw"
    yield Row("memory for 100,000 draws against 10,000", "the table alone", large / small, detail)


def measure_churn_study():
    sweep = _prepare_sweep("random-churn")
    seconds, simpy_seconds = measure_best_times(sweep, partial(run_usual_simpy, 50, CLIENT_ROUND_COUNT // 50))
    client_round_count = 50 * int(sweep().draws["rounds"].sum())
    yield Row(
        f"{DRAW_COUNT:,} draws of `random-churn` by formula, one core, in client-rounds a second",
        "≥ 30 × usual SimPy",
        client_round_count / seconds / (CLIENT_ROUND_COUNT / simpy_seconds),
        f"{seconds * 1e3:.0f} ms for {client_round_count:,} client-rounds, with plans and the cross-check",
    )
