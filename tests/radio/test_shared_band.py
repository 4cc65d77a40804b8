"""Transfers on a shared band, against arithmetic and against an integration of the rates that the timeline implies."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import simpy
from scipy.optimize import brentq

import eafl_des
from eafl_des.analytic.expectation import compute_expectation
from eafl_des.analytic.recurrence import list_uncovered_effects
from eafl_des.engine.resources.band_allocation import OptimalSubbands
from eafl_des.results.invariants import check_invariants
from eafl_des.results.timeline import to_block
from tests.support import get_events, load_with, make_random_settings, make_random_sources

BANDS = [{"access": "tdma"}, {"access": "fdma", "allocation": "equal"}, {"access": "fdma"}]
# Alone on the band, "a" sends 2 bit/s and "b" 4 bit/s.
PAIR = {
    "clients": {"id": ["a", "b"], "data": 10, "offload": 4, "cpu": 1, "gain": [3, 15], "transmit_power": 1},
    "radio": {"bandwidth": 1, "access": "tdma"},
    "server": {"cpu": 8},
    "training": {"cycles_per_bit": 1, "rounds": 1, "slot": 0},
}


def add_backhaul(scenario, **link):
    return load_with(scenario, network={"server": "edge", "links": [{"a": "cell", "b": "edge"} | link]})


def get_offload_energies(run):
    return run.timeline[run.timeline["activity"] == "offload"].groupby("actor")["energy_j"].sum().tolist()


def test_tdma_energy_counts_airtime_only():
    run = eafl_des.simulate(PAIR)
    assert [get_events(run, client)[0] for client in "ab"] == [("offload", 0, 3, "done"), ("offload", 0, 2, "done")]
    assert get_offload_energies(run) == pytest.approx([2, 1])


def test_fdma_energy_counts_the_whole_duration():
    """On half the band each, the rates are log2(7)/2 bit/s."""
    run = eafl_des.simulate(load_with(PAIR, radio__access="fdma", clients__gain=1.5, clients__transmit_power=2))
    assert get_offload_energies(run) == pytest.approx([2 * 8 / np.log2(7)] * 2)


def test_paused_transfer_releases_its_airtime():
    """By 1 s "a" has sent 1 bit and "b" 2. Then "a" sends 2 bits alone, and its last bit at 1 bit/s."""
    outages = [{"client": "b", "start": 1, "end": 2}]
    run = eafl_des.simulate(load_with(PAIR, outages=outages, server__reconnect_timeout=5))
    assert get_events(run, "a")[0] == ("offload", 0, 3, "done")
    assert get_events(run, "b")[:2] == [("offload", 0, 1, "paused"), ("offload", 2, 3, "done")]


def test_downloads_do_not_share_the_band():
    run = eafl_des.simulate(load_with(PAIR, scheme="fl", training__model_size=4))
    assert get_events(run, "a") == [("download", 0, 2, "done"), ("train", 2, 12, "done"), ("upload", 12, 14, "done")]
    assert get_events(run, "b") == [("download", 0, 1, "done"), ("train", 1, 11, "done"), ("upload", 11, 12, "done")]


def test_backhaul_limits_a_transfer_below_its_rate_on_the_band():
    """The band allows 1 and 2 bit/s, so 2.6 bit/s are split into 1 and 1.6. From 2.5 s, "a" sends 2 bit/s."""
    run = eafl_des.simulate(add_backhaul(PAIR, capacity=2.6))
    assert [get_events(run, client)[0][2] for client in "ab"] == [3.25, 2.5]
    assert get_offload_energies(run) == pytest.approx([1.25 + 0.75, 1.25])


def load_dynamic_scenario(seed):
    """Return a scenario with outages, reconnecting, fading and round policies. Odd seeds have many ties."""
    rng, draw_values, draw_optional = make_random_sources(seed)
    client_count, is_integral = int(rng.integers(2, 6)), seed % 2
    data, starts = draw_values(4, 13, client_count), draw_values(1, 50, 3 * client_count)
    return eafl_des.load(
        {
            "seed": seed,
            "scheme": str(rng.choice(["eafl", "eafl", "eafl", "fl", "edge", "coded"])),
            "outages": [
                {"client": f"c{index % client_count}", "start": start, "end": start + draw_values(1, 5)}
                for index, start in enumerate(starts)
            ],
            "clients": {
                "id": [f"c{index}" for index in range(client_count)],
                "data": data,
                "offload": np.floor(data * rng.random(client_count)),
                "gain": 2 ** draw_values(1, 3, client_count) - 1,
                "transmit_power": 1 if is_integral else draw_values(1, 3, client_count),
                "cpu": 2.0 ** rng.integers(0, 3, client_count),
            },
            "radio": {"bandwidth": 1, "coherence_time": draw_optional(0.3, 2)} | BANDS[seed % 3],
            "server": {"cpu": 4, "reconnect_timeout": draw_optional(0.6, 3)},
            "training": {"cycles_per_bit": 1, "rounds": 3, "slot": 1, "model_size": 2},
            "rounds": draw_optional(0.25, {"buffer": 2})
            or {"quorum": draw_optional(0.3, 2), "deadline": draw_optional(0.3, draw_values(16, 20))},
            "stop": {"max_time": draw_optional(0.2, draw_values(1, 40)), "max_empty_rounds": 5},
        }
    )


def get_uplink_rows(run):
    return run.timeline[run.timeline["activity"].isin(["offload", "upload"])]


@pytest.mark.parametrize("seed", [seed for seed in range(60) if seed % 3 != 2])
def test_bits_and_energy_equal_the_integral_of_equal_shares(seed):
    """The shares are 1/n by construction, so agreement also shows that they never sum to more than 1."""
    scenario = load_dynamic_scenario(seed)
    rows = get_uplink_rows(eafl_des.simulate(scenario))
    clients = np.array([scenario.ids.index(actor) for actor in rows["actor"]], int)
    starts, ends, powers = (
        rows["start_s"].to_numpy(),
        rows["end_s"].to_numpy(),
        scenario.clients.transmit_power[clients],
    )
    expected_bits, expected_energies = np.zeros((2, len(rows)))
    for start, end in pairwise(np.unique([*starts, *ends, *np.arange(0, ends.max(initial=0), 2)])):
        if count := np.count_nonzero(is_active := (starts <= start) & (ends >= end)):
            snr = powers * scenario.get_gains(np.unique(clients), (start + end) / 2)[clients]
            is_tdma = scenario.settings.radio.access == "tdma"
            expected_bits += is_active * (end - start) / count * np.log2(1 + snr * (1 if is_tdma else count))
            expected_energies += is_active * (end - start) * powers / (count if is_tdma else 1)
    assert rows["bits"].tolist() == pytest.approx(expected_bits, abs=1e-8)
    assert rows["energy_j"].tolist() == pytest.approx(expected_energies, abs=1e-8)


@pytest.mark.parametrize("seed", range(2, 36, 3))
def test_optimal_subbands_fill_the_band_and_end_together(seed, monkeypatch):
    allocate_band, allocation_counts = OptimalSubbands.allocate_band, []

    def check_allocation(self, remaining_bits, full_rates):
        rates, duty_cycle = allocate_band(self, remaining_bits, full_rates)
        shares = [
            brentq(lambda x, snr, rate: x * np.log2(1 + snr / x) - rate, 1e-30, 2, (2**full_rate - 1, rate))
            for full_rate, rate in zip(full_rates, rates)
        ]
        assert sum(shares) == pytest.approx(1, abs=1e-9)
        assert remaining_bits / rates == pytest.approx(remaining_bits[0] / rates[0], rel=1e-11)
        allocation_counts.append(len(rates))
        return rates, duty_cycle

    monkeypatch.setattr(OptimalSubbands, "allocate_band", check_allocation)
    run = eafl_des.simulate(load_dynamic_scenario(seed))
    assert sum(allocation_counts) >= len(get_uplink_rows(run)) > 0
    assert eafl_des.validate(run).passed


def assert_unlimited_backhaul_changes_nothing(scenario):
    """With a network, another resource counts the bits."""
    direct, networked = (eafl_des.simulate(each).timeline for each in (scenario, add_backhaul(scenario, capacity=1e9)))
    pd.testing.assert_frame_equal(networked, direct, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_unlimited_backhaul_changes_nothing(seed):
    assert_unlimited_backhaul_changes_nothing(load_dynamic_scenario(seed))


@pytest.mark.parametrize("band", BANDS)
def test_unlimited_backhaul_changes_nothing_under_fast_fading(band):
    radio = {"bandwidth": 1, "coherence_time": 0.05} | band
    assert_unlimited_backhaul_changes_nothing(load_with(PAIR, radio=radio, training__model_size=8, training__rounds=2))


@pytest.mark.parametrize("seed", range(12))
def test_limited_backhaul_conserves_bits(seed):
    run = eafl_des.simulate(add_backhaul(load_dynamic_scenario(seed), capacity=1, latency=0.5))
    rows = get_uplink_rows(run)
    for end in rows["end_s"]:
        assert rows.loc[rows["end_s"] <= end, "bits"].sum() <= max(end - 0.5, 0) + 1e-9
    assert rows.loc[rows["activity"] == "offload", "bits"].sum() == pytest.approx(run.summary["offloaded_bits"])
    assert eafl_des.validate(run).passed


@pytest.mark.parametrize("seed", range(24))
def test_simulation_equals_the_closed_form(seed):
    scheme, access = ("eafl", "eafl", "edge", "coded")[seed // 2 % 4], ("tdma", "fdma")[seed % 2]
    scenario = load_with(make_random_settings(seed, 3), scheme=scheme, radio__access=access, clients__uplink=None)
    run = eafl_des.simulate(scenario)
    assert run.summary["check"] == "passed"
    assert eafl_des.validate(run).passed


def test_validation_attributes_the_cost_of_equal_subbands():
    optimal = load_with(PAIR, radio__access="fdma")
    runs = [eafl_des.simulate(each) for each in (optimal, load_with(optimal, radio__allocation="equal"))]
    assert eafl_des.validate(runs[1]).passed
    assert runs[1].summary["effects"] == ["allocation"]
    assert runs[1].summary["predicted_time_s"] == pytest.approx(runs[0].summary["total_time_s"])
    assert runs[1].summary["total_time_s"] > runs[0].summary["total_time_s"]


def test_tdma_event_count_is_linear_in_the_clients(monkeypatch):
    schedule, event_counts = simpy.Environment.schedule, []

    def count_event(*arguments, **options):
        event_counts[-1] += 1
        schedule(*arguments, **options)

    monkeypatch.setattr(simpy.Environment, "schedule", count_event)
    for client_count in (100, 1000):
        event_counts.append(0)
        overrides = {"clients__jitter": 0.2, "training__rounds": 2, "training__model_size": "1 Gb"}
        eafl_des.simulate(load_with({}, clients__count=client_count, radio__access="tdma", scheme="fl", **overrides))
    assert 9 < event_counts[1] / event_counts[0] < 11


def test_noise_density_scales_with_the_bandwidth():
    radio = {"noise_density": "-170 dBm/Hz", "bandwidth": "10 MHz", "path_loss": "-100 dB", "fading": "none"}
    assert eafl_des.load({"radio": radio}).clients.gain == pytest.approx(1e-10 / (1e-20 * 1e7))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"clients__uplink": 1}, "uplink of their own"),
        ({"clients__transmit_power": [1, 0]}, "client 'b' has 0 W"),
        ({"plan__method": "taylor"}, "assumes dedicated bands"),
        ({"radio__access": "dedicated", "radio__allocation": "equal"}, "needs a shared band"),
        ({"radio__noise": 1e-9, "radio__noise_density": 1e-20}, "conflicts with radio.noise"),
    ],
)
def test_conflicting_keys_are_refused(overrides, message):
    with pytest.raises(eafl_des.InputError, match=message):
        load_with(PAIR, **overrides)


@pytest.mark.parametrize("access", ["tdma", "fdma"])
def test_formulas_state_where_a_shared_band_makes_them_wrong(access):
    scenario = load_with(PAIR, radio__access=access, clients__jitter=0.3, rounds__quorum=1, training__rounds=5)
    assert eafl_des.simulate(scenario).summary["check"] == "passed"
    assert "radio.access" in compute_expectation(scenario, eafl_des.plan(scenario), scenario.effects).reason
    with_uploads = load_with(scenario, training__model_size=4)
    assert eafl_des.simulate(with_uploads).summary["check"] is None
    assert list_uncovered_effects(with_uploads, with_uploads.effects) == ["model_size on a shared band"]


@pytest.mark.parametrize("access", ["tdma", "fdma"])
def test_validation_detects_an_overloaded_band(access):
    """With equal clients, the rows of a run on 1.5 times the bandwidth stay within each client's own capacity."""
    scenario = load_with(PAIR, radio__access=access, clients__gain=1000)
    rows = to_block(eafl_des.simulate(load_with(scenario, radio__bandwidth=1.5)).timeline)
    failed_checks = [check.name for check in check_invariants(scenario, rows) if not check.passed]
    assert failed_checks == ["capacity of the shared band"]


def test_each_server_has_its_own_band():
    servers = [{"id": "north"}, {"id": "south"}]
    run = eafl_des.simulate(load_with(PAIR, servers=servers, clients__server=["north", "south"]))
    assert [get_events(run, client)[0][2] for client in "ab"] == [2, 1]
    assert eafl_des.validate(run).passed


@pytest.mark.parametrize("access", ["tdma", "fdma"])
def test_vehicles_are_handed_over_between_shared_bands(access):
    scenario = load_with("roadside", radio__access=access, training__rounds=6, training__model_size="1 Mb")
    assert eafl_des.validate(scenario).passed
