"""The two algorithms of the backhaul against each other, and the block allocation against the definition."""

from pathlib import Path

import numpy as np
import pytest

import eafl_des
from eafl_des.engine.resources import backhaul
from eafl_des.engine.resources.block_allocation import allocate_block_rates
from eafl_des.engine.resources.block_sharing import BlockSharing
from tests.engine.test_network import make_random_network
from tests.support import load_with


@pytest.mark.parametrize("seed", range(30))
def test_block_rates_are_max_min_fair(seed):
    """The routes are arbitrary sets of links, not only paths in a tree."""
    rng = np.random.default_rng(seed)
    caps, capacities = rng.exponential(3, (12, 20)) * (rng.random((12, 20)) < 0.8), rng.integers(1, 15, 5).tolist()
    uses_link = rng.random((5, 12)) < 0.4
    rates = allocate_block_rates(caps, [tuple(np.flatnonzero(column)) for column in uses_link.T], capacities)
    loads, capacities = uses_link @ rates, np.array(capacities)[:, None]
    assert (loads <= capacities * (1 + 1e-12)).all() and (rates <= caps).all()
    highest_rates = (uses_link[:, :, None] * rates).max(1)
    is_bottleneck = (loads >= capacities * (1 - 1e-12))[:, None] & (rates >= highest_rates[:, None] * (1 - 1e-12))
    assert ((rates == caps) | (uses_link[:, :, None] & is_bottleneck).any(0)).all()


def make_varying_network(seed):
    """Fading, or traces with gaps whose integral times make transfers end exactly where a gap starts."""
    Path("up.txt").write_text("0 0\n1 4e-6\n2 0\n2.5 2e-6\n3 8e-6\n5 0\n")
    fading = {"clients__gain": 30, "radio__bandwidth": 1, "radio__coherence_time": 0.7}
    trace = {"uplinks__file": "up.txt", "uplinks__stagger": seed % 4 == 1}
    churn = {"availability__mean_online": 30, "availability__mean_offline": 2, "server__reconnect_timeout": 3}
    return load_with(
        make_random_network(seed),
        scheme="fl",
        clients__uplink=None,
        clients__downlink=3 if seed % 5 == 0 else None,
        clients__cpu=3e4,
        training__model_size=4,
        training__rounds=2,
        **(trace if seed % 2 else fading),
        **(churn if seed % 3 == 0 else {}),
    )


def use_blocks_only(self, step_count, has_flow_changed):
    if not isinstance(self._sharing, BlockSharing):
        self._switch_algorithm()


def switch_after_steps(self, step_count, has_flow_changed):
    if step_count:
        self._switch_algorithm()


@pytest.mark.parametrize("seed", range(12))
def test_both_algorithms_give_the_same_timeline(seed, monkeypatch):
    scenario, timelines = make_varying_network(seed), []
    for compare_costs in (lambda *_: None, use_blocks_only, switch_after_steps):
        monkeypatch.setattr(backhaul.Backhaul, "_compare_costs", compare_costs)
        timelines.append(eafl_des.simulate(scenario).timeline)
    expected, columns = timelines[0], ["start_s", "end_s", "bits"]
    for timeline in timelines[1:]:
        assert timeline["outcome"].tolist() == expected["outcome"].tolist()
        assert timeline[columns].to_numpy() == pytest.approx(expected[columns].to_numpy(), rel=1e-9, abs=1e-9)


def test_fast_fading_takes_few_events(monkeypatch):
    """Ten transfers of more than 1,000 steps each."""
    calls, step = [], backhaul.simpy.Environment.step
    monkeypatch.setattr(backhaul.simpy.Environment, "step", lambda env: (calls.append(env.now), step(env)))
    network = {"server": "edge", "links": [{"a": "ap", "b": "edge", "capacity": "10 Mb/s"}]}
    tables = {"scheme": "edge", "network": network, "radio": {"coherence_time": 0.01}}
    run = eafl_des.simulate(load_with(tables, clients__count=10, clients__data="20 Mb"))
    assert run.clients["offload_s"].min() > 10
    assert len(calls) < 1000
