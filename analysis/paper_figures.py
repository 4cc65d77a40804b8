"""The paper's Figures 8 to 12 from the bundled studies, and a verdict on each claim of its section V-B.

The same command resumes an interrupted run: uv run analysis/paper_figures.py
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from common import FIGURES, print_table, save_figure

import eafl_des
from eafl_des.results.statistics import estimate_mean

PAPER_NAMES = {"fl": "FL", "coded": "CFL", "eafl-taylor": "EAFL", "eafl": "OPA"}


def iter_relative_changes(draws, key, order=None):
    """Yield the paired change in time between successive values of `key`, for each combination of the other keys."""
    other_keys = [name for name in draws.columns[: draws.columns.get_loc("evaluate")] if name != key]
    for _, rows in draws.query("evaluate == 'simulate'").groupby(other_keys):
        times = rows.pivot(index="seed", columns=key, values="total_time_s")
        for previous, current in pairwise(order or rows[key].unique()):
            yield estimate_mean(times[current] / times[previous] - 1)


def evaluate_claim(figure, statement, draws, key, direction, order=None):
    """Return a table row. A claim holds if every 95% interval has the sign `direction`, or for 0 lies within 1%."""
    mean, low, high = np.transpose(list(iter_relative_changes(draws, key, order)))
    holds = {1: low > 0, -1: high < 0, 0: (low > -0.01) & (high < 0.01)}[direction]
    verdict = (
        "holds"
        if holds.all()
        else "**does not hold**"
        if not holds.any()
        else f"**holds in {holds.sum()} of {len(holds)}**"
    )
    number_format = "+.1%" if direction else "+.0e"
    return figure, statement, verdict, f"{mean.min():{number_format}} to {mean.max():{number_format}}"


def iter_claims(draws):
    yield evaluate_claim(8, "More power, less delay", draws[8], "power.budget", -1)
    yield evaluate_claim(8, "More clients, more delay", draws[8], "clients.count", 1)
    yield evaluate_claim(8, "EAFL is faster than FL", draws[8], "scheme", -1, ["FL", "EAFL"])
    yield evaluate_claim(8, "EAFL is close to OPA", draws[8], "scheme", 0, ["OPA", "EAFL"])
    yield evaluate_claim(9, "A higher target loss, less delay", draws[9], "training.target_loss", -1)
    yield evaluate_claim(9, "τ = 5 is faster than τ = 1", draws[9], "training.epochs", -1)
    yield evaluate_claim(9, "EAFL is faster than CFL", draws[9], "scheme", -1, ["CFL", "EAFL"])
    yield evaluate_claim(10, "More data, more delay", draws[10], "clients.data", 1)
    yield evaluate_claim(10, "A larger β, more delay", draws[10], "training.beta", 1)
    yield evaluate_claim(10, "EAFL is always faster than FL", draws[10], "scheme", -1, ["FL", "EAFL"])
    yield evaluate_claim(10, "EAFL is always faster than CFL", draws[10], "scheme", -1, ["CFL", "EAFL"])
    yield evaluate_claim(11, "More dynamic clients, less delay", draws[11], "departures.share", -1)
    yield evaluate_claim(11, "EAFL is faster than FL", draws[11], "scheme", -1, ["FL", "EAFL"])
    yield evaluate_claim(12, "A later offline round, more delay", draws[12], "departures.after_round", 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=FIGURES)
    parser.add_argument("--scheduler", help="the address of a Dask cluster")
    arguments, draws = parser.parse_args(), {}
    for number in range(8, 13):
        name = f"figure-{number}"
        result = eafl_des.sweep(
            name, f"runs/{name}-{arguments.draws}", draws=arguments.draws, scheduler=arguments.scheduler
        )
        for table in (result.draws, result.summary):
            table["scheme"] = table["scheme"].map(PAPER_NAMES)
        save_figure(result.plot(), arguments.out / f"{name}.png")
        draws[number] = result.draws
    print_table(
        pd.DataFrame(iter_claims(draws), columns=["Figure", "Claim", "Verdict", "Change in time, over all steps"])
    )

    rows = pd.concat(draws.values())
    by_formula, simulated = (
        rows.query("evaluate == @method")["total_time_s"].to_numpy() for method in ("formula", "simulate")
    )
    print(f"{len(simulated):,} simulations, {(rows['status'] != 'completed').sum()} of them not completed")
    print(f"They differ from the formula by at most {np.abs(simulated / by_formula - 1).max():.0e}\n")
    default = draws[8].query("evaluate == 'simulate' and `power.budget` == '10 W' and `clients.count` == 50")
    figures = [
        (name, *estimate_mean(times), times.median())
        for name, times in default.groupby("scheme", sort=False)["total_time_s"]
    ]
    print_table(pd.DataFrame(figures, columns=["Scheme", "Mean (s)", "Low", "High", "Median (s)"]))


if __name__ == "__main__":
    main()
