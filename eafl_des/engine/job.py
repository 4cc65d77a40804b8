"""Jobs, and the interface of the resources that serve them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from eafl_des.engine.assignment import Assignment, Segment
from eafl_des.engine.kernel import Timer
from eafl_des.model.arrays import Array
from eafl_des.model.timeline import Activity, Outcome


@dataclass(slots=True, eq=False)
class JobBatch:
    """One activity for each client of an assignment, as columns."""

    activity: Activity
    resource: Resource
    work: Sequence[float]  # in the resource's unit: bits or seconds
    bits: Array  # to train on, or to transfer
    power: Array  # W
    rates: Sequence[float] = ()  # of transfers, in bit/s, if nothing shares or varies the link

    def slice_job(self, position: int) -> JobBatch:
        """Return the batch of one client."""
        own = slice(position, position + 1)
        return JobBatch(self.activity, self.resource, self.work[own], self.bits[own], self.power[own], self.rates[own])


class Job:
    """A client's current activity, with the work that remains of it. Each client reuses one instance."""

    __slots__ = (
        "actor_index",
        "assignment",
        "batch",
        "index",
        "is_uniform",
        "position",
        "start_time",
        "suspended_work",
        "timer",
    )
    batch: JobBatch
    index: int  # within the assignment
    position: int  # within the batch
    start_time: float  # of the current segment

    def __init__(self, actor_index: int, timer: Timer) -> None:
        self.actor_index = actor_index
        self.assignment: Assignment | None = None  # None while the client is idle
        self.timer = timer  # which the resource fires when the work is done
        self.suspended_work: float | None = None  # what was left of the job when it was last suspended
        self.is_uniform = True  # so far it has run in one segment at the batch's power, so the batch describes its row

    @property
    def remaining_work(self) -> float:
        """The work that remains at `start_time`."""
        return self.batch.work[self.position] if self.suspended_work is None else self.suspended_work

    def start_assignment(self, assignment: Assignment) -> None:
        """Start the first job of an assignment that is for this client alone."""
        self.assignment, self.batch = assignment, assignment.batches[0]
        self.index = self.position = 0
        self.start_time = assignment.start_time
        self.batch.resource.start_job(self)

    def suspend_work(self, now: float, outcome: Outcome) -> Segment:
        """Take the job off its resource, and return its segment so far, which ends with `outcome`."""
        remaining_work = self.batch.resource.suspend_job(self)
        segment = self.measure_segment(now, remaining_work, outcome)
        self.suspended_work = remaining_work
        self.timer = Timer(self.timer.env)  # SimPy cannot cancel an event, so the old timer fires unobserved
        return segment

    def abandon_assignment(self, now: float, last_segment: Segment) -> None:
        assignment, self.assignment = self.assignment, None
        assert assignment is not None
        self.suspended_work, self.is_uniform = None, True
        assignment.end_times[self.index] = now
        assignment.report_failure(self.position, last_segment)

    def measure_segment(self, now: float, remaining_work: float, outcome: Outcome) -> Segment:
        batch = self.batch
        bits = batch.bits.item(self.position)
        if bits and batch.activity is not Activity.TRAIN:  # a transfer's row has the bits that arrived
            bits *= (self.remaining_work - remaining_work) / batch.work[self.position]
        return Segment(self.index, self.start_time, now, outcome, bits, batch.resource.compute_energy(self, now))


def dispatch_assignment(assignment: Assignment, jobs: Sequence[Job]) -> None:
    """Start each client's first job. Starting it here saves waking the process, which halves the number of events."""
    batch, start_time = assignment.batches[0], assignment.start_time
    for position, job in enumerate(jobs):
        job.assignment = assignment
        job.batch = batch
        job.index = job.position = position
        job.start_time = start_time
    batch.resource.start_batch(jobs)


class Resource(Protocol):
    """Sets the rate at which jobs progress, and reports their energy."""

    def start_job(self, job: Job) -> None:
        """Serve `job.remaining_work` from `job.start_time` on, and fire `job.timer` when it is done."""

    def start_batch(self, jobs: Sequence[Job]) -> None:
        """Start all jobs of one batch, in the order of their positions."""
        for job in jobs:
            self.start_job(job)

    def suspend_job(self, job: Job) -> float:
        """Stop serving the job, and return the work that it has left."""

    def get_end_time(self, job: Job) -> float:
        """Return when the job ends. It may be inf if that is later than the current instant."""

    def compute_energy(self, job: Job, end_time: float) -> float:
        """Return the energy in J of the segment that has just ended. It is asked for jobs that are not uniform."""


class ConstantPowerResource(Resource):
    """The base of the resources on which a job draws its batch's power for as long as it runs."""

    def compute_energy(self, job: Job, end_time: float) -> float:
        return float(job.batch.power.item(job.position) * (end_time - job.start_time))
