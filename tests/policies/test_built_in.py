"""The built-in selection policies, against worked examples."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import eafl_des
from eafl_des.model.learner import ClientLosses
from eafl_des.policies.oort import Oort
from eafl_des.policies.power_of_choice import PowerOfChoice
from tests.support import load_with


def make_situation(data, selection_size, round_number=1, seed=0, **fields):
    data = np.array(data, float)
    return SimpleNamespace(
        data=data,
        offloaded=0 * data,
        online=np.ones(len(data), bool),
        selection_size=selection_size,
        round=round_number,
        rng=np.random.default_rng(seed),
        **fields,
    )


def observe_round(oort, round_number, participants, durations, losses=None):
    participants = np.array(participants)
    delivered, durations = np.ones(len(participants), bool), np.array(durations, float)
    oort.observe_round(
        SimpleNamespace(
            round=round_number, participants=participants, durations=durations, delivered=delivered, losses=losses
        )
    )


def make_trained_oort():
    oort = Oort(exploration=0)
    oort.select_clients(make_situation([10, 20, 30], 3))
    observe_round(oort, 1, [0], [1])
    observe_round(oort, 2, [1, 2], [1, 2])
    return oort


def test_oort_scores():
    """The utilities are clipped at 29.6 and scaled to 0, 10/19.6 and 1. T is 1 s, so the third is penalized by 1/4."""
    old_bonus, new_bonus = math.sqrt(0.1 * math.log(3)), math.sqrt(0.1 * math.log(3) / 2)
    expected = [old_bonus, 10 / 19.6 + new_bonus, (1 + new_bonus) / 4]
    assert make_trained_oort().compute_scores(np.arange(3), 3) == pytest.approx(expected)


def test_oort_draws_by_score_within_the_cutoff():
    """The scores are 0.331, 0.745 and 0.309. For one slot only the best is within 0.7 of the cut-off; for two, all."""
    oort = make_trained_oort()
    assert {oort.select_clients(make_situation([10, 20, 30], 1, 3, seed)).item() for seed in range(30)} == {1}
    first = [oort.select_clients(make_situation([10, 20, 30], 2, 3, seed))[0] for seed in range(1000)]
    assert np.bincount(first) / 1000 == pytest.approx(np.array([0.331, 0.745, 0.309]) / 1.385, abs=0.04)


def test_oort_utility_is_samples_times_rms_loss():
    oort = Oort()
    oort.select_clients(make_situation([9, 9, 9], 3))
    observe_round(oort, 1, [0, 1, 2], [1, 1, 1], ClientLosses(np.array([1, 2, 2]), None, np.array([4.0, 1.0, 2.0])))
    assert oort.compute_scores(np.arange(3), 1).tolist() == [1, 0, 1]


def test_oort_exploration_decays_to_its_floor_and_the_pacer_relaxes():
    oort, untried_counts, tried = Oort(), [], set()
    for round_number in range(1, 81):
        selected = oort.select_clients(make_situation(np.ones(9000), 100, round_number, round_number))
        untried_counts.append(len(set(selected) - tried))
        tried |= set(selected)
        observe_round(oort, round_number, selected, np.ones(100))
        assert oort.duration_percentile == 10 + 5 * max(round_number // 20 - 1, 0)
    assert untried_counts[1:] == pytest.approx([max(90 * 0.95**index, 20) for index in range(1, 80)], abs=1)


@pytest.mark.parametrize(("deadline", "expected"), [(5.5, "b"), (6.5, "ab"), (9, "ab"), (9.5, "abc"), (14, "abcd")])
def test_fedcs_fills_the_deadline(deadline, expected):
    """Downloads take 1 s. Θ is 2 + 1 after b, max(3, 1) + 2.5 after a, 7 + 1 after c, and 8 + 4 after d."""
    clients = {"id": list("abcd"), "data": [1, 2, 7, 3], "cpu": 1, "downlink": 1, "uplink": [0.4, 1, 1, 0.25]}
    training = {"cycles_per_bit": 1, "rounds": 1, "model_size": 1}
    scenario = load_with(
        {"clients": clients, "training": training}, scheme="fl", rounds__deadline=deadline + 1e-3 * (deadline == 6.5)
    )
    run = eafl_des.simulate(load_with(scenario, policy__selection="FedCS"))
    assert "".join(run.clients.query("rounds == 1")["id"]) == expected


def test_power_of_choice_keeps_the_highest_losses_of_candidates_drawn_by_size():
    """Client 0 has the highest loss, and is one of two candidates with probability 1/4 + 1/4 · 1/3 + 1/2 · 1/2."""

    def compute_losses(indices):
        return ClientLosses(None, np.array([3.0, 2.0, 1.0])[indices], None)

    situations = (make_situation([1, 1, 2], 1, seed=seed, compute_losses=compute_losses) for seed in range(2000))
    shares = np.bincount([PowerOfChoice().select_clients(each).item() for each in situations], minlength=3) / 2000
    assert shares == pytest.approx([7 / 12, 5 / 12, 0], abs=0.03)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"policy.selection": "fedcs"}, "rounds.deadline"),
        ({"policy.selection": "oort"}, "needs rounds.sample"),
        ({"policy.selection": "ort"}, "did you mean 'oort'"),
        ({"policy.selection": "power-of-choice", "rounds.sample": 2}, r"\[learning\]"),
        ({"policy.selection": "oort", "rounds.sample": 2, "policy.options.exploraton": 1}, "'exploration'"),
        ({"policy.selection": "oort", "rounds.sample": 2, "policy.options.exploration": 2}, "from 0 to 1"),
        ({"policy.selection": "oort", "rounds.buffer": 2}, "rounds.concurrency"),
    ],
)
def test_invalid_policy_settings_are_refused(keys, message):
    with pytest.raises(eafl_des.InputError, match=message):
        eafl_des.simulate(eafl_des.load("four-clients", keys))


@pytest.mark.parametrize("keys", [{"rounds__sample": 5}, {"rounds__buffer": 5, "rounds__concurrency": 5}])
def test_oort_is_faster_than_random_selection_among_stragglers(keys):
    scenario = load_with("stragglers", scheme="fl", **keys)
    random_run, oort_run = (
        eafl_des.simulate(load_with(scenario, policy__selection=name)) for name in ("random", "oort")
    )
    assert oort_run.summary["total_time_s"] < 0.7 * random_run.summary["total_time_s"]
