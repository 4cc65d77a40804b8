"""The job that ended each synchronous round, measured from the timeline. Arrays have one entry per finished round."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from eafl_des.model import formulas
from eafl_des.model.actors import NO_ACTOR
from eafl_des.model.arrays import Array, Indices, Mask, divide_safely
from eafl_des.model.schemes import OffloadRule
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock
from eafl_des.results import timeline
from eafl_des.results.run import Results
from eafl_des.results.segments import compute_release_times


class JobTimes(NamedTuple):
    """The parts of a client's time in a round, in seconds, and the bits that it trained on in `nominal`."""

    bits: Array
    nominal: Array  # training without jitter
    jitter: Array
    link: Array  # download and upload
    outage: Array  # the server's wait for the client to reconnect
    delay: Array  # from the round's start to the job's: a dispatch delay, or a server that began its round later


class CriticalPath(NamedTuple):
    actor: Indices  # that ended the round; NO_ACTOR if the deadline did
    is_client: Mask
    is_dropped: Mask
    is_absent: Mask  # the actor was offline when the plan was made, and has offloaded nothing since
    is_cut: Mask  # the actor holds more data than planned, because its offload was cut short
    job: JobTimes  # of the actor, if it is a client
    peer_mean: JobTimes  # of the other clients that trained and delivered
    peer_count: Array
    absent_count: Array  # participants to which `is_absent` applies
    cut_count: Array
    saving: Array  # s by which the round would have ended sooner had the actor taken no time


def compute_critical_path(run: Results) -> CriticalPath:
    """Measure the rounds of a synchronous run. Raises InputError if it has no timeline."""
    rows, actors = timeline.to_block(run.timeline), run.scenario.actors
    rounds = _RoundReducer(rows, compute_release_times(run, rows), len(run.rounds))
    actor = pd.Index(actors.ids).get_indexer(run.rounds["held_up_by"])
    is_critical = rounds.match_rows(rows.actor, actor)
    # A client may have the id "deadline"; the deadline ended the round if that client was late or took no part.
    is_late = rounds.sum_rows(is_critical & (rows.outcome == Outcome.LATE)) > 0
    is_on_time = (rounds.sum_rows(is_critical) > 0) & ~is_late
    actor = np.where(is_on_time, actor, NO_ACTOR)
    is_critical = rounds.match_rows(rows.actor, actor)
    is_client_row = actors.is_client[rows.actor]
    is_dropped = rounds.sum_rows(is_critical & (rows.outcome == Outcome.DROPPED)) > 0

    is_training = is_client_row & (rows.activity == Activity.TRAIN)
    is_finished_training = is_training & (rows.outcome == Outcome.DONE)
    is_finished_training &= (rows.bits > 0) | (rows.end_s > rows.start_s)  # a log has no bits
    is_peer = is_client_row & rows.delivered & ~is_critical
    peer_count = rounds.sum_rows(is_peer & is_finished_training)
    job = _sum_job_times(run, rounds, is_critical & is_client_row)
    peer_sums = _sum_job_times(run, rounds, is_peer)

    is_absent, is_cut = _find_unplanned_loads(run, rows, is_training)
    return CriticalPath(
        actor=actor,
        is_client=actors.is_client[actor] & is_on_time,
        is_dropped=is_dropped,
        is_absent=rounds.sum_rows(is_critical & is_absent) > 0,
        is_cut=rounds.sum_rows(is_critical & is_cut) > 0,
        job=job,
        peer_mean=JobTimes(*(column / np.maximum(peer_count, 1) for column in peer_sums)),
        peer_count=peer_count,
        absent_count=rounds.count_actors(is_absent),
        cut_count=rounds.count_actors(is_cut),
        saving=np.where(is_on_time, _compute_saving(run, rounds, is_critical, is_finished_training), np.nan),
    )


class _RoundReducer:
    """Reduces the rows that a mask selects to one value per finished round."""

    def __init__(self, rows: TimelineBlock, release_times: Array, round_count: int) -> None:
        self.rows, self.release_times, self._finished = rows, release_times, slice(1, round_count + 1)
        self._size = max(int(rows.round.max(initial=0)), round_count) + 1

    def match_rows(self, column: Array, value_by_round: Array) -> Mask:
        padded = np.full(self._size, -1, column.dtype)
        padded[self._finished] = value_by_round
        return np.asarray(column == padded[self.rows.round])

    def sum_rows(self, selection: Mask | Indices, values: Array | None = None) -> Array:
        """`values` has one entry per selected row. Without it, the rows are counted."""
        return np.bincount(self.rows.round[selection], values, self._size)[self._finished]

    def sum_durations(self, selection: Mask) -> Array:
        return self.sum_rows(selection, self.rows.end_s[selection] - self.rows.start_s[selection])

    def find_maximum(self, selection: Mask, column: Array) -> Array:
        maxima = np.zeros(self._size)
        np.maximum.at(maxima, self.rows.round[selection], column[selection])
        return maxima[self._finished]

    def count_actors(self, selection: Mask) -> Array:
        indices = np.flatnonzero(selection)
        return self.sum_rows(indices[~pd.Index(self.get_job_keys(indices)).duplicated()])

    def sum_delays(self, selection: Mask, round_starts: Array) -> Array:
        starts = pd.Series(self.rows.start_s[selection]).groupby(self.get_job_keys(selection)).min()
        round_numbers = starts.index.to_numpy() >> 32
        sums, counts = (np.bincount(round_numbers, each, self._size)[self._finished] for each in (starts, None))
        return np.asarray(sums - counts * round_starts)

    def get_job_keys(self, selection: Mask | Indices) -> Indices:
        return self.rows.round[selection].astype(np.int64) << 32 | self.rows.actor[selection]

    def find_kth_finish(self, is_counted: Mask, ranks: Indices) -> Array:
        """Return the `ranks`-th smallest finish time, from 1, of the jobs with a counted row; inf if too few."""
        rows = self.rows
        finishes = pd.Series(rows.end_s).groupby(self.get_job_keys(rows.round >= 0)).max()
        finishes = finishes.loc[self.get_job_keys(is_counted)]
        round_numbers = finishes.index.to_numpy() >> 32
        times = np.append(finishes.to_numpy()[np.lexsort((finishes.to_numpy(), round_numbers))], np.inf)
        counts = np.bincount(round_numbers, minlength=self._size)
        positions = (counts.cumsum() - counts)[self._finished] + ranks - 1
        positions = np.where(ranks <= counts[self._finished], positions, -1)
        return np.asarray(np.where(ranks > 0, times[positions], 0))


def _sum_job_times(run: Results, rounds: _RoundReducer, selection: Mask) -> JobTimes:
    """Sum over the selected jobs. A training that did not finish counts with the part that it had time for."""
    rows = rounds.rows
    is_training = selection & (rows.activity == Activity.TRAIN)
    training = rounds.sum_durations(is_training)
    is_last_segment = is_training & (rows.outcome != Outcome.PAUSED) & (rows.end_s > rows.start_s)
    bits, nominal, delay = rounds.sum_rows(is_last_segment, rows.bits[is_last_segment]), training, 0 * training
    is_logged = "source" in run.summary  # the durations come from a log, which has no CPU frequencies
    if not is_logged:
        full_time = np.zeros(len(training))
        for indices in np.array_split(np.flatnonzero(is_last_segment), 8):  # in chunks, to bound the temporary arrays
            full_time += rounds.sum_rows(indices, _compute_nominal_times(run, rows, indices))
        nominal = np.minimum(full_time, training) if run.scenario.clients.jitter.any() else training
        bits = bits * divide_safely(np.minimum(nominal, full_time), full_time)
    if is_logged or run.scenario.deployment:
        delay = rounds.sum_delays(selection, run.rounds["start_s"].to_numpy())
    is_wait = selection & (rows.outcome != Outcome.DONE)
    outage = rounds.sum_rows(is_wait, rounds.release_times[is_wait] - rows.end_s[is_wait])
    return JobTimes(bits, nominal, training - nominal, rounds.sum_durations(selection & ~is_training), outage, delay)


def _compute_nominal_times(run: Results, rows: TimelineBlock, selection: Indices) -> Array:
    """Return the time that the whole training of each selected row takes without jitter."""
    clients, client_indices = run.scenario.clients, rows.actor[selection]
    if clients.cpu is None:  # the frequency follows from the power that the client was given in this round
        power = rows.energy_j[selection] / (rows.end_s[selection] - rows.start_s[selection])
        frequency = formulas.compute_cpu_frequency(power, clients.capacitance[client_indices])
    else:
        frequency = clients.cpu[client_indices]
    return formulas.compute_training_time(rows.bits[selection], frequency, run.scenario.settings.training.cycles)


def _find_unplanned_loads(run: Results, rows: TimelineBlock, is_training: Mask) -> tuple[Mask, Mask]:
    """Return the training rows of clients that were absent at planning, and of those whose offload was cut short."""
    data, actor_count = run.plan.data, len(run.scenario.actors)
    absent_from, cut_from = np.full((2, actor_count), np.inf)  # the load in bits from which each applies
    if run.scenario.settings.preset.offloading is not OffloadRule.NOTHING and run.plan.method != "given":
        absent = np.flatnonzero(~run.clients["online_at_start"].to_numpy() & (data > 0))
        absent_from[absent] = data[absent] * (1 - 1e-9)
    cut = rows.actor[(rows.activity == Activity.OFFLOAD) & (rows.outcome == Outcome.DROPPED)]
    cut = cut[run.plan.bits[cut] > 0]
    cut_from[cut] = data[cut] * (1 + 1e-9) - run.plan.bits[cut]
    return is_training & (rows.bits >= absent_from[rows.actor]), is_training & (rows.bits >= cut_from[rows.actor])


def _compute_saving(run: Results, rounds: _RoundReducer, is_critical: Mask, is_finished_training: Mask) -> Array:
    """Close each round again with the critical job taking no time, and every other duration unchanged."""
    rows, times = rounds.rows, rounds.release_times
    is_client_row = run.scenario.actors.is_client[rows.actor]
    is_work = is_client_row | (rows.activity == Activity.TRAIN)
    is_peer = (
        is_client_row & ~is_critical & rounds.match_rows(rows.server, rounds.find_maximum(is_critical, rows.server))
    )
    peer_end = rounds.find_maximum(is_peer, times)
    if quorum := run.scenario.settings.rounds.quorum:  # of the critical actor's server
        is_update = is_finished_training & rows.delivered
        missing_count = quorum - rounds.sum_rows(is_update & is_critical)
        peer_end = np.minimum(peer_end, rounds.find_kth_finish(is_update & is_peer, missing_count))
    other_end = rounds.find_maximum(is_work & ~is_peer & ~is_critical, times)
    close = np.maximum.reduce([peer_end, other_end, run.rounds["start_s"].to_numpy()])
    return np.asarray(np.maximum(rounds.find_maximum(is_critical, times) - close, 0))
