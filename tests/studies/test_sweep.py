import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pytest
lazy from distributed import Client, LocalCluster

import eafl_des
from eafl_des.api.simulation import simulate_draw
from eafl_des.results.statistics import estimate_mean
from eafl_des.scenario.bundle import list_bundled
from eafl_des.studies import evaluation, workers
from eafl_des.studies.study import load_study
from eafl_des.studies.workers import resolve_worker_count
from tests.support import load_with, run_cli

STUDY = """
scenario = "inputs/s.toml"
draws = 100
evaluate = "simulate"
schemes = ["fl", "eafl"]
[grid]
power.budget = ["5 W", "10 W", "20 W"]
"""


def write_study():
    Path("inputs").mkdir()
    Path("inputs/c.csv").write_text("data (Mb)\n100\n700\n300\n")
    Path("inputs/s.toml").write_text('[clients]\nfile = "c.csv"\njitter = 0.1\n[training]\nrounds = 20\n')
    Path("study.toml").write_text(STUDY)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The content of draws.csv with one worker."""
    os.chdir(tmp_path_factory.mktemp("reference"))
    write_study()
    eafl_des.sweep("study.toml", "out", workers=1, plots=False)
    return Path("out/draws.csv").read_bytes()


@contextmanager
def start_process(*arguments, **options):
    process = subprocess.Popen([sys.executable, "-m", *arguments], start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def start_sweep(*options):
    write_study()
    with start_process("eafl_des", "sweep", "study.toml", "--out", "out", "--no-plots", *options) as process:
        while not get_part_mtimes():
            assert process.poll() is None
            time.sleep(0.005)
        yield process


def get_part_mtimes():
    return {path: path.stat().st_mtime_ns for path in Path("out/parts").glob("*") if path.stat().st_size}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_workers(reference):
    write_study()
    eafl_des.sweep("study.toml", "out", workers=2, plots=False)
    assert Path("out/draws.csv").read_bytes() == reference


@pytest.mark.parametrize("interrupt", [False, True], ids=["kill", "ctrl-c"])
def test_the_same_command_resumes(reference, interrupt):
    with start_sweep("--workers", "2") as process:
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT) if interrupt else process.kill()
        assert process.wait(30) == (130 if interrupt else -signal.SIGKILL)
    deadline = time.monotonic() + 60  # a worker that is still starting exits once it has imported the package
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    saved_parts = get_part_mtimes()
    assert not Path("out/draws.csv").exists()
    assert run_cli("sweep", "study.toml", "--out", "out", "--no-plots").exit_code == 0
    assert Path("out/draws.csv").read_bytes() == reference
    assert saved_parts.items() < get_part_mtimes().items()


def test_a_local_worker_is_killed(reference):
    with start_sweep("--workers", "2") as process:
        psutil.Process(process.pid).children()[-1].kill()
        assert process.wait(60) == 0
    assert Path("out/draws.csv").read_bytes() == reference


def test_a_dask_cluster_without_a_shared_disk_that_loses_a_worker(reference, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    address, process_options = (
        f"tcp://127.0.0.1:{port}",
        {"cwd": tmp_path_factory.mktemp("cluster"), "stderr": subprocess.DEVNULL},
    )
    network_options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = ("dask", "worker", address, "--nthreads", "1", "--no-nanny", *network_options)
    with (
        start_process("dask", "scheduler", "--port", str(port), *network_options, **process_options),
        start_process(*worker, **process_options) as first,
        start_process(*worker, **process_options),
    ):
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, 60)
        with start_sweep("--scheduler", address) as process:
            shutil.rmtree("inputs")
            first.kill()
            assert process.wait(100) == 0
        assert Path("out/draws.csv").read_bytes() == reference
        write_study()
        eafl_des.sweep("study.toml", "undisturbed", scheduler=address, plots=False)
    assert Path("undisturbed/draws.csv").read_bytes() == reference


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("study.toml", "20 W", "30 W"), ("inputs/s.toml", "0.1", "0.2"), ("inputs/c.csv", "700", "701")],
)
def test_changed_study_does_not_reuse_checkpoints(file, old, new):
    write_study()
    arguments = ("sweep", "study.toml", "--draws", 2, "--workers", 1, "--no-plots")
    run_cli(*arguments)
    [directory] = Path("runs").iterdir()
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert "another study" in run_cli(*arguments, "--out", directory).stderr
    assert run_cli(*arguments).exit_code == 0
    assert len(list(Path("runs").iterdir())) == 2
    assert run_cli(*arguments, "--out", directory, "--force").exit_code == 0
    assert len({path.read_bytes() for path in Path("runs").glob("*/draws.csv")}) == 1
    assert len(list(directory.glob("parts/*"))) == 6


SMALL_STUDY = {"scenario": "four-clients", "draws": 3, "schemes": ["fl", "eafl"]}


@pytest.mark.parametrize(
    ("error", "expected_status"),
    [(MemoryError(), "completed"), (OSError("stale file handle"), "completed"), (eafl_des.InputError("x"), "failed")],
)
def test_resuming_retries_only_failures_that_the_input_does_not_determine(error, expected_status, monkeypatch):
    def simulate_or_raise(scenario):
        if scenario.settings.scheme == "fl":
            raise error
        return simulate_draw(scenario)

    study = SMALL_STUDY | {"evaluate": "simulate"}
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "simulate_draw", simulate_or_raise)
        assert eafl_des.sweep(study, "out", workers=1, plots=False).summary["failed"].tolist() == [3, 0]
    draws = eafl_des.sweep(study, "out", workers=1, plots=False).draws
    assert draws["status"].tolist() == [expected_status] * 3 + ["completed"] * 3


def test_damaged_checkpoint_is_recomputed():
    expected = eafl_des.sweep(SMALL_STUDY, "out", workers=1, plots=False).draws
    first_path, second_path = Path("out/parts").iterdir()
    pd.read_parquet(first_path).assign(total_time_s=1.0).to_parquet(first_path)
    second_path.write_bytes(second_path.read_bytes()[:100])
    pd.testing.assert_frame_equal(eafl_des.sweep(SMALL_STUDY, "out", workers=1, plots=False).draws, expected)


def test_failed_restart_of_workers_is_retried(monkeypatch):
    """The second pool fails at startup, as it does if it connects to a fork server that is terminating."""
    start_processes, attempts = workers._start_processes, count()

    @contextmanager
    def start_or_raise(*arguments):
        if (attempt := next(attempts)) == 1:
            raise BrokenExecutor
        with start_processes(*arguments) as pool:
            yield pool if attempt else Mock(poll_capacity=Mock(side_effect=BrokenExecutor))

    monkeypatch.setattr(workers, "_start_processes", start_or_raise)
    assert eafl_des.sweep(SMALL_STUDY, workers=2).draws["status"].tolist() == ["completed"] * 6
    assert next(attempts) == 3


def test_script_without_main_guard_gets_an_explanation():
    Path("script.py").write_text(f"import eafl_des\neafl_des.sweep({SMALL_STUDY}, workers=2)")
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert re.search('InputError: .*__name__ == "__main__"', process.stderr.splitlines()[-1])


@pytest.mark.parametrize(("platform", "expected"), [("win32", 61), ("linux", 128)])
def test_worker_count_respects_the_windows_limit(platform, expected, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 128)
    assert resolve_worker_count(None, 1000) == resolve_worker_count(128, 1000) == expected


def test_pickled_study_holds_no_path():
    write_study()
    Path("study.toml").write_text(STUDY + '[set]\nclients.file = "inputs/c.csv"')
    assert b"pathlib" not in pickle.dumps(load_study("study.toml"))


def test_cluster_without_a_usable_worker_raises(caplog):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        with pytest.raises(eafl_des.InputError, match="no worker connected"):
            eafl_des.sweep(SMALL_STUDY, scheduler=address, worker_timeout=0.1)
        assert "No worker is connected" in caplog.text
        worker = ("dask", "worker", address, "--host", "127.0.0.1", "--no-nanny", "--no-dashboard")
        Path("eafl_des").mkdir()
        Path("eafl_des/__init__.py").touch()  # hides the installed package from a worker in this directory
        with (
            start_process(*worker, "--dashboard-address", "127.0.0.1:0"),
            pytest.raises(eafl_des.InputError, match=r"worker .* cannot import eafl_des"),
        ):
            eafl_des.sweep(SMALL_STUDY, scheduler=address)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"server.keep_data": True, "clients.cpu": {"uniform": [1e8, 1e9]}},
        {"clients.uplink": 1e7, "clients.offline_after_round": {"choice": [9, 50]}},
    ],
)
def test_the_batched_formulas_agree_with_the_simulation(keys):
    schemes = ["fl", "eafl", "eafl-taylor", "edge", "coded"]
    study = {
        "scenario": "paper-dynamic",
        "draws": 6,
        "schemes": schemes,
        "evaluate": "both",
        "set": keys | {"clients.count": 9},
    }
    draws = eafl_des.sweep(study, workers=1).draws
    by_formula, simulated = (
        rows.drop(columns="evaluate").reset_index(drop=True) for _, rows in draws.groupby("evaluate")
    )
    pd.testing.assert_frame_equal(by_formula, simulated, rtol=1e-6)
    assert by_formula["total_time_s"].to_numpy() == pytest.approx(simulated["total_time_s"].to_numpy(), rel=2e-9)


def test_draws_are_paired_and_each_can_be_rerun():
    result = eafl_des.sweep(
        {"scenario": "stragglers", "draws": 5, "schemes": ["fl", "eafl"], "grid": {"rounds.quorum": ["", 20]}},
        "out",
        workers=1,
    )
    totals = result.draws.set_index(["rounds.quorum", "scheme", "seed"])["total_time_s"]
    assert (
        totals[20, "eafl", 3]
        == eafl_des.simulate(load_with("stragglers", seed=3, rounds__quorum=20)).summary["total_time_s"]
    )
    row = result.summary.iloc[1]
    differences = totals["none"]["eafl"] - totals["none"]["fl"]
    assert row["difference_s_high"] == pytest.approx(differences.mean() + 2.7764451 * differences.sem())
    assert row["total_time_s_median"] == totals["none"]["eafl"].median()
    assert {"draws.csv", "summary.csv", "mean.png", "median.png"} < set(os.listdir("out"))


def test_stalled_draws_are_counted_and_leave_no_mean():
    overrides = {"clients.count": 2, "clients.offline_after_round": {"choice": [1, "never"]}}
    result = eafl_des.sweep(
        {"scenario": "paper-static", "draws": 40, "evaluate": "formula", "set": overrides}, workers=1
    )
    completed, row = result.draws.query("status == 'completed'"), result.summary.iloc[0]
    assert 0 < row["stalled"] == 40 - len(completed)
    assert np.isnan(row["total_time_s_mean"])
    assert row["total_time_s_median"] == np.median([*completed["total_time_s"], *[np.inf] * row["stalled"]])
    assert f"{len(completed)}/40" in [text.get_text() for text in result.plot().axes[0].texts]


@pytest.mark.parametrize("method", ["formula", "simulate"])
def test_a_failing_draw_is_reported_with_its_seed(method):
    Path("s.toml").write_text(
        f'scenario = "paper-static"\ndraws = 30\nevaluate = "{method}"\n'
        '[set]\nclients.count = 1\nclients.offload = "200 Mb"\n'
    )
    result = run_cli("sweep", "s.toml", "--out", "out", "--workers", 1, "--no-plots")
    failing_seeds = [seed for seed in range(30) if load_with({}, seed=seed, clients__count=1).clients.data[0] < 2e8]
    draws = pd.read_csv("out/draws.csv")
    assert draws.query("status != 'completed'")["seed"].tolist() == failing_seeds
    assert result.exit_code == 1
    assert f"Failed: seed {failing_seeds[0]}" in result.stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scenario": "backhaul", "evaluate": "formula"}, "leave out network"),
        ({"evaluate": "formula", "set": {"plan.replan": True}}, "leave out replan"),
        ({"grid": {"power.budjet": [1]}}, "did you mean 'budget'"),
        ({"grid": {"power.budget": 1}}, "give a list"),
        ({"grid": {"plan.method": ["exact"]}, "schemes": ["eafl-taylor"]}, "so does the grid"),
        ({"schemes": ["fl", "efl"]}, "no scheme"),
        ({"draws": 10**9}, "limit"),
    ],
)
def test_invalid_studies_are_rejected_before_anything_is_written(keys, message):
    with pytest.raises(eafl_des.InputError, match=message):
        eafl_des.sweep({"scenario": "paper-static"} | keys, "out")
    assert not Path("out").exists()


def test_intervals_cover_a_known_mean_95_percent_of_the_time():
    """One client with D uniform on [0, 2] trains 1 s on average."""
    keys = {
        "clients.count": 1,
        "clients.data": {"uniform": [0, 2]},
        "clients.cpu": 500,
        "training.rounds": 1,
        "training.slot": 0,
    }
    study = {"scenario": "paper-static", "schemes": ["fl"], "draws": 20_000, "evaluate": "formula", "set": keys}
    result = eafl_des.sweep(study, workers=1)
    totals = result.draws["total_time_s"].to_numpy()
    _, low, high = np.transpose([estimate_mean(sample) for sample in totals.reshape(2000, 10)])
    assert ((low < 1) & (high > 1)).mean() == pytest.approx(0.95, abs=0.015)
    assert result.summary.loc[0, ["total_time_s_mean", "total_time_s_low", "total_time_s_high"]].tolist() == list(
        estimate_mean(totals)
    )


@pytest.mark.parametrize("name", list_bundled("studies"))
def test_bundled_studies(name):
    """A study that trains gets a target that every scheme reaches within a few rounds."""
    overrides = {"learning.target_accuracy": 0.2} if name == "time-to-accuracy" else {}
    assert (eafl_des.sweep(load_study(name, 1, overrides), workers=1).draws["status"] == "completed").all()


def test_a_scheme_means_the_same_in_a_study_and_a_comparison():
    keys = {"plan.replan": True, "plan.method": "taylor", "radio.bandwidth": "20 kHz"}
    schemes = ["eafl", "eafl-taylor", "eafl-replan"]
    swept = eafl_des.sweep({"scenario": "random-churn", "draws": 1, "schemes": schemes, "set": keys}, workers=1).draws
    compared = eafl_des.compare(eafl_des.load("random-churn", keys), schemes, draws=1).table
    assert swept["total_time_s"].tolist() == compared["total_time_s"].tolist()
    assert swept["total_time_s"].nunique() == 3
    alone = eafl_des.sweep({"scenario": "random-churn", "draws": 1, "schemes": ["eafl"], "set": keys}, workers=1).draws
    assert alone["top_ups"].item() > 0


def test_fixed_key_may_depend_on_a_grid_key():
    tables = {"scenario": "paper-static", "draws": 1, "set": {"departures.after_round": 30}}
    draws = eafl_des.sweep(tables | {"grid": {"departures.share": [0.2]}}, workers=1).draws
    assert draws["total_time_s"].item() == pytest.approx(
        eafl_des.simulate("paper-dynamic").summary["total_time_s"], rel=1e-12
    )


def test_variant_cannot_set_the_seed():
    with pytest.raises(eafl_des.InputError, match="would not be paired"):
        eafl_des.sweep({"scenario": "paper-static", "variants": {"a": {}, "b": {"seed": 100}}})
