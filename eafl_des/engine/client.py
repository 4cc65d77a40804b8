"""The process of one client."""

from functools import partial
from math import inf

import simpy

from eafl_des.engine.assignment import Assignment
from eafl_des.engine.availability import AvailabilityTracker
from eafl_des.engine.job import Job
from eafl_des.engine.kernel import Priority, Steps, Timer, create_timer, schedule_call
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.model.timeline import Outcome

DISCONNECTION = Outcome.PAUSED  # the cause of the interrupt with which a client goes offline


class Client:
    """A long-lived process. It waits on one timer, both while it is idle and while a resource serves its job."""

    __slots__ = ("_departure_time", "_is_suspended", "_process", "_reconnect_timeout", "availability", "env", "job")

    def __init__(
        self, env: simpy.Environment, index: int, availability: AvailabilityTracker, reconnect_timeout: float
    ) -> None:
        self.env, self.availability, self._reconnect_timeout = env, availability, reconnect_timeout
        self.job = Job(index, Timer(env))
        self._departure_time, self._is_suspended = inf, False
        self._process = env.process(self.run_process())

    def run_process(self) -> Steps:
        """Run the jobs of each assignment in order, and deliver.

        An assignment is an offload, or a round: a download, training and an upload, or training alone.
        """
        env, job = self.env, self.job
        while True:
            try:
                yield job.timer  # until the job is done; an idle client waits here for its next one
            except simpy.Interrupt as interrupt:
                yield from self._handle_interrupt(*interrupt.args)
                continue
            job.timer.callbacks = []
            assignment = job.assignment
            assert assignment is not None
            assignment.end_times[job.index] = env.now
            if not job.is_uniform:
                assignment.segments.append(job.measure_segment(env.now, 0, Outcome.DONE))
                job.suspended_work, job.is_uniform = None, True

            if job.batch is assignment.last_batch:  # deliver
                job.assignment = None
                assignment.pending_count -= 1
                if (assignment.quorum and assignment.quorum.count_update(job.position)) or not assignment.pending_count:
                    assignment.notify(assignment)
            else:  # from the download to training, or from training to the upload
                job.index += assignment.client_count
                job.batch = assignment.batches[job.index // assignment.client_count]
                job.start_time = env.now
                job.batch.resource.start_job(job)

    def _handle_interrupt(self, cause: Outcome) -> Steps:
        """Suspend the job. Resume it if the client was disconnected and returns in time, and else abandon it."""
        env, job = self.env, self.job
        if not self._reconnect_timeout:
            outcome = Outcome.DROPPED if self._is_departing() else cause
            job.abandon_assignment(env.now, job.suspend_work(env.now, outcome))
            return
        segment = job.suspend_work(env.now, Outcome.PAUSED)
        outcome = (yield from self._wait_until_reconnected()) if cause is DISCONNECTION else cause
        if outcome is not Outcome.PAUSED:
            job.abandon_assignment(env.now, segment._replace(outcome=outcome))
            return
        assert job.assignment
        job.assignment.segments.append(segment)
        job.start_time, job.is_uniform = env.now, False
        self.schedule_departure(self.availability.get_window(job.actor_index, env.now)[1])
        job.batch.resource.start_job(job)

    def _wait_until_reconnected(self) -> Steps[Outcome]:
        """Return PAUSED once the client is back within the timeout, and else the outcome of its job."""
        expiry_time = self.env.now + self._reconnect_timeout
        return_time, _ = self.availability.get_window(self.job.actor_index, self.env.now)
        returns_in_time = return_time <= add_time_tolerance(expiry_time)
        self._is_suspended = True
        try:
            yield create_timer(self.env, return_time if returns_in_time else expiry_time, Priority.AVAILABILITY)
        except simpy.Interrupt as interrupt:
            has_expired = not returns_in_time and expiry_time <= add_time_tolerance(self.env.now)
            return Outcome.DROPPED if has_expired else Outcome(*interrupt.args)
        finally:
            self._is_suspended = False
        return Outcome.PAUSED if returns_in_time else Outcome.DROPPED

    def interrupt_job(self, cause: Outcome) -> None:
        """Interrupt the current job, if there is one. Work that ends within this instant is finished first."""
        job = self.job
        if job.assignment is None:
            return
        if self._is_suspended or job.batch.resource.get_end_time(job) > add_time_tolerance(self.env.now):
            self._process.interrupt(cause)
        else:
            retry = partial(self._retry_interrupt, job.assignment, cause)
            job.timer.callbacks.append(lambda _: schedule_call(self.env, self.env.now, Priority.DEADLINE, retry))

    def _retry_interrupt(self, assignment: Assignment, cause: Outcome) -> None:
        if self.job.assignment is assignment:
            self.interrupt_job(cause)

    def schedule_departure(self, time: float) -> None:
        """Interrupt the client when its current online window ends. Each window gets one timer at most."""
        if time != self._departure_time:
            self._departure_time = time
            if time < inf:
                create_timer(self.env, time, Priority.AVAILABILITY).callbacks.append(self._handle_departure)

    def _handle_departure(self, _: simpy.Event) -> None:
        if self._is_departing() and not self._is_suspended:
            self.interrupt_job(DISCONNECTION)

    def _is_departing(self) -> bool:
        """Whether the client goes offline in this instant, which takes precedence over a deadline."""
        return self._departure_time <= add_time_tolerance(self.env.now)

    def stop_process(self) -> None:
        """Release the process after the run. Its reference cycles would cost the garbage collector far more."""
        self.job.timer.callbacks = []
        del self._process
