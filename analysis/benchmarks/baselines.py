"""Hand-written SimPy and CVXPY programs that do the same work as eafl_des: the references for speed."""

import cvxpy as cp
import numpy as np
import pandas as pd
import simpy


def run_usual_simpy(client_count, round_count):
    """Follow SimPy's tutorials: a new process for every task, a barrier in each round, and a list of rows."""
    durations, env, rows = np.random.default_rng(0).uniform(1, 2, (round_count, client_count)), simpy.Environment(), []

    def run_task(client, round_index, seconds):
        start_time = env.now
        yield env.timeout(seconds)
        rows.append((client, round_index, "train", start_time, env.now))

    def run_rounds():
        for round_index, row in enumerate(durations):
            yield env.all_of(
                [env.process(run_task(client, round_index, seconds)) for client, seconds in enumerate(row.tolist())]
            )
            yield env.timeout(0.2)

    env.run(env.process(run_rounds()))
    return pd.DataFrame(rows)


def run_bare_simpy(client_count, round_count):
    """Wait for one timeout per task, with no barrier and no record: a lower bound on SimPy's cost."""
    env = simpy.Environment()

    def wait_for_timeouts(row):
        for seconds in row:
            yield env.timeout(seconds)

    for row in np.random.default_rng(0).uniform(1, 2, (client_count, round_count)).tolist():
        env.process(wait_for_timeouts(row))
    env.run()


def solve_cvxpy_plan(data, gain, round_count=83):
    """Return the optimal bits without departures, at the paper's other settings, by an exponential-cone program."""
    budget, bandwidth, cycles, server_cpu, capacitance = 10.0, 2e7, 500.0, 1e10, 1e-18
    scale = data.mean()
    offloaded, energy = cp.Variable(len(data)), cp.Variable(len(data))
    offload_time, round_time = cp.Variable(), cp.Variable()
    exponent = offloaded * (scale * np.log(2) / bandwidth) - np.log(gain) * offload_time
    constraints = [
        offloaded >= 0,
        offloaded <= data / scale,
        cp.norm(np.sqrt(capacitance / budget) * scale * (data / scale - offloaded)) <= round_time,
        cp.sum(offloaded) * (scale / server_cpu) <= round_time,
        cp.ExpCone(exponent, offload_time * np.ones(len(data)), energy),
        cp.sum(energy) <= (budget + (1 / gain).sum()) * offload_time,
    ]
    cp.Problem(cp.Minimize(round_time + offload_time / (round_count * cycles)), constraints).solve(solver="CLARABEL")
    return np.clip(scale * offloaded.value, 0, data)
