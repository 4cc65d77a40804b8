"""Calibrate on one run of a real Flower federation, and predict the mean round of a run with a larger sample.

Flower pins older versions of typer and rich than this package needs, so it gets its own environment:

    uv venv --no-project ~/flower-env && uv pip install --compile-bytecode --python ~/flower-env flwr
    uv run python analysis/flower_check.py ~/flower-env

It takes about ten minutes. All processes listen on 127.0.0.1, with Flower's telemetry and update check off.
"""

import argparse
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

import eafl_des

CLIENT_COUNT, HOST = 5, "127.0.0.1"
RUNS = {"calibration": {"sample": 2, "rounds": 16}, "test": {"sample": 4, "rounds": 10}}


def find_free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_until_listening(port, process):
    while process.poll() is None:
        with socket.socket() as client:
            if not client.connect_ex((HOST, port)):
                return
        time.sleep(0.5)
    raise SystemExit("flower-superlink has exited; see flower.log")


@contextmanager
def start_federation(bin_directory, directory):
    """Start a SuperLink and the SuperNodes, and yield a function that starts a Flower command."""
    environment = os.environ | {
        "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(directory),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "OMP_NUM_THREADS": "1",
    }
    with ExitStack() as stack:
        log_file = stack.enter_context((directory / "flower.log").open("w"))

        def start_process(*command):
            process = subprocess.Popen(command, env=environment, stdout=log_file, stderr=subprocess.STDOUT)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        port, options = find_free_port(), ("--insecure", f"--host={HOST}")
        (directory / "config.toml").write_text(
            f'[superlink]\ndefault = "loopback"\n[superlink.loopback]\naddress = "{HOST}:{port}"\ninsecure = true\n'
        )
        superlink = start_process(
            "flower-superlink", *options, f"--port={port}", "--disable-runtime-dependency-installation"
        )
        wait_until_listening(port, superlink)
        for index in range(CLIENT_COUNT):
            node_options = f"--superlink={HOST}:{port}", f"--node-config=partition-id={index}"
            start_process("flower-supernode", *options, f"--port={find_free_port()}", *node_options)
        yield start_process


def measure_runs(bin_directory, directory):
    """Write NAME.csv for each of `RUNS`."""
    app = shutil.copytree(Path(__file__).parent / "flower_app", directory / "app")
    shutil.copy(resources.files("eafl_des.bundled") / "timeline_mod.py", app)
    with start_federation(bin_directory, directory) as start_process:
        for name, config in RUNS.items():
            logs = directory / name
            values = " ".join(f"{key}={value}" for key, value in config.items()) + f" log-directory='{logs}'"
            if start_process("flwr", "run", app, "loopback", "--stream", "--run-config", values).wait(900):
                raise SystemExit(f"flwr run failed; see {directory / 'flower.log'}")
            rows = pd.concat(pd.read_csv(path, dtype=str) for path in logs.glob("*.csv"))
            # Round 1 includes the start of the nodes and the installation of the app.
            rows[rows["round"] != "1"].to_csv(directory / f"{name}.csv", index=False)
            accuracy, load = (logs / "accuracy.txt").read_text(), os.getloadavg()[1]
            print(f"{name}: accuracy {accuracy}, five-minute load average {load:.1f} on {os.cpu_count()} cores")


def compare_runs(directory):
    runs = {name: eafl_des.import_timeline(directory / f"{name}.csv") for name in RUNS}
    # The log does not show the slot of the last round.
    durations = {name: run.rounds["duration_s"].to_numpy()[:-1] for name, run in runs.items()}
    calibration = eafl_des.calibrate(runs["calibration"])
    scenario = eafl_des.load(calibration.scenario, {"rounds.sample": RUNS["test"]["sample"]})
    predicted, measured = eafl_des.predict(scenario).rounds["expected_s"].mean(), durations["test"].mean()
    standard_error = durations["test"].std(ddof=1) / np.sqrt(len(durations["test"]))
    print(f"measured mean round: {measured:.2f} s, with a standard error of {standard_error:.2f} s\n")
    predictions = {"calibrated scenario": predicted, "mean of the calibration run": durations["calibration"].mean()}
    rows = [(name, f"{value:.2f}", f"{value / measured - 1:+.1%}") for name, value in predictions.items()]
    print_table(pd.DataFrame(rows, columns=["prediction", "mean round (s)", "error"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("environment", type=Path, help="a virtual environment with Flower")
    environment_path = parser.parse_args().environment.absolute()
    output_directory = Path(tempfile.mkdtemp(prefix="flower-check-"))
    print(f"logs: {output_directory}", flush=True)
    measure_runs(environment_path / "bin", output_directory)
    compare_runs(output_directory)
