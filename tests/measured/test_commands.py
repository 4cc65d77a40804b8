from pathlib import Path

import pytest

import eafl_des
from tests.measured.support import THREE_CLIENTS, import_text
from tests.support import run_cli


def test_commands_show_no_number_that_the_log_lacks():
    Path("log.csv").write_text(THREE_CLIENTS)
    outputs = []
    for command in (
        "import log.csv --out measured --no-plots",
        "replay measured --set rounds.quorum=2 --no-plots",
        "gantt measured --sort share",
        "calibrate measured --out fit.toml",
        "run fit.toml --no-plots",
        "plan fit.toml",
        "predict fit.toml",
        "compare fit.toml --schemes fl --draws 2 --no-plots",
    ):
        result = run_cli(*command.split())
        assert result.exit_code == 0, f"{command}: {result.output} {result.exception!r}"
        outputs.append(result.output)
    assert "measured, 3 clients, 2 rounds in 19 s" in outputs[0] and "2 rounds in 12 s" in outputs[1]
    for text in ("nan", "never", " J\n", "100.0%", "paper's closed form"):
        assert text not in "".join(outputs)


def test_calibrate_keeps_an_edited_scenario(tmp_path):
    calibration = eafl_des.calibrate(import_text(tmp_path, THREE_CLIENTS), "fit.toml")
    Path("fit.toml").write_text("# edited")
    with pytest.raises(eafl_des.InputError, match=r"fit\.toml"):
        calibration.save("fit.toml")
    assert Path("fit.toml").read_text() == "# edited"


def test_study_runs_on_a_calibrated_scenario():
    eafl_des.calibrate(eafl_des.import_timeline("testbed-log"), "fit.toml")
    Path("study.toml").write_text(
        'scenario = "fit.toml"\ndraws = 2\nschemes = ["fl"]\n[grid]\n"rounds.quorum" = [1, 4]'
    )
    draws = eafl_des.sweep("study.toml", "out", workers=1).draws
    times = draws.pivot(index="seed", columns="rounds.quorum", values="total_time_s").to_numpy()
    assert (times[:, 0] < times[:, 1] / 2).all() and times[0, 0] != times[1, 0]
    assert draws[["energy_j", "formula_time_s"]].isna().all(axis=None)
