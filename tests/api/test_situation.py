"""What policies see, and what they cannot change."""

import gc

import numpy as np
import pytest

import eafl_des
from tests.support import load_pair, load_with


def record_situations(scenario):
    situations = []
    run = eafl_des.simulate(scenario, selection=lambda situation: (situations.append(situation), situation.online)[1])
    return run, situations


def test_situation_has_the_time_the_progress_and_who_was_online():
    _, situations = record_situations(load_pair(outages=[{"client": "A", "start": 9.5, "end": 11}]))
    assert [(each.time, each.round, each.online.tolist()) for each in situations] == [
        (4, 1, [True, True]),
        (10, 2, [False, True]),
        (16, 3, [True, True]),
    ]
    assert [each.progress for each in situations] == pytest.approx([0, 1 / 3, 2 / 3])
    assert situations[1].estimated_duration.tolist() == [np.inf, 5]


def test_generator_advances_within_a_round_and_repeats_between_runs():
    def draw_values(seed):
        return [[each.rng.random(), each.rng.random()] for each in record_situations(load_pair(seed=seed))[1]]

    assert draw_values(1) == draw_values(1)
    assert len(np.unique([draw_values(1), draw_values(2)])) == 12


def test_gains_and_estimates_are_current():
    """Each round lies within one block of fading, so the estimates are exact."""
    keys = {"radio__coherence_time": 1e4, "training__slot": 1e4, "training__model_size": 1e7, "training__rounds": 3}
    run, situations = record_situations(load_with({}, clients__count=4, **keys))
    durations = run.timeline.query("actor.str.startswith('c') and round > 0").eval("duration = end_s - start_s")
    for situation, (_, rows) in zip(situations, durations.groupby("round"), strict=True):
        assert situation.estimated_duration == pytest.approx(rows.groupby("actor")["duration"].sum().to_numpy())
        rates = 2e7 * np.log2(1 + 2.5 * situation.gain)
        assert rows.query("activity == 'upload'")["duration"].to_numpy() == pytest.approx(1e7 / rates)


def test_changing_the_arrays_does_not_affect_the_run():
    def overwrite_arrays(situation):
        selected = situation.online.copy()
        for name in ("online", "data", "offloaded", "gain", "capacitance", "cpu", "uplink", "offline_after_round"):
            getattr(situation, name)[:] = 0
        situation.ids.reverse()
        return selected

    run = eafl_des.simulate(load_pair(), selection=overwrite_arrays)
    assert run.timeline.equals(eafl_des.simulate(load_pair()).timeline)


def test_unread_fields_are_not_computed(monkeypatch):
    scenario = load_with({}, scheme="fl", radio__coherence_time=1, training__rounds=2)
    monkeypatch.setattr(eafl_des.Scenario, "get_gains", lambda *_: pytest.fail("the gains were computed"))
    assert record_situations(scenario)[0].summary["rounds"] == 2


def test_policies_and_later_code_run_with_the_garbage_collectors_own_threshold():
    thresholds = [gc.get_threshold()]
    eafl_des.simulate(load_pair())
    eafl_des.simulate(load_pair(), selection=lambda situation: (thresholds.append(gc.get_threshold()), [0])[1])
    assert thresholds[1:] == [thresholds[0]] * 3


def test_policies_run_with_the_garbage_collector_enabled():
    states = []
    eafl_des.simulate(load_pair(), selection=lambda situation: (states.append(gc.isenabled()), situation.online)[1])
    assert states == [True] * 3


def test_exception_of_a_policy_arrives_unchanged():
    class TwoPartError(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def raise_error(situation):
        raise TwoPartError("a", "b")

    with pytest.raises(TwoPartError, match="ab"):
        eafl_des.simulate(load_pair(), selection=raise_error)


class Observer:
    def __init__(self):
        self.results = []

    def select_clients(self, situation):
        return situation.online

    def observe_round(self, result):
        self.results.append(result)


def test_round_result_has_outcomes_durations_and_energy():
    scenario = load_pair(outages=[{"client": "A", "start": 11, "end": 12}], clients__capacitance=1e-12)
    eafl_des.simulate(scenario, selection=(observer := Observer()))
    result = observer.results[1]
    assert (result.server, result.round, result.end_time, result.losses) == ("server", 2, 16, None)
    assert (result.participants.tolist(), result.outcomes.tolist()) == ([0, 1], ["dropped", "done"])
    assert (result.durations.tolist(), result.energy.tolist()) == ([1, 5], pytest.approx([4, 20]))


def test_buffered_round_result_has_each_update_with_its_staleness():
    scenario = load_pair(rounds__buffer=2, rounds__concurrency=2, training__slot=0)
    eafl_des.simulate(scenario, selection=(observer := Observer()))
    assert [(each.participants.tolist(), each.staleness.tolist()) for each in observer.results] == [
        ([0, 1], [0, 0]),
        ([0, 0], [1, 0]),
        ([1, 0], [1, 0]),
    ]
