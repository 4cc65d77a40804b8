from pathlib import Path

import numpy as np
import pytest
from scipy.special import exp1

import eafl_des
from eafl_des.engine.resources import fair_sharing, incremental_sharing
from tests.support import get_events, load_with, simulate_pair


def make_random_network(seed):
    rng = np.random.default_rng(seed)
    nodes, count = int(rng.integers(2, 9)), int(rng.integers(2, 25))
    links = [
        {"a": f"n{k}", "b": f"n{rng.integers(k)}", "capacity": rng.uniform(1, 12), "latency": rng.uniform(0, 2)}
        for k in range(1, nodes)
    ]
    clients = {
        "data": rng.uniform(1, 30, count),
        "uplink": rng.uniform(0.2, 4, count),
        "access_point": [f"n{k}" for k in rng.integers(nodes, size=count)],
    }
    outages = [{"client": f"c{k + 1}", "start": rng.uniform(0, 15)} for k in range(count) if rng.random() < 0.2]
    return eafl_des.load(
        {
            "scheme": "edge",
            "clients": clients,
            "outages": outages,
            "training": {"rounds": 1},
            "network": {"server": "n0", "links": links},
        }
    )


def compute_fluid_finish_times(scenario):
    """The textbook method: raise all rates together until a link or a radio is full; redo it at every event."""
    topology, count = scenario.topology, len(scenario.ids)
    routes = [topology.routes[route] for route in topology.client_routes]
    uses = np.vstack(
        [np.eye(count), [[link in route.links for route in routes] for link in range(len(topology.links))]]
    )
    capacity = np.append(scenario.clients.uplink, [link.capacity for link in topology.links])
    starts, remaining_bits = np.array([route.latency for route in routes]), scenario.clients.data.copy()
    ends, now = np.full(count, np.inf), 0.0
    for outage in scenario.settings.outages:
        ends[scenario.ids.index(outage.client)] = outage.start
    while (ends > now).any():
        rates, rising = np.zeros(count), (starts <= now) & (ends > now)
        while rising.any():
            used = uses @ rising > 0
            rates[rising] += ((capacity - uses @ rates)[used] / (uses @ rising)[used]).min()
            rising &= ~uses[capacity - uses @ rates < 1e-12].any(0)
        due = now + np.divide(remaining_bits, rates, out=np.full(count, np.inf), where=rates > 0)
        then = min(time for time in (*due, *starts, *ends) if time > now)
        remaining_bits -= rates * (then - now)
        ends[due <= then], now = then, then
    return ends, scenario.clients.data - remaining_bits


@pytest.mark.parametrize("seed", range(60))
def test_finish_times_agree_with_the_textbook_method(seed):
    scenario = make_random_network(seed)
    clients = eafl_des.simulate(scenario).clients
    ends, sent = compute_fluid_finish_times(scenario)
    assert clients["offload_s"].to_numpy() == pytest.approx(ends, rel=1e-9)
    assert clients["offloaded_bits"].to_numpy() == pytest.approx(sent, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_no_link_is_over_capacity_and_every_flow_has_a_bottleneck(seed, monkeypatch):
    flows, checked, allocate_rates, add = set(), [], fair_sharing.allocate_rates, fair_sharing.FlowGroup.add_flow

    def allocate_and_check(groups, capacity):
        allocate_rates(groups, capacity)
        rates = {flow: flow.group.level if flow.is_sharing else flow.cap for flow in flows if flow.entry_id}
        on_link = [[rate for flow, rate in rates.items() if link in flow.group.links] for link in range(len(capacity))]
        assert all(sum(each) <= limit * (1 + 1e-9) for each, limit in zip(on_link, capacity))
        for flow, rate in rates.items():
            full = [link for link in flow.group.links if sum(on_link[link]) >= capacity[link] * (1 - 1e-9)]
            assert rate <= flow.cap
            assert rate == flow.cap or any(rate >= max(on_link[link]) * (1 - 1e-9) for link in full)
        checked.append(len(rates))

    monkeypatch.setattr(incremental_sharing, "allocate_rates", allocate_and_check)
    monkeypatch.setattr(fair_sharing.FlowGroup, "add_flow", lambda group, flow: (flows.add(flow), add(group, flow)))
    fading = {"clients__uplink": None, "clients__gain": 3, "radio__bandwidth": 1, "radio__coherence_time": 2}
    eafl_des.simulate(
        load_with(make_random_network(seed), scheme="fl", training__model_size=4, training__rounds=2, **fading)
    )
    assert max(checked) > 1


def make_backhaul(capacity, latency=0):
    return {
        "network__server": "edge",
        "network__links": [{"a": "ap", "b": "edge", "capacity": capacity, "latency": latency}],
    }


def test_links_are_full_duplex():
    """A uploads at the link's full rate while B still downloads."""
    keys = {
        "scheme": "fl",
        "clients__cpu": 1e7,
        "clients__downlink": [1e6, 1e5],
        "clients__uplink": 1e7,
        "training__model_size": 1e6,
    }
    assert get_events(simulate_pair(**keys, **make_backhaul(2e6)), "A")[2] == ("upload", 2, 2.5, "done")


def test_leaving_during_the_latency_sends_nothing():
    run = simulate_pair(outages=[{"client": "A", "start": 0.5}], **make_backhaul(1e9, 1))
    assert run.clients["offloaded_bits"].tolist() == [0, 2e6]


def test_route_minimizes_latency_and_then_hop_count():
    def find_route(direct):
        hops = [("ap", "edge", direct), ("ap", "hub", 0.1), ("hub", "edge", 0.7)]
        links = [{"a": a, "b": b, "capacity": 1, "latency": latency} for a, b, latency in hops]
        return load_with({"network": {"server": "edge", "links": links}}, clients__access_point="ap").topology.routes[0]

    assert 0.1 + 0.7 < 0.8
    assert (len(find_route(0.8).links), len(find_route(0.81).links)) == (1, 2)


@pytest.mark.parametrize("keys", [{}, make_backhaul(1e12)], ids=["direct", "network"])
class TestVaryingLinks:
    def test_a_trace_repeats_through_its_gaps(self, keys):
        """Each period of 3 s carries 1 Mb in its first second and 1 Mb in its third."""
        Path("up.txt").write_text("0 9\n1 1\n2 0\n3 1\n")
        run = simulate_pair(clients__uplink=None, uplinks__file="up.txt", clients__offload=[4.5e6, 1e6], **keys)
        assert run.clients["offload_s"].tolist() == pytest.approx([6.5, 1])

    def test_a_cut_transfer_keeps_what_arrived(self, keys):
        Path("up.txt").write_text("0 9\n1 1\n2 0\n3 1\n")
        run = simulate_pair(
            clients__uplink=None, uplinks__file="up.txt", outages=[{"client": "A", "start": 2.5}], **keys
        )
        assert run.clients["offloaded_bits"][0] == pytest.approx(1.5e6)

    def test_a_transfer_that_can_never_finish_stalls(self, keys):
        Path("dead.txt").write_text("0 0\n5 0\n")
        dead = {"clients__uplink": None, "uplinks__file": "dead.txt", **keys}
        assert "never finish" in simulate_pair(**dead).summary["notes"][0]
        assert simulate_pair(scheme="fl", training__model_size=1, **dead).summary["status"] == "stalled"
        assert simulate_pair(clients__offload=None, **dead).summary["status"] == "completed"

    def test_fast_fading_gives_the_ergodic_capacity(self, keys):
        """E log2(1 + s·|h|²) = e^(1/s)·E1(1/s)/ln 2, here over about 10,000 blocks."""
        tables = {
            "scheme": "edge",
            "clients": {"data": [3e4], "gain": 1},
            "radio": {"bandwidth": 1, "coherence_time": 1},
        }
        time = eafl_des.simulate(load_with(tables, **keys)).summary["offload_time_s"]
        assert 3e4 / time == pytest.approx(np.exp(0.1) * exp1(0.1) / np.log(2), rel=0.02)

    def test_fading_slower_than_the_run_changes_nothing(self, keys):
        run = eafl_des.simulate(load_with("paper-static", radio__coherence_time=1e9, **keys))
        assert run.summary["total_time_s"] == pytest.approx(
            eafl_des.simulate("paper-static").summary["total_time_s"], rel=1e-12
        )
