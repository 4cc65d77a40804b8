"""The searches of the varying links against a step-by-step integration of their rates."""

import pickle

import numpy as np
import pytest

from eafl_des.scenario.links import RadioLinks, TracedLinks
from eafl_des.scenario.readers.uplinks import RateTrace
from eafl_des.scenario.streams import Stream

CLIENT_COUNT, POWER = 4, 0.7


def make_links(kind, rng):
    def draw_steps():
        return np.append(rng.uniform(0.1, 2, 30).cumsum(), np.inf), rng.uniform(0.1, 3, 31)

    if kind == "trace":
        traces = [RateTrace(rng.uniform(0.1, 1, 9).cumsum(), rng.permutation([0.0, 0, 0, 0, 1, 2, 3, 5, 8]))] * 2
        return TracedLinks(traces, rng.random(CLIENT_COUNT))
    path_gains = [draw_steps() for _ in range(CLIENT_COUNT)] if "path" in kind else None
    coherence_time = 0.01 if "fading" in kind else None
    return RadioLinks(1.0, rng.uniform(1, 9, CLIENT_COUNT), path_gains, coherence_time, Stream(1, "fading"))


def integrate_steps(links, client, time, bits):
    while True:
        for end_time, rate in zip(*links.get_rate_steps(client, POWER, time, 500)):
            if rate * (end_time - time) >= bits:
                return time + bits / rate
            time, bits = end_time, bits - rate * (end_time - time)


@pytest.mark.parametrize("kind", ["trace", "fading", "path", "path and fading"])
def test_transfers_match_stepwise_integration(kind):
    rng = np.random.default_rng(0)
    for _ in range(25):
        links, client = make_links(kind, rng), int(rng.integers(CLIENT_COUNT))
        time, bits = rng.uniform(0, 50), 10 ** rng.uniform(-3, 2)
        expected = integrate_steps(links, client, time, bits)
        while bits:
            end_time, remaining_bits = links.advance_transfer(client, POWER, time, bits)
            assert links.count_bits(client, POWER, time, end_time) == pytest.approx(bits - remaining_bits, rel=1e-8)
            time, bits = end_time, remaining_bits
        assert time == pytest.approx(expected, rel=1e-11)
    assert pickle.loads(pickle.dumps(links)).advance_transfer(0, POWER, 1, 1) == links.advance_transfer(0, POWER, 1, 1)


@pytest.mark.parametrize("kind", ["fading", "path", "path and fading"])
def test_gains_match_the_first_rate_step(kind):
    rng = np.random.default_rng(0)
    links, clients, times = make_links(kind, rng), rng.integers(CLIENT_COUNT, size=50), rng.uniform(0, 50, 50)
    expected = [links.get_rate_steps(client, POWER, time, 1)[1][0] for client, time in zip(clients, times)]
    assert np.log2(1 + POWER * links.get_gains(clients, times)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("start_time", "bits", "expected"),
    [(0, 0.1 + 0.2, 1), (3, 3 * (0.1 + 0.2), 10), (3e6 + 2, 1e-6, 3e6 + 3 + 1e-6 / 0.3)],
    ids=["at the gap", "three periods", "few bits that start in the gap"],
)
def test_rounding_error_does_not_wait_through_a_gap(start_time, bits, expected):
    links = TracedLinks([RateTrace(np.array([1.0, 3.0]), np.array([0.3, 0.0]))], np.zeros(1))
    assert links.advance_transfer(0, POWER, start_time, bits) == (pytest.approx(expected, rel=1e-14), 0)
