import numpy as np
import pytest
from scipy.optimize import brentq

from eafl_des.model import bands


def solve_share(rate, snr):
    """Return the share of a 1 Hz band that carries `rate` in bit/s, or 2 if the whole band does not."""
    if rate > np.log1p(snr) / np.log(2):
        return 2
    return np.exp(brentq(lambda log_x: np.exp(log_x) * np.log1p(snr / np.exp(log_x)) / np.log(2) - rate, -99, 1e-9))


@pytest.mark.parametrize("seed", range(20))
def test_fdma_time_matches_nested_root_finding(seed):
    rng = np.random.default_rng(seed)
    bits, snr = 10 ** rng.uniform(0, 4, 5), 10 ** (rng.uniform(-3, 6) + rng.uniform(-1, 1, 5))
    time = bands.compute_fdma_time(bits, snr, 1)
    expected_time = brentq(
        lambda t: sum(map(solve_share, bits / t, snr, strict=True)) - 1, time / 2, time * 2, xtol=1e-300
    )
    assert time == pytest.approx(expected_time, rel=1e-11)
    shares, _, _ = bands.compute_fdma_shares(bits * np.log(2) / time, snr)
    assert shares.sum() == pytest.approx(1, rel=1e-9)
    assert bands.compute_fdma_rate(shares, snr, 1) * time == pytest.approx(bits, rel=1e-13)
    assert time <= bands.compute_airtimes(bits, snr, 1).sum()


@pytest.mark.parametrize("snr", [1e-30, 1e-12, 1e-6, 1, 1e6, 1e30])
@pytest.mark.parametrize("client_count", [1, 2, 10_000])
def test_identical_clients_divide_the_band_equally(snr, client_count):
    time = bands.compute_fdma_time(np.ones(client_count), np.full(client_count, snr), 1)
    assert time == pytest.approx(client_count * np.log(2) / np.log1p(client_count * snr), rel=1e-11)


def test_share_derivatives_match_finite_differences():
    snr = np.array([0.01, 1, 100, 1e6])
    efficiency = 0.4 * np.log1p(snr)
    lower, upper = (np.array(bands.compute_fdma_shares(efficiency * factor, snr)) for factor in (1 - 1e-6, 1 + 1e-6))
    derivatives = np.array(bands.compute_fdma_shares(efficiency, snr))[1:]
    assert derivatives == pytest.approx((upper - lower)[:2] / (2e-6 * efficiency), rel=1e-7)


def test_fdma_time_of_a_batch_with_idle_and_silent_clients():
    bits, snr = np.array([[0.0, 0], [8, 0], [8, 1]]), np.array([15.0, 0])
    assert bands.compute_fdma_time(bits, snr, 1).tolist() == [0, pytest.approx(2), np.inf]
