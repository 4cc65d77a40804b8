"""Calibrate on profiles of 21 Android phones, and predict the mean round of their real runs under four policies.

The data is from the FedBalancer testbed (Shin et al., MobiSys 2022), and is not part of this repository. DIRECTORY has,
for each batch N of 1 and 2, profiles-N.csv (client, round, train (s), upload (s)) and rounds-N.csv (policy, round,
duration (s), updates):

    uv run python analysis/phones_check.py DIRECTORY

All 21 phones were profiled at once, but a real round has 5, so the profiled transfers are too slow. One factor on them
is therefore fitted, on the wait-for-all run of the other batch. Only the deadline is taken from a batch's own rounds.
The baselines are the mean round of that same run, and the median over the seven other runs.
"""

import argparse
from pathlib import Path

import pandas as pd
from common import print_table
from scipy.optimize import brentq

import eafl_des

SAMPLE, REFERENCE_POLICY = 5, "wait-for-all"


def list_policies(rounds):
    """Return the keys of each policy. T is a setting of the testbed, which most rounds of deadline-1T end at."""
    deadline = rounds.loc[rounds["policy"] == "deadline-1T", "duration (s)"].mode().item()
    return {
        REFERENCE_POLICY: {},
        "quorum-4": {"rounds.quorum": 4},
        "deadline-1T": {"rounds.deadline": deadline},
        "deadline-2T": {"rounds.deadline": 2 * deadline},
    }


def predict_mean_round(scenario, transfer_scale, keys):
    overrides = {"rounds.sample": SAMPLE, "durations.transfer_scale": transfer_scale} | keys
    return eafl_des.predict(eafl_des.load(scenario, overrides)).rounds["expected_s"].iloc[0]


def fit_transfer_scale(scenario, mean_round):
    return brentq(lambda scale: predict_mean_round(scenario, scale, {}) - mean_round, 0.01, 2, xtol=1e-4)


def compare_batches(directory):
    rounds = {batch: pd.read_csv(directory / f"rounds-{batch}.csv") for batch in (1, 2)}
    means = {batch: table.groupby("policy")["duration (s)"].mean() for batch, table in rounds.items()}
    scenarios = {
        batch: eafl_des.calibrate(eafl_des.import_timeline(directory / f"profiles-{batch}.csv")).scenario
        for batch in rounds
    }
    rows = []
    for batch, other in ((1, 2), (2, 1)):
        constant = means[other][REFERENCE_POLICY]
        scale = fit_transfer_scale(scenarios[other], constant)
        print(f"batch {batch}: transfer_scale = {scale:.3f} and a constant of {constant:.1f} s, from batch {other}")
        for policy, keys in list_policies(rounds[batch]).items():
            predictions = {
                "raw profiles": predict_mean_round(scenarios[batch], 1, keys),
                "one fitted factor": predict_mean_round(scenarios[batch], scale, keys),
                "constant from the same run": constant,
                "median of the other runs": pd.concat(means).drop((batch, policy)).median(),
            }
            measured = means[batch][policy]
            errors = {name: value / measured - 1 for name, value in predictions.items()}
            rows.append({"batch": batch, "policy": policy, "measured (s)": f"{measured:.1f}"} | errors)
    table, names = pd.DataFrame(rows), list(errors)
    statistics = table[names].abs().agg(["median", "max"]).map("{:.1%}".format)
    statistics = statistics.assign(policy=["median absolute", "worst absolute"])
    table[names] = table[names].map("{:+.1%}".format)
    print_table(pd.concat([table.astype(str), statistics]).fillna(""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    compare_batches(parser.parse_args().directory)
