"""The closed form for several servers: each follows the paper's, and all wait for the cloud after each interval."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.scenario.cells import count_max_updates, set_round_count
from eafl_des.scenario.scenario import Scenario
lazy from eafl_des.analytic.closed_form import Prediction


def predict_hierarchy(scenario: Scenario, predict_cell: Callable[[Scenario], Prediction]) -> Prediction:
    """Return the prediction for the whole run. It counts whole rounds and exact offload times, so it has no terms."""
    settings, interval_lengths = scenario.settings, _list_interval_lengths(scenario)
    round_count = sum(interval_lengths)
    cells = [replace(cell, settings=set_round_count(cell.settings, round_count or 1)) for cell in scenario.cells]
    predictions = list(map(predict_cell, cells))
    lengths = np.full((len(cells), round_count), settings.training.slot)  # a server without clients has only its slot
    for row, prediction in zip(lengths, predictions):
        row[: len(prediction.round_lengths)] = prediction.round_lengths[:round_count]
    cloud_time = settings.cloud.slot + 2 * settings.cloud.compute_transfer_time(settings.training.model_size)

    offload_times = np.array([prediction.offload_time for prediction in predictions])
    delays: Array = offload_times[:, None]  # of each server's first round after the start of the interval
    total, durations = 0.0, [np.empty(0)]
    for block in np.split(lengths, np.cumsum(interval_lengths)[:-1], axis=1) if round_count else ():
        end_times = delays + block.cumsum(1)
        last_end_times = end_times.max(0)
        last_end_times[-1] += cloud_time
        durations.append(last_end_times - np.hstack([delays, end_times[:, :-1]]).min(0))
        total, delays = total + last_end_times[-1], 0 * delays
    return Prediction(
        formula_time=float(total),
        taylor=0.0,
        whole_rounds=0.0,
        sampling=0.0,
        offload_time=float(offload_times.max()),
        round_lengths=np.concatenate(durations),
        sending=np.sum([prediction.sending for prediction in predictions], axis=0),
        training=np.sum([prediction.training for prediction in predictions], axis=0),
    )


def _list_interval_lengths(scenario: Scenario) -> list[int]:
    """Return the number of rounds before each cloud aggregation, until training ends or every client has left."""
    assert scenario.deployment
    settings, bound, is_online_at_start = (
        scenario.settings,
        scenario.settings.training.convergence_bound,
        scenario.is_initially_online,
    )
    servers, last_rounds = (
        scenario.deployment.first_servers[is_online_at_start],
        scenario.clients.offline_after_round[is_online_at_start],
    )
    interval_lengths: list[int] = []
    progress, round_number, update_count, next_departure = 0.0, 0, 0, 0.0
    while not bound.is_reached(progress) and round_number < last_rounds.max(initial=0):
        length = min(settings.cloud.interval, bound.count_remaining_rounds(progress, count_max_updates(scenario)))
        interval_lengths.append(length)
        for _ in range(length):
            if (round_number := round_number + 1) > next_departure:
                is_present = last_rounds >= round_number
                update_count = int(
                    np.bincount(servers[is_present]).clip(max=settings.rounds.sample or len(servers)).sum()
                )
                next_departure = last_rounds[is_present].min(initial=np.inf)
            progress += bound.compute_progress(update_count)
    return interval_lengths
