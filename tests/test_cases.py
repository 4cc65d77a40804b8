"""Scenarios whose answers come from arithmetic and from an independent solver."""

import json
import math
from pathlib import Path

import pytest

from tests.support import run_cli

CASES = [
    pytest.param(directory / f"{name}.toml", expected, id=f"{directory.name}/{name}")
    for directory in sorted(Path(__file__).with_name("cases").iterdir())
    for name, expected in json.loads((directory / "expected.json").read_text()).items()
]


@pytest.mark.parametrize(("scenario", "expected"), CASES)
def test_case(scenario, expected):
    result = run_cli("run", scenario, "--out", "run", "--json", "--no-plots")
    if "refused" in expected:
        assert result.exit_code == 2
        assert expected["refused"] in result.stderr.replace(str(scenario), "")
        assert not list(Path().iterdir())
        return
    assert result.exit_code == (3 if expected["status"] == "stalled" else 0)
    summary = json.loads(result.stdout)
    for key, value in expected.items():
        if isinstance(value, dict):
            assert value.get("min", -math.inf) <= summary[key] <= value.get("max", math.inf), key
        elif isinstance(value, str):
            assert summary[key] == value, key
        elif key != "tolerance":
            assert summary[key] == pytest.approx(value, rel=expected["tolerance"], abs=0), key
    assert run_cli("validate", "run").exit_code == 0
