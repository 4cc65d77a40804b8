"""A plugin's policies by name in every command, with the files of the guide."""

import subprocess
from pathlib import Path

import pytest
lazy from distributed import LocalCluster

import eafl_des
from eafl_des.studies.plugins import attach_plugins
from eafl_des.studies.study import load_study
from tests.studies.test_sweep import start_process
from tests.support import run_cli, run_cli_json
from tests.test_docs import BLOCK, ROOT

PLUGIN = ("--plugin", "my_policy.py")
SELECTION = ("--set=policy.selection=SimilarSpeed", "--set=rounds.sample=10", "--set=training.rounds=5")
SWEEP = ("sweep", "baselines.toml", "--draws", 3, "--no-plots")


@pytest.fixture(autouse=True)
def write_guide_files(change_to_temporary_directory):
    for name, _, code in BLOCK.findall((ROOT / "docs/own-policy.md").read_text("utf-8")):
        if name:
            Path(name).write_text(code)


def replace_text(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_table_is_the_same_on_one_worker_two_workers_and_a_cluster(tmp_path_factory):
    for count in (1, 2):
        assert run_cli(*SWEEP, *PLUGIN, "--workers", count, "--out", count).exit_code == 0
    study = attach_plugins(load_study("baselines.toml", 3), ["my_policy.py"])
    Path("my_policy.py").unlink()
    loopback_options = ("--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        start_process(
            *("dask", "worker", cluster.scheduler_address, *loopback_options),
            cwd=tmp_path_factory.mktemp("worker"),
            stderr=subprocess.DEVNULL,
        ),
    ):
        eafl_des.sweep(study, "cluster", scheduler=cluster.scheduler_address, plots=False)
    for name in ("draws.csv", "summary.csv", "summary.md", "summary.tex"):
        assert len({Path(directory, name).read_bytes() for directory in ("1", "2", "cluster")}) == 1


def test_changed_plugin_does_not_reuse_checkpoints_and_a_moved_one_does():
    arguments = (*SWEEP, "--workers", 1, "--out", "out")
    before = run_cli_json(*arguments, *PLUGIN)
    Path("my_policy.py").copy("moved.py")
    assert run_cli_json(*arguments, "--plugin", "moved.py") == before
    replace_text("my_policy.py", "abs(", "-abs(")
    assert "plugins differ" in run_cli(*arguments, *PLUGIN).stderr
    after = run_cli_json(*arguments, *PLUGIN, "--force")
    assert after[-1]["total_time_s_mean"] != before[-1]["total_time_s_mean"]
    assert after[0]["total_time_s_mean"] == before[0]["total_time_s_mean"]


def test_every_command_uses_the_plugins():
    Path("half.py").write_text("def send_half(situation):\n    return situation.data / 2\n")
    options = (*PLUGIN, "--plugin", "half.py", *SELECTION, "--set=policy.offloading=send_half")
    summary = run_cli_json("run", "stragglers", *options, "--out", "run", "--no-plots")
    assert summary["plan_method"] == run_cli_json("plan", "stragglers", *options)["method"] == "function"
    compared = run_cli_json("compare", "stragglers", *options, "--schemes=eafl", "--draws=2", "--no-plots")
    assert compared["runs"]["eafl"]["total_time_s"] == summary["total_time_s"]
    assert compared["summary"][0]["completed"] == 2
    replay = ("replay", "run", "--set=seed=0", "--no-plots")
    assert "--plugin" in run_cli(*replay).stderr
    assert run_cli_json(*replay, *options[:4])["total_time_s"] == summary["total_time_s"]
    assert run_cli("validate", "stragglers", *options).exit_code == 0
    assert run_cli("validate", "run", *options[:4]).exit_code == 0
    run = eafl_des.open_run("run")
    assert eafl_des.validate(run, plugins=["my_policy.py", "half.py"]) is run.validation


def test_misspelt_policy_fails_before_any_run(monkeypatch):
    replace_text("baselines.toml", "SimilarSpeed", "SimilarSped")
    result = run_cli(*SWEEP, *PLUGIN, "--out", "out")
    assert result.exit_code == 2
    assert all(text in result.stderr for text in ("baselines.toml", "did you mean 'SimilarSpeed'"))
    assert not Path("out").exists()
    monkeypatch.setattr("eafl_des.api.comparison.simulate", pytest.fail)
    with pytest.raises(eafl_des.InputError, match="did you mean 'SimilarSpeed'"):
        eafl_des.compare("stragglers", {"a": {}, "b": {"policy.selection": "SimilarSped"}}, plugins=["my_policy.py"])


@pytest.mark.parametrize(
    ("arguments", "exit_status"),
    [((*SWEEP, "--workers", 1), 1), (("compare", "stragglers", *SELECTION), 2), (("run", "stragglers", *SELECTION), 2)],
)
def test_exception_names_the_file_and_the_line(arguments, exit_status):
    replace_text("my_policy.py", "result.round", "result.rond")
    result = run_cli(*arguments, *PLUGIN)
    assert "my_policy.py, line 19: AttributeError" in result.stderr
    assert result.exit_code == exit_status


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(SWEEP, "summary.md"), (("compare", "stragglers"), "compare.csv"), (("run", "stragglers"), "rounds.csv")],
)
def test_plugin_is_never_overwritten(arguments, name):
    Path("out").mkdir()
    source = Path("my_policy.py").copy(Path("out", name)).read_bytes()
    assert "is an input" in run_cli(*arguments, "--plugin", f"out/{name}", "--out", "out", "--force").stderr
    assert Path("out", name).read_bytes() == source
