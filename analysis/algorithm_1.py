"""The paper's Algorithm 1 as printed, compared with the planner on 200 draws at the paper's settings."""

import numpy as np
import pandas as pd
from common import print_table

import eafl_des

BUDGET, BANDWIDTH, SERVER_CPU, WEIGHT = 10, 2e7, 1e10, 82.04 * 500  # the last is r(ε)·τ·C


def run_algorithm_1(situation, trace=None):
    data, gain, zeta = situation.data, situation.gain, situation.capacitance
    bits, low, high = data / 2, 0, WEIGHT
    for _ in range(1000):
        nats = bits * np.log(2) / BANDWIDTH
        a, b, d = (nats**2 / gain).sum() / 2, (nats / gain).sum(), (zeta * (data - bits) ** 2).sum()
        server_lead = bits.sum() / SERVER_CPU - np.sqrt(d / BUDGET)  # (54)
        if trace is not None:
            trace.append({"step": len(trace), "offloaded (Mb)": bits.sum() / 1e6, "T_s-c (s a cycle)": server_lead})
        rho = WEIGHT if server_lead < 0 else (low + high) / 2
        root = np.sqrt(b * b + 4 * a * BUDGET)
        c1, c2 = 2 * BANDWIDTH**2 * np.sqrt(BUDGET) * root, BANDWIDTH * (b + root) * np.log(2)  # (60)
        indicator = (zeta * data - np.sqrt(BUDGET * d) * (WEIGHT - rho) / (SERVER_CPU * rho)) * gain  # (65)
        optimal_bits = (c1 * rho * indicator - c2 * np.sqrt(d)) / (
            c1 * rho * zeta * gain + 2 * BUDGET * np.sqrt(d) * np.log(2) ** 2
        )
        next_bits = np.maximum(optimal_bits, 0) * (server_lead <= 0)  # (67), and lines 7 and 8
        if server_lead == 0:
            low, high = (rho, high) if next_bits.sum() > bits.sum() else (low, rho)
        if np.array_equal(next_bits, bits):
            break
        bits = next_bits
    return bits


def main():
    steps = []
    eafl_des.plan("paper-static", lambda situation: run_algorithm_1(situation, steps))
    print_table(pd.DataFrame(steps))
    rows = []
    for seed in range(200):
        scenario = eafl_des.load("paper-static", {"seed": seed})
        for name, offloading in (("Algorithm 1 as printed", run_algorithm_1), ("our planner", None)):
            summary = eafl_des.simulate(scenario, offloading=offloading, timeline=False).summary
            rows.append((name, summary["total_time_s"], summary["offloaded_bits"] == 0))
    by_method = pd.DataFrame(rows, columns=["plan", "time", "is_empty"]).groupby("plan")
    print_table(
        by_method.agg(
            **{"mean time (s)": ("time", "mean"), "draws that offload nothing": ("is_empty", "sum")}
        ).reset_index()
    )


if __name__ == "__main__":
    main()
