"""The engine reproduces its recorded results. Record them again only for an intended change of the model."""

import json
from pathlib import Path

import pytest

from tests.golden.scenarios import SCENARIO_COUNT, compute_digest, simulate_seed

DIGESTS = json.loads(Path(__file__).with_name("digests.json").read_text())


@pytest.mark.parametrize("seed", range(SCENARIO_COUNT))
def test_run_matches_recorded_digest(seed, tmp_path, monkeypatch):
    if seed % 3 == 0:  # as in a large population
        monkeypatch.setattr("eafl_des.engine.resources.scheduling._CHUNK_SIZE", 2)
    checksum, *figures = compute_digest(simulate_seed(seed, tmp_path))
    expected_checksum, *expected_figures = DIGESTS[seed]
    assert figures == pytest.approx(expected_figures, rel=1e-9, abs=1e-12)
    assert checksum == expected_checksum
