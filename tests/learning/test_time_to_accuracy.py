"""Comparisons and studies that rank schemes by real training."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from scipy import stats

import eafl_des
from eafl_des.results.learning import estimate_accuracy_curve
from eafl_des.studies.study import load_study
from tests.learning.support import torch  # noqa: F401
from tests.support import run_cli

KEYS = {"clients.count": 6, "training.rounds": 25, "learning.data": "synthetic", "learning.target_accuracy": 0.65}
VARIANTS = {"fl": {"scheme": "fl"}, "eafl": {}, "frozen": {"scheme": "fl", "learning.learning_rate": 1e-9}}
STUDY = {"scenario": "stragglers", "draws": 3, "set": KEYS, "variants": VARIANTS}


@pytest.fixture(scope="module")
def study_result():
    return eafl_des.sweep(STUDY, workers=1)


def test_study_ranks_by_paired_time_to_target(study_result):
    def compute_time(scheme, seed):
        scenario = eafl_des.load("stragglers", KEYS | {"scheme": scheme, "seed": seed})
        return eafl_des.simulate(scenario).history.query("accuracy >= 0.65")["time_s"].item()

    differences = [compute_time("eafl", seed) - compute_time("fl", seed) for seed in range(3)]
    summary = study_result.summary.set_index("scheme")
    interval = summary.loc["eafl", ["difference_s_low", "difference_s_high"]].tolist()
    assert interval == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval())
    assert "time to 65% accuracy" in study_result.summary_table.caption


def test_draws_that_miss_the_target_are_counted_and_have_no_mean(study_result):
    row = study_result.summary.set_index("scheme").loc["frozen"]
    assert (row["stopped"], row["finished_share"], np.isnan(row["time_to_target_s_mean"])) == (3, 0, True)


def test_compare_dask_and_checkpoints_agree_with_a_local_study(study_result):
    comparison = eafl_des.compare(eafl_des.load("stragglers", KEYS), VARIANTS, draws=3)
    pd.testing.assert_frame_equal(comparison.histories, study_result.histories)
    assert comparison.summary["verdict"].tolist() == study_result.summary["verdict"].tolist()
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        eafl_des.sweep(STUDY, "out", scheduler=cluster.scheduler_address, plots=False)
    progress = []
    resumed = eafl_des.sweep(STUDY, "out", workers=1, plots=False, on_progress=progress.append)
    assert progress == [9]
    pd.testing.assert_frame_equal(resumed.histories, study_result.histories, check_like=True)
    pd.testing.assert_frame_equal(resumed.draws, study_result.draws)


def test_unavailable_device_is_not_saved_as_a_failed_draw():
    with pytest.raises(eafl_des.InputError, match="device"):
        eafl_des.sweep(STUDY | {"set": KEYS | {"learning.device": "tpu9"}}, "out", workers=1)
    assert not Path("out/parts").exists()


def test_accuracy_curve_holds_reached_runs_and_ends_with_a_missed_one():
    rows = [(0, 0, 0.1), (0, 1, 0.9), (1, 0, 0.1), (1, 10, 0.3), (1, 100, 0.5), (2, 0, 0.1), (2, 1000, 0.8)]
    curve = estimate_accuracy_curve(pd.DataFrame(rows, columns=["seed", "time_s", "accuracy"]), 0.8)
    assert curve["time_s"].iloc[[0, -1]].tolist() == [1, 100]
    assert curve["mean"].unique() == pytest.approx([1.1 / 3, 1.3 / 3, 1.5 / 3])


def test_accuracy_plot_has_a_curve_and_a_band_for_each_scheme(study_result):
    [axes] = study_result.plot("accuracy").axes
    expected = estimate_accuracy_curve(study_result.histories.query("scheme == 'eafl'"), 0.65)
    assert np.array_equal(axes.lines[1].get_ydata(), expected["mean"])
    assert (len(axes.lines), len(axes.collections)) == (4, 3)


def test_each_panel_of_a_grid_of_targets_has_its_own_target():
    rows = [(target, seed, time, target * (time > 0)) for target in (0.5, 0.7) for seed in (1, 2) for time in (0, seed)]
    histories = pd.DataFrame(rows, columns=["learning.target_accuracy", "seed", "time_s", "accuracy"])
    figure = eafl_des.plot_accuracy(histories.assign(scheme="fl"), None, ["learning.target_accuracy"])
    assert [[line.get_ydata()[-1] for line in axes.lines] for axes in figure.axes] == [[0.5, 0.5], [0.7, 0.7]]


@pytest.mark.parametrize("command", ["compare", "sweep"])
def test_unequal_coverage_gives_a_command_that_decides(command):
    clients = "[clients]\ncount = 4\ndata = 1e8\ncpu = [1e9, 1e9, 1e9, 1e8]\n"
    Path("scenario.toml").write_text(f"rounds.deadline = 300\ntraining.rounds = 3\n{clients}")
    Path("study.toml").write_text('scenario = "scenario.toml"\ndraws = 2\nschemes = ["fl", "edge", "coded"]\n')
    output = run_cli(
        command, f"{'scenario' if command == 'compare' else 'study'}.toml", "--draws=2", "--no-plots"
    ).stdout
    [line] = [line for line in output.splitlines() if line.startswith("  eafl-des ")]
    options = [
        "--draws=2",
        "--set=training.rounds=10",
        "--out=out",
        "--workers=1" if command == "sweep" else "--no-plots",
    ]
    result = run_cli(*shlex.split(line)[1:], *options)
    assert (result.exit_code, "time to 70% accuracy" in result.stdout, "  eafl-des " in result.stdout) == (
        0,
        True,
        False,
    )
    assert Path("out/accuracy.png" if command == "sweep" else "out/compare-histories.csv").exists()


def test_bundled_study_has_six_trained_variants_over_ten_seeds_or_more():
    study = load_study("time-to-accuracy")
    assert (len(study.cells), study.draws >= 10) == (6, True)
    assert {(cell.labels["evaluate"], cell.settings.learning.target_accuracy) for cell in study.cells} == {
        ("simulate", 0.7)
    }
