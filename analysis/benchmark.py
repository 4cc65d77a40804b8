"""Speed and memory, as ratios within one run. Use an idle machine. A part takes up to three minutes."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from benchmarks import planning, release, scaling, simulation, startup, studies, training
from benchmarks.workloads import WORKLOADS
from common import print_table

PARTS = {
    "simulation": simulation.measure_simulation,
    "plans": planning.measure_plans,
    "study": studies.measure_formula_study,
    "study_memory": studies.measure_study_memory,
    "churn_study": studies.measure_churn_study,
    "client_growth": scaling.measure_client_growth,
    "round_growth": scaling.measure_round_growth,
    "trace_growth": scaling.measure_trace_growth,
    "log_growth": scaling.measure_log_growth,
    "sampling": scaling.measure_sampling,
    "backhaul": scaling.measure_backhaul_growth,
    "server_growth": scaling.measure_server_growth,
    "tdma_growth": scaling.measure_tdma_growth,
    "memory": scaling.measure_timeline_memory,
    "summary_memory": scaling.measure_summary_memory,
    "training": training.measure_training,
    "start_up": startup.measure_startup,
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        choices=[*PARTS, "workloads", *WORKLOADS],
        metavar="PART",
        help="%(choices)s. Default: all, the workloads only with --release-python",
    )
    parser.add_argument("--release-python", type=Path, help="an interpreter in which eafl-des 0.1 is installed")
    parser.add_argument("--mahimahi", type=Path, help="an uplink trace for the workloads. Default: a synthetic one")
    arguments = parser.parse_args()
    names = arguments.parts or [*PARTS, *["workloads"] * bool(arguments.release_python)]
    arguments.parts = [part for name in names for part in (WORKLOADS if name == "workloads" else [name])]
    if not arguments.release_python and WORKLOADS.keys() & set(arguments.parts):
        parser.error("the workloads are compared with the release; give --release-python")
    return arguments


def main():
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    arguments = parse_arguments()
    parts = PARTS | {
        name: partial(release.compare_workload, name, arguments.release_python, arguments.mahimahi)
        for name in WORKLOADS
    }
    rows = [row for name in arguments.parts for row in parts[name]()]
    print_table(pd.DataFrame(rows, columns=["Work", "Target", "Measured", "Detail"]))


if __name__ == "__main__":
    main()
