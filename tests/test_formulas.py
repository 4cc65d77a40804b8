import numpy as np
import pytest
from scipy.optimize import brentq

from eafl_des.model import formulas


@pytest.mark.parametrize("seed", range(40))
def test_offload_time_is_the_root_of_33(seed):
    rng = np.random.default_rng(seed)
    bits, gain = 10 ** rng.uniform(3, 10, 7) * (rng.random(7) < 0.8), 10 ** rng.uniform(-4, 8, 7)
    bits[0], bandwidth, budget = 1e6, 10 ** rng.uniform(3, 9), 10 ** rng.uniform(-4, 3)
    time = formulas.compute_offload_time(bits, gain, bandwidth, budget)
    root = brentq(
        lambda t: (np.expm1(np.log(2) * bits / bandwidth / t) / gain).sum() - budget, time / 2, time * 2, xtol=1e-300
    )
    assert time == pytest.approx(root, rel=1e-13)
    powers = formulas.compute_transmit_powers(bits, gain, bandwidth, budget)
    assert powers.sum() == pytest.approx(budget, rel=1e-12)
    assert formulas.compute_uplink_rate(bandwidth, powers, gain) * time == pytest.approx(bits, rel=1e-12)
    assert formulas.approximate_offload_time(bits, gain, bandwidth, budget) <= time


def test_offload_time_of_one_client():
    """1 + p·g = 16, so the rate is 4 bit/s per hertz."""
    assert formulas.compute_offload_time(np.array([8e6]), np.array([5.0]), 1e6, 3) == pytest.approx(2)


def test_the_approximation_holds_at_low_spectral_efficiency():
    arguments = np.array([1e6, 3e6]), np.array([2.0, 7.0]), 1e6, 1e-4
    assert formulas.approximate_offload_time(*arguments) == pytest.approx(
        formulas.compute_offload_time(*arguments), rel=1e-6
    )


def test_sending_nothing_takes_no_time_and_no_power():
    assert formulas.compute_offload_time(np.zeros(2), np.ones(2), 1, 1) == 0
    assert formulas.compute_transmit_powers(np.zeros(2), np.ones(2), 1, 1).tolist() == [0, 0]


@pytest.mark.parametrize("seed", range(40))
def test_coded_level_is_the_minimum_that_covers_the_data(seed):
    rng = np.random.default_rng(seed)
    data, cpu = rng.uniform(1, 10, (2, 6))
    parity, server = rng.uniform(0, 30), 10 ** rng.uniform(-1, 2)
    level = formulas.compute_coded_level(data, cpu, np.array(parity), server)

    def compute_covered_bits(u):
        return np.minimum(data, cpu * u).sum() + min(parity, server * u)

    assert compute_covered_bits(level) == pytest.approx(data.sum())
    assert compute_covered_bits(level * (1 - 1e-6)) < data.sum()


def test_round_count_at_the_paper_settings():
    segments = formulas.compute_segments(np.full(50, np.inf), formulas.ConvergenceBound(1, 1, 40, 0.5, None), None)
    assert segments.rounds.tolist() == [83]
    assert segments.unused_fraction == pytest.approx(83 - 82.04)


def test_segments_stop_where_training_ends():
    segments = formulas.compute_segments(
        np.array([2, 2, 5, 99, np.inf]), formulas.ConvergenceBound(1, 1, 40, 0.5, 7), sample=4
    )
    assert (segments.first.tolist(), segments.rounds.tolist(), segments.updates.tolist()) == (
        [0, 2, 3],
        [2, 3, 2],
        [4, 3, 2],
    )
    assert segments.is_complete
