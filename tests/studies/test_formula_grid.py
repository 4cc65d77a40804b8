"""A user's formula over the grid of a study."""

from pathlib import Path

import pandas as pd
import pytest

import eafl_des
from tests.support import run_cli

STUDY = """
scenario = "paper-static"
draws = 2
schemes = ["fl"]
set = { clients = { count = 1, data = 1, cpu = 500 }, training.rounds = 10 }
grid = { training.slot = [0, 0.25, 1], stop.max_time = [100, 15] }
"""


def test_the_error_is_mapped_over_the_grid():
    """A round takes 1 s and the slot, which the formula omits."""
    Path("study.toml").write_text(STUDY)
    grid = eafl_des.validate_study("study.toml", lambda p: p.rounds)
    assert grid.table["verdict"].tolist() == ["passed", "passed", "failed", "failed", "failed", "inconclusive"]
    assert grid.table["error"].tolist()[:5] == pytest.approx([0, 0, -0.2, -0.2, -0.5])
    axes = grid.plot().axes[0]
    assert axes.images[0].get_array().tolist() == [pytest.approx([0, -20, -50]), pytest.approx([0, -20, None])]
    assert [text.get_text() for text in axes.texts][-2:] == ["-50% ✗", "no data"]


def test_the_command_saves_the_table_and_the_map():
    Path("study.toml").write_text(STUDY)
    Path("m.py").write_text("def delay(p):\n    return p.rounds * (1 + p.slot)\n")
    result = run_cli("validate", "study.toml", "--grid", "--formula", "m.py:delay", "--out", "out")
    assert (result.exit_code, "no draw completed" in result.stdout) == (5, True)
    assert pd.read_csv("out/errors.csv")["verdict"].tolist() == ["passed"] * 5 + ["inconclusive"]
    assert Path("out/errors.png").exists()


def test_the_command_uses_plugins():
    Path("study.toml").write_text(
        STUDY.replace("training.rounds = 10", 'training.rounds = 10, policy.selection = "first"')
    )
    Path("m.py").write_text("def delay(p):\n    return p.rounds * (1 + p.slot)\n")
    Path("plugin.py").write_text("def first(situation):\n    return [0]\n")
    arguments = "validate", "study.toml", "--grid", "--formula", "m.py:delay", "--no-plots"
    assert run_cli(*arguments).exit_code == 2
    run_cli(*arguments, "--plugin", "plugin.py", "--out", "out")
    assert pd.read_csv("out/errors.csv")["verdict"].tolist()[:5] == ["passed"] * 5
