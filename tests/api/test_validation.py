"""The checks of `validate`, tested with injected faults."""

import pytest

import eafl_des
from eafl_des.engine.coordinator import Coordinator
from eafl_des.model import formulas
from eafl_des.policies.workload import SplitWorkload
from tests.support import PAIR, load_with, run_cli, simulate_pair


def skip_one_slot(patch):
    start_job = Coordinator.start_server_job

    def start_faulty_job(coordinator, *arguments):
        coordinator.jobs.slot.duration = 0 if len(coordinator.update_counts) == 40 else 0.2
        return start_job(coordinator, *arguments)

    patch.setattr(Coordinator, "start_server_job", start_faulty_job)


def raise_uplink_rate(patch):
    rate = formulas.compute_uplink_rate
    patch.setattr(formulas, "compute_uplink_rate", lambda *arguments: 1.01 * rate(*arguments))


def stop_one_round_early(patch):
    patch.setattr(formulas.ConvergenceBound, "is_reached", staticmethod(lambda progress: progress > 0.99))


def shorten_one_training(patch):
    """No round and no total shows this."""
    assign_workload = SplitWorkload.assign_workload

    def assign_faulty_workload(*arguments):
        workload = assign_workload(*arguments)
        workload.frequency[0] /= 0.999
        return workload

    patch.setattr(SplitWorkload, "assign_workload", assign_faulty_workload)


@pytest.mark.parametrize("scenario", ["paper-dynamic", "random-churn"])
@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (skip_one_slot, "each round"),
        (raise_uplink_rate, "offload phase"),
        (stop_one_round_early, "number of rounds"),
        (shorten_one_training, "each client's training"),
    ],
)
def test_a_fault_in_the_engine_is_reported(fault, check, scenario, monkeypatch):
    assert eafl_des.validate(scenario).passed
    fault(monkeypatch)
    assert check in [each.name for each in eafl_des.validate(scenario).checks if not each.passed]
    assert run_cli("validate", scenario).exit_code == 1
    assert run_cli("run", scenario, "--no-plots").exit_code == 1


def test_a_saved_run_is_checked_by_its_timeline():
    eafl_des.simulate("paper-static").save("run", plots=False)
    assert eafl_des.validate("run").passed
    run = eafl_des.open_run("run")
    run.timeline.loc[500, "end_s"] -= 0.01
    run.save("edited", plots=False)
    assert not eafl_des.validate("edited").passed


def test_each_effect_gets_its_term():
    """The rounds take 5.9, 4 and 4 s with B offline; 6, 6 and 8 s with the model's transfers; 6, 6 and 7 s if cut."""
    run = simulate_pair(
        outages=[{"client": "B", "start": 8.9, "end": 14}], training__model_size=1e6, rounds__deadline=6
    )
    validation = eafl_des.validate(run)
    assert {term.name: term.seconds for term in validation.effects} == pytest.approx(
        {"availability": -4.1, "model_size": 6.1, "deadline": -1}
    )
    assert validation.account.set_index("term")["seconds"][["predicted", "measured"]].tolist() == pytest.approx(
        [22, 23]
    )


def test_the_breakdown_adds_up():
    terms = eafl_des.validate(load_with("stragglers", rounds__sample=10, rounds__quorum=8, plan__replan=True)).terms
    assert [term.name for term in terms if not term.is_sum] == [
        "taylor",
        "whole rounds",
        "sampling",
        "availability",
        "jitter",
        "replan",
        "quorum",
    ]
    total = terms[0].seconds
    for term in terms[1:]:
        total += 0 if term.is_sum else term.seconds
        assert not term.is_sum or term.seconds == pytest.approx(total, rel=1e-12)


@pytest.mark.parametrize("factor", [0.5, 1.001])
@pytest.mark.parametrize("scenario", ["paper-static", "random-churn"])
def test_a_wrong_offload_time_fails_the_transmit_budget(scenario, factor, monkeypatch):
    """The engine and the closed form share (33), so they agree with each other under this fault."""
    scenario = eafl_des.load(scenario)
    plan, compute_offload_time = eafl_des.plan(scenario), formulas.compute_offload_time
    monkeypatch.setattr(formulas, "compute_offload_time", lambda *arguments: factor * compute_offload_time(*arguments))
    [check] = [check for check in eafl_des.validate(eafl_des.simulate(scenario, plan)).checks if not check.passed]
    assert (check.name, check.predicted) == ("transmit power of offloads", 10)
    assert (check.measured > 10) == (factor < 1)


@pytest.mark.parametrize("factor", [0.999, 1.001])
def test_wrong_computing_powers_fail_the_computing_budget(factor, monkeypatch):
    compute_powers = formulas.compute_balanced_powers
    monkeypatch.setattr(formulas, "compute_balanced_powers", lambda *arguments: factor * compute_powers(*arguments))
    [check] = [check for check in eafl_des.validate("paper-dynamic").checks if check.name == "computing power"]
    assert not check.passed
    assert check.measured == pytest.approx(10 * factor)


def test_an_equal_split_leaves_the_share_of_a_client_without_data_unused():
    tables = {"clients": {"data": [1e6, 1e6, 0, 1e6]}, "power": {"split": "equal"}, "scheme": "fl"}
    [check] = [check for check in eafl_des.validate(tables).checks if check.name == "computing power"]
    assert check.passed
    assert check.measured == pytest.approx(7.5)


def select_first_client(situation):
    return [0]


def test_a_scenario_is_validated_with_the_given_policies():
    """With A alone, a round takes 3 s and the slot. Without offloading, B trains for 6 s."""
    validation = eafl_des.validate(PAIR, selection=select_first_client)
    assert validation.passed
    assert {term.name: term.seconds for term in validation.effects} == pytest.approx({"selection": -6})
    assert eafl_des.validate(PAIR, offloading=lambda situation: 0).terms[-1].seconds == pytest.approx(21)
    assert eafl_des.validate(PAIR, lambda parameters: 16, selection=select_first_client, draws=2).passed


def test_a_policy_that_the_run_was_not_made_with_is_rejected():
    with pytest.raises(eafl_des.InputError, match="selection=select_first_client: the run was made without"):
        eafl_des.validate(simulate_pair(), selection=select_first_client)


def select_all_given_the_round_rules(situation):
    assert (situation.constants.deadline, situation.constants.quorum) == (600, 5)
    return situation.online


@pytest.mark.parametrize(("name", "function"), [("fedcs", None), (None, select_all_given_the_round_rules)])
def test_attribution_never_calls_a_policy_without_the_round_rules(name, function):
    keys = {"rounds__deadline": 600, "rounds__quorum": 5, "training__rounds": 3}
    run = eafl_des.simulate(load_with("stragglers", policy__selection=name, **keys), selection=function)
    validation = eafl_des.validate(run)
    assert validation.passed
    assert [term.name for term in validation.effects] == ["availability", "jitter", "deadline", "quorum", "selection"]
    random_time = eafl_des.simulate(load_with("stragglers", **keys)).summary["total_time_s"]
    assert validation.effects[-1].seconds == pytest.approx(run.summary["total_time_s"] - random_time)


def test_term_that_is_measured_from_a_stalled_run_says_so():
    remarks = {term.name: term.remark for term in eafl_des.validate(eafl_des.simulate("roadside")).effects}
    assert remarks["varying_links"] == "the run is stalled with this on"
    assert remarks["replan"] == "the run is stalled with this off"
