"""Checks that the intervals of a log form synchronous rounds, and reduces them to attempts."""

from collections.abc import Sequence

import numpy as np

from eafl_des.model import limits
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.errors import InputError, format_value
from eafl_des.model.measured_log import STAGES, TRAINING_STAGE, Attempts, MeasuredLog
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.model.timeline import ACTIVITIES, Activity, Outcome, TimelineBlock

MIN_CLOCK_OFFSET = 1500.0  # s; time zones differ by at least 30 minutes
_REPEATED_ACTIVITY = (
    "are the same activity of one round; remove or merge one. A log must have synchronous rounds at one server"
)
_DURATIONS_REMEDY = "correct the clock, or log durations instead of times"


class LogRows:
    """The rows of a log, sorted by round, actor and time. Offloads have round 0, and `lines` are line numbers."""

    def __init__(self, ids: Sequence[str], *columns: Array) -> None:
        """`columns` are the lines, actor indices, round numbers, activities, starts, ends and outcomes."""
        _, actors, round_numbers, activities, starts, ends, _ = columns
        self.ids, self._columns = ids, columns
        self._select_rows(np.lexsort((activities, ends, starts, actors, round_numbers)))
        self._round_count = int(round_numbers.max())
        limits.ROUNDS.check_amount(self._round_count, "the log", "import a part of it")

    def _select_rows(self, selection: Mask | Indices) -> None:
        self._columns = tuple(column[selection] for column in self._columns)
        self.lines, self.actors, self.rounds, self.activities, self.starts, self.ends, self.outcomes = self._columns
        self._is_work = (self.actors < len(self.ids)) & (self.rounds > 0)
        # A group is the rows of one actor in one round.
        is_first = (np.diff(self.actors, prepend=-1) != 0) | (np.diff(self.rounds, prepend=-1) != 0)
        self._groups, self._firsts = is_first.cumsum() - 1, np.flatnonzero(is_first)
        self._lasts = np.append(self._firsts[1:], len(is_first)) - 1

    def build_log(self, notes: Sequence[str]) -> MeasuredLog:
        """Return the log. Raises InputError if the rows do not form synchronous rounds."""
        self._check_rounds_have_clients()
        self._check_clocks()
        clipped_count = self._clip_lost_work()
        self._check_sequences()
        round_starts = self._reduce_by_round(np.minimum, self.starts)[1:]
        self._check_round_overlap(round_starts)
        if clipped_count:
            notes = [*notes, f"Lost work that outlasts its round is cut at the round's end ({clipped_count:,} rows)."]

        is_slot = self.activities == Activity.AGGREGATE
        work_ends = self._reduce_by_round(np.maximum, self.ends, ~is_slot)[1:]
        slots = np.maximum(np.append(round_starts[1:], self.ends.max()) - work_ends, 0)
        known_slots = slots if is_slot[self.rounds == self._round_count].any() else slots[:-1]
        server_ends = self._reduce_by_round(np.maximum, self.ends, self.actors == len(self.ids))[1:]
        aggregation_starts = self._reduce_by_round(np.minimum, self.starts, is_slot)[1:]
        has_dropout = np.bincount(self.rounds, self.outcomes == Outcome.DROPPED)[1:] > 0
        drop_waits = np.where(has_dropout & np.isfinite(aggregation_starts), aggregation_starts - work_ends, 0)
        firsts = self._firsts[self._is_work[self._firsts]]
        return MeasuredLog(
            ids=self.ids,
            rows=self._build_block(),
            attempts=self._build_attempts(round_starts),
            client_indices=self.actors[firsts],
            round_numbers=self.rounds[firsts],
            stages=tuple(
                index for index, stage in enumerate(STAGES) if index == TRAINING_STAGE or stage in self.activities
            ),
            round_starts=round_starts,
            server_times=np.maximum(server_ends - round_starts, 0),
            slots=slots,
            drop_waits=drop_waits.clip(0, slots),
            mean_slot=float(known_slots.sum() / max(len(known_slots), 1)),
            notes=tuple(notes),
        )

    def _reduce_by_round(self, operation: np.ufunc, values: Array, mask: Mask | None = None) -> Array:
        """Return the minimum or maximum for each round from 0, which is infinite for a round without rows."""
        selection = slice(None) if mask is None else mask
        results = np.full(self._round_count + 1, np.inf if operation is np.minimum else -np.inf)
        operation.at(results, self.rounds[selection], values[selection])
        return results

    def _describe_row(self, row: int | np.integer) -> str:
        actor = format_value(self.ids[self.actors[row]]) if self.actors[row] < len(self.ids) else "the server"
        times = f"{self.starts[row]:.9g} s to {self.ends[row]:.9g} s"
        return f"line {self.lines[row]} ({ACTIVITIES[self.activities[row]]} of {actor}, {times})"

    def _check_rounds_have_clients(self) -> None:
        if not self._is_work.any():
            raise InputError("no client downloads, trains or uploads in this log; add those rows")
        has_clients = np.isin(self.rounds, self.rounds[self._is_work]) | (self.rounds == 0)
        if not has_clients.all():
            row = has_clients.argmin()
            raise InputError(f"{self._describe_row(row)}: its round has no row of a client; add those, or remove it")

    def _check_clocks(self) -> None:
        """Refuse an idle time within a round that is longer than both `MIN_CLOCK_OFFSET` and any of its activities."""
        rows = np.flatnonzero(self._is_work)
        rows = rows[np.lexsort((self.starts[rows], self.rounds[rows]))]
        rounds, longest = self.rounds[rows], self._reduce_by_round(np.maximum, self.ends - self.starts, self._is_work)
        shifts = rounds * self.ends.max()  # so that one running maximum serves all rounds
        gaps = (self.starts[rows] + shifts)[1:] - np.maximum.accumulate(self.ends[rows] + shifts)[:-1]
        is_offset = (np.diff(rounds) == 0) & (gaps > np.maximum(MIN_CLOCK_OFFSET, longest[rounds[1:]]))
        if is_offset.any():
            index = int(is_offset.argmax())
            row, other, order = rows[index + 1], rows[index], "after"
            if (rounds[: index + 1] == rounds[index]).sum() < (rounds[index + 1 :] == rounds[index]).sum():
                row, other, order = other, row, "before"
            raise InputError(
                f"{self._describe_row(row)} is {gaps[index] / 3600:.3g} h {order} other work of its round, such as "
                f"{self._describe_row(other)}, so the two clocks seem to differ; {_DURATIONS_REMEDY}"
            )

    def _clip_lost_work(self) -> int:
        """End lost attempts with their round, and give only their last row the outcome. Return the rows changed."""
        is_failure = self._is_work & np.isin(self.outcomes, (Outcome.DROPPED, Outcome.LATE))
        outcomes = np.maximum.reduceat(self.outcomes * is_failure, self._firsts)[self._groups]
        is_lost, is_slot = outcomes != Outcome.DONE, self.activities == Activity.AGGREGATE
        starts = self._reduce_by_round(np.minimum, self.starts)
        closes = np.minimum(np.append(starts[1:], np.inf), self._reduce_by_round(np.minimum, self.starts, is_slot))
        closes = np.maximum(
            closes, np.maximum(starts, self._reduce_by_round(np.maximum, self.ends, ~is_lost & ~is_slot))
        )
        closes = closes[self.rounds]
        is_clipped = is_lost & (self.ends > add_time_tolerance(closes))
        is_kept = ~is_clipped | (self.starts < closes)
        is_kept[self._firsts] = True
        for times in (self.starts, self.ends):
            np.minimum(times, closes, out=times, where=is_clipped)
        self.outcomes[is_failure | (self.actors >= len(self.ids))] = Outcome.DONE
        self._select_rows(is_kept)
        lasts = self._lasts[is_lost[is_kept][self._lasts]]
        self.outcomes[lasts] = outcomes[is_kept][lasts]
        return int(is_clipped.sum())

    def _check_sequences(self) -> None:
        """An attempt's rows must be disjoint, in the order of `STAGES`, and end with the log's last stage."""
        is_pair = (np.diff(self._groups) == 0) & (self.actors[1:] < len(self.ids))
        is_resumed, steps = self.outcomes[:-1] == Outcome.PAUSED, np.diff(self.activities)
        is_overlap = is_pair & (self.ends[:-1] > add_time_tolerance(self.starts[1:]))
        is_pair &= self._is_work[1:]
        for mask, reason in (
            (is_pair & (steps == 0) & ~is_resumed, _REPEATED_ACTIVITY),
            (is_overlap, "overlap, but a client does one thing at a time; correct the times"),
            (is_pair & (steps < 0), f"are not in the order download, train, upload; {_DURATIONS_REMEDY}"),
        ):
            if mask.any():
                row = mask.argmax()
                raise InputError(f"{self._describe_row(row)} and {self._describe_row(row + 1)} {reason}")
        lasts, last_activity = self._lasts[self._is_work[self._lasts]], self.activities[self._is_work].max()
        is_unfinished = (self.activities[lasts] != last_activity) & (self.outcomes[lasts] == Outcome.DONE)
        is_unfinished |= self.outcomes[lasts] == Outcome.PAUSED
        if is_unfinished.any():
            raise InputError(
                f"{self._describe_row(lasts[is_unfinished.argmax()])} is the client's last row of that round, and no "
                f"finished {ACTIVITIES[last_activity]} follows; add that row, or give the outcome dropped or late"
            )

    def _check_round_overlap(self, round_starts: Array) -> None:
        next_starts = np.append(round_starts, np.inf)[self.rounds]
        is_top_up = (self.rounds == 0) & (self.starts >= next_starts)
        is_overlap = (self.ends > add_time_tolerance(next_starts)) & ~is_top_up
        if is_overlap.any():
            row = is_overlap.argmax()
            other = ((self.rounds == self.rounds[row] + 1) & (self.starts == next_starts[row])).argmax()
            raise InputError(
                f"{self._describe_row(row)} ends after the next round has started, with {self._describe_row(other)}. "
                f"Rounds must not overlap; give an unused update the outcome late, or {_DURATIONS_REMEDY}"
            )

    def _build_attempts(self, round_starts: Array) -> Attempts:
        rows = np.flatnonzero(self._is_work)
        attempts, stages = self._groups[rows], self.activities[rows] - Activity.DOWNLOAD
        is_attempt = self._is_work[self._firsts]
        starts, ends = np.full((2, len(self._firsts), len(STAGES)), np.nan)
        with np.errstate(invalid="ignore"):
            np.fmin.at(starts, (attempts, stages), self.starts[rows])
            np.fmax.at(ends, (attempts, stages), self.ends[rows])
        starts, ends, lasts = starts[is_attempt], ends[is_attempt], self._lasts[is_attempt]
        previous_ends = np.fmax.accumulate(np.column_stack([round_starts[self.rounds[lasts] - 1], ends[:, :-1]]), 1)
        delays, durations = np.fmax(starts - previous_ends, 0), np.fmax(ends - starts, 0)
        delays[starts <= add_time_tolerance(previous_ends)] = 0
        return Attempts(delays, durations, self.outcomes[lasts], self.activities[lasts] - Activity.DOWNLOAD)

    def _build_block(self) -> TimelineBlock:
        unknown, rounds = np.full(len(self.starts), np.nan), self.rounds.astype(np.int32)
        is_delivered = self.outcomes[self._lasts][self._groups] == Outcome.DONE
        return TimelineBlock(
            *(self.actors.astype(np.int32), rounds, self.activities, self.starts, self.ends, self.outcomes),
            *(unknown, unknown, np.maximum(rounds - 1, 0), is_delivered, np.zeros(len(rounds), np.int16)),
        )
