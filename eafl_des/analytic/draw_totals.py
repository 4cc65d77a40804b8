"""Whole runs by the recurrence, for a batch of draws."""

from itertools import count

import numpy as np

from eafl_des.analytic.recurrence import Recurrence, Status, StopRule
from eafl_des.analytic.sample_paths import SamplePaths
from eafl_des.model import limits
from eafl_des.model.arrays import Array, compute_fraction


def compute_draw_totals(paths: SamplePaths, planned_bits: Array) -> dict[str, Array]:
    """Iterate the recurrence until every draw has ended.

    Args:
        paths: the draws, at time 0.
        planned_bits: L_k, of shape (draws, clients).

    Returns:
        For each key of the summary that a run measures, an array with an entry for each draw.
    """
    draw_count, total_data = len(paths.seeds), paths.clients.data.sum(1)
    recurrence, stop_rule = Recurrence(paths), StopRule(paths.settings, draw_count)
    offloads = recurrence.evaluate_offloads(planned_bits, 1, np.zeros(draw_count))
    times, energies = offloads.ends.copy(), offloads.energies.sum(1)
    statuses, round_counts, empty_counts, dropped_counts, late_counts = np.zeros((5, draw_count), int)
    lost_times, coverage_sums = np.zeros((2, draw_count))
    for round_number in count(1):
        if not len(draws := np.flatnonzero(statuses == Status.RUNNING)):
            break
        paths.advance_time(draws, times[draws])
        rounds = recurrence.evaluate_rounds(draws, np.full(len(draws), round_number), times[draws])
        jobs, is_finished = rounds.jobs, rounds.statuses == Status.RUNNING
        if is_finished.any():
            limits.ROUNDS.check_amount(round_number, "the run", "ask for fewer, or set stop.max_time")
        times[draws] = rounds.ends
        statuses[draws] = np.where(
            is_finished, stop_rule.add_rounds(draws, rounds.update_counts[None])[0], rounds.statuses
        )
        round_counts[draws] += is_finished
        empty_counts[draws] += is_finished & (rounds.update_counts == 0)
        dropped_counts[draws] += np.count_nonzero(jobs.is_dropped, axis=1)
        late_counts[draws] += np.count_nonzero(jobs.is_interrupted, axis=1) * ~rounds.is_cut
        lost_times[draws] += np.vecdot(jobs.work_times, ~jobs.is_delivered)
        energies[draws] += rounds.compute_energies().sum(1)
        coverage_sums[draws] += is_finished * compute_fraction(rounds.covered_bits, total_data[draws])
    return {
        "status": np.array([status.name.lower() for status in Status])[statuses],
        "total_time_s": times,
        "offload_time_s": offloads.ends - offloads.starts,
        "offloaded_bits": recurrence.received_bits.sum(1),
        "dropped_offloads": np.count_nonzero(offloads.jobs.is_dropped, axis=1),
        "rounds": round_counts,
        "empty_rounds": empty_counts,
        "dropped_updates": dropped_counts,
        "late_updates": late_counts,
        "lost_work_s": lost_times,
        "energy_j": energies,
        "data_coverage": coverage_sums / np.maximum(round_counts, 1),
    }
