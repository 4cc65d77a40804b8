"""The bundled study `time-to-accuracy` on the synthetic task and on MNIST shards, and its ranking by (20).

uv run --extra learn --with mlxtend analysis/time_to_accuracy.py
"""

import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from common import FIGURES, print_table, save_figure
from digits import load_digits

import eafl_des
from eafl_des.scenario.bundle import find_file

BUFFERED_ROUND_COUNT = 83  # (20) for 10 updates in a round; a buffered run needs it as training.rounds


def read_study():
    return tomllib.loads(find_file("time-to-accuracy", "study", "studies").read_text("utf-8"))


def sweep_by_bound():
    study = read_study() | {"set": {"training.rounds": ""}}
    study["variants"]["buffered"] |= {
        "learning": {"staleness_exponent": ""},
        "training": {"rounds": BUFFERED_ROUND_COUNT},
    }
    return eafl_des.sweep(study)


def sweep_digits():
    study = read_study()
    with tempfile.TemporaryDirectory() as directory:
        np.savez(path := Path(directory, "digits.npz"), **load_digits())
        study["set"]["learning"] = {"data": path, "model": "logistic", "split": "shards", "target_accuracy": 0.85}
        return eafl_des.sweep(study)


def main():
    results = {"(20)": sweep_by_bound(), "synthetic": eafl_des.sweep("time-to-accuracy"), "mnist": sweep_digits()}
    medians = {}
    for name, result in results.items():
        print(result.summary_table.to_markdown())
        medians[name] = result.summary.set_index("scheme")[f"{result.metric.column}_median"]
        if name != "(20)":
            save_figure(result.plot("accuracy"), FIGURES / f"time-to-accuracy-{name}.png")
    print_table(pd.DataFrame(medians).reset_index())


if __name__ == "__main__":
    main()
