"""Collects finished work, and passes it on as blocks of the timeline."""

from collections.abc import Callable

from eafl_des.engine.assignment import Assignment
from eafl_des.engine.server import ServerProcess
from eafl_des.engine.timeline_rows import Row, build_block
from eafl_des.model.timeline import Outcome, TimelineBlock

BLOCK_ROW_COUNT = 1 << 14


class Recorder:
    """The rows are in the order in which the work is recorded."""

    def __init__(self, sink: Callable[[TimelineBlock], None]) -> None:
        self._sink = sink
        self._assignments: list[Assignment] = []
        self._server_rows: dict[int, Row] = {}  # by the index of the job
        self._job_count = 0

    def record_assignment(self, assignment: Assignment, round_number: int, server_index: int = 0) -> None:
        assignment.round_number, assignment.server_index = round_number, server_index
        self._assignments.append(assignment)
        self._job_count += len(assignment.end_times)

    def record_server_job(self, process: ServerProcess, round_number: int) -> None:
        """Record the job that `process` has just finished."""
        job, is_delivered, energy = process.job, not process.is_cut, 0.0  # a server's energy is not modeled
        outcome, bits = (Outcome.DONE, job.bits) if is_delivered else (Outcome.CUT, process.count_cut_bits())
        self._server_rows[self._job_count] = (
            process.actor_index,
            round_number,
            job.activity,
            process.start_time,
            process.end_time,
            outcome,
            bits,
            energy,
            process.model_version,
            is_delivered,
            process.server_index,
        )
        self._job_count += 1

    def flush_if_full(self) -> None:
        """This is separate from recording, so that the rows of a synchronous round stay in one block."""
        if self._job_count >= BLOCK_ROW_COUNT:
            self.flush_rows()

    def flush_rows(self) -> None:
        if self._job_count:
            self._sink(build_block(self._assignments, self._server_rows))
        self._assignments, self._server_rows, self._job_count = [], {}, 0
