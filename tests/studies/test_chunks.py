"""A simulated chunk that exceeds its timeout is split, which changes no result."""

from concurrent.futures import BrokenExecutor, Future
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

import eafl_des
from eafl_des.studies import evaluation, workers

STUDY = {
    "scenario": "stragglers",
    "draws": 6,
    "schemes": ["eafl"],
    "evaluate": "simulate",
    "set": {"training.rounds": 2},
}


@pytest.fixture
def expected_draws(monkeypatch):
    """The draws from one chunk. After this fixture, every chunk exceeds its timeout."""
    monkeypatch.setattr(evaluation, "CHUNK_TIMEOUT", float("inf"))
    draws = eafl_des.sweep(STUDY, workers=1).draws
    monkeypatch.setattr(evaluation, "CHUNK_TIMEOUT", 0)
    return draws


def test_slow_draws_are_saved_one_by_one_and_resumed(expected_draws):
    counts = []
    draws = eafl_des.sweep(STUDY, "out", workers=1, plots=False, on_progress=counts.append).draws
    pd.testing.assert_frame_equal(draws, expected_draws, check_exact=True)
    assert counts == [0, 1, 2, 3, 4, 5, 6]

    for seed in (1, 4):
        next(Path("out/parts").glob(f"0-{seed}.*")).unlink()
    counts.clear()
    draws = eafl_des.sweep(STUDY, "out", workers=1, plots=False, on_progress=counts.append).draws
    pd.testing.assert_frame_equal(draws, expected_draws, check_exact=True)
    assert counts == [4, 5, 6]


def test_remainder_is_distributed_and_resubmitted_after_a_worker_failure(expected_draws, monkeypatch):
    submitted_seeds = []

    class Pool:
        def __init__(self, study):
            self.study = study

        def poll_capacity(self):
            return 3

        def submit_chunk(self, chunk):
            submitted_seeds.extend(chunk.seeds)
            future = Future()
            if len(submitted_seeds) == 2:
                future.set_exception(BrokenExecutor())
            else:
                future.set_result(evaluation.evaluate_chunk(self.study, chunk))
            return future

    monkeypatch.setattr(workers, "_start_processes", lambda study, _: nullcontext(Pool(study)))
    pd.testing.assert_frame_equal(eafl_des.sweep(STUDY, workers=2).draws, expected_draws, check_exact=True)
    assert set(submitted_seeds) == {1, 2, 3, 4, 5}
    assert submitted_seeds.count(2) == 2
