import numpy as np
import pytest

import eafl_des
from eafl_des import InputError
from tests.measured.support import CUT_AT_SEVEN, HEADER, THREE_CLIENTS, import_text, replay_total

OFFLOADING = {"scheme": "eafl", "clients.data": "100 Mb", "clients.uplink": "25 Mb/s", "server.cpu": "25 GHz"}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (None, 19),
        ({"rounds.quorum": 2}, 6 + 1 + 5),
        ({"rounds.deadline": "7 s"}, 7 + 1 + 7),
        ({"rounds.deadline": "3.5 s"}, 3.5 + 1 + 3.5),  # the empty round is not repeated
        ({"training.rounds": 1}, 11),
        ({"training.slot": 0.25}, 10.25 + 8.25),
        ({"durations.training_scale": 0.5}, 5 + 1 + 4),
        ({"stop.max_time": 12}, 12),
        # c sends half its data in 2 s, and the server trains on it for 1 s a round.
        (OFFLOADING | {"clients.offload": [0, 0, "50 Mb"]}, 2 + 6 + 1 + 8),
        (OFFLOADING | {"clients.offload": [0, "50 Mb", "25 Mb"]}, 2 + 7.5 + 1 + 5),
        (OFFLOADING | {"clients.offload": "100 Mb"}, 4 + 6 + 1 + 6),
    ],
)
def test_what_if_totals(tmp_path, overrides, expected):
    import_text(tmp_path, THREE_CLIENTS).save(tmp_path / "run", plots=False)
    assert replay_total(tmp_path / "run", overrides) == pytest.approx(expected, rel=1e-12)


def test_client_table_may_list_the_ids_in_another_order(tmp_path):
    overrides = OFFLOADING | {"clients.id": ["c", "a", "b"], "clients.offload": ["50 Mb", 0, 0]}
    assert replay_total(import_text(tmp_path, THREE_CLIENTS), overrides) == pytest.approx(17)


def test_planned_offloading_states_its_assumptions_and_claims_no_gap(tmp_path):
    summary = eafl_des.replay(import_text(tmp_path, THREE_CLIENTS), OFFLOADING).summary
    assert summary["total_time_s"] < 19 and summary["data_coverage"] == 1 and summary["plan_gap"] is None
    assert "server.cpu = 25 GHz" in summary["notes"][-1]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [(None, 15), ({"rounds.deadline": 7}, 15), ({"rounds.deadline": 5}, 11), ({"rounds.quorum": 2}, 12)],
)
def test_cut_work_answers_questions_within_its_bound(tmp_path, overrides, expected):
    assert replay_total(import_text(tmp_path, CUT_AT_SEVEN), overrides) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"rounds.deadline": 7.01}, "in round 1, client 'c' was late, .* needs more than 7 s"),
        ({"rounds.quorum": 3}, "in round 1, client 'c' was late"),
        (OFFLOADING | {"clients.offload": [0, 0, "50 Mb"], "rounds.deadline": 7}, "needs more than 3.5 s"),
        ({"scheme": "eafl"}, "needs the size of each client's data"),
        ({"scheme": "coded"}, "does not apply to measured durations"),
        ({"training.rounds": 3}, "the log has 2 rounds"),
        ({"rounds.sample": 2}, r"rounds\.sample: a replay has the log's participants"),
        ({"clients.count": 4}, "the scenario has 4 clients and the log 3"),
        ({"clients.jitter": 0.1}, r"clients\.jitter does not apply"),
        ({"training.epochs": 2}, r"training\.epochs does not apply"),
        ({"rounds.buffer": 2}, r"rounds\.buffer does not apply"),
    ],
)
def test_questions_that_the_log_cannot_answer_are_refused(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        eafl_des.replay(import_text(tmp_path, CUT_AT_SEVEN), overrides)


def test_client_that_is_cut_during_its_dispatch_delay_does_no_work(tmp_path):
    run = import_text(tmp_path, HEADER + "a,1,train,0,2,\nb,1,train,5,6,\n")
    rows = eafl_des.replay(run, {"rounds.quorum": 1}).timeline.query("actor == 'b'")
    assert rows[["start_s", "end_s", "outcome"]].values.tolist() == [[2, 2, "late"]]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [(None, 21), ({"rounds.quorum": 2}, 7), ({"rounds.quorum": 3}, 21), ({"rounds.deadline": 9}, 10)],
)
def test_wait_for_a_dropped_client_ends_with_the_quorum_or_the_deadline(tmp_path, overrides, expected):
    rows = "a,1,train,0,4,\nb,1,train,0,6,\nc,1,train,0,3,dropped\nserver,1,aggregate,20,21,\n"
    assert replay_total(import_text(tmp_path, HEADER + rows), overrides) == expected


@pytest.mark.parametrize("seed", range(12))
def test_random_logs_replay_to_their_order_statistics(tmp_path, seed):
    generator, lines, rounds, now = np.random.default_rng(seed), [], [], 0.0
    for round_number in range(1, 6):
        clients = generator.choice(7, generator.integers(1, 7), replace=False)
        # Multiples of 0.5 s give ties and stages that take no time. Columns alternate between delays and durations.
        times = (generator.integers(0, 5, (len(clients), 6)) / 2).cumsum(1)
        times -= times.min()
        is_dropped = generator.random(len(clients)) < 0.2
        for client, row, dropped in zip(clients, now + times, is_dropped):
            for stage, activity in enumerate(("download", "train", "upload")):
                outcome = "dropped" * int(dropped and activity == "upload")
                lines.append(f"c{client},{round_number},{activity},{row[2 * stage]},{row[2 * stage + 1]},{outcome}")
        slot = generator.integers(1, 4) / 2 * (round_number < 5)
        rounds.append((times[:, -1], is_dropped, slot))
        now += times.max() + slot
    run = import_text(tmp_path, HEADER + "\n".join(generator.permutation(lines)))
    assert replay_total(run) == run.summary["total_time_s"] == now
    quorum, deadline = int(generator.integers(1, 4)), generator.integers(6, 16) / 2
    expected = sum(
        min(ends.max(), deadline, *np.sort(ends[~is_dropped])[quorum - 1 : quorum]) + slot
        for ends, is_dropped, slot in rounds
    )
    assert replay_total(run, {"rounds.quorum": quorum, "rounds.deadline": deadline}) == pytest.approx(expected)
