"""The few things that the engine adds to SimPy: an order within one instant, a reusable timer and a signal."""

from collections.abc import Callable, Generator
from enum import IntEnum
from typing import Any

import simpy

type Steps[Result = None] = Generator[simpy.Event, Any, Result]


class Priority(IntEnum):
    """The order of events at one time. SimPy's interrupts, at priority 0, come before all of them."""

    JOB_END = 1
    AVAILABILITY = 2
    DEADLINE = 3
    COORDINATION = 4
    REALLOCATION = 5
    END_OF_INSTANT = 6


JOB_END = simpy.events.EventPriority(Priority.JOB_END.value)  # for `env.schedule`; a constant, as every job needs it


class Timer(simpy.Event):
    """An event that can fire repeatedly, which is much cheaper than a new `Timeout` for each job.

    SimPy sets `callbacks` to None when an event fires. Assign an empty list before waiting for it again.
    """

    __slots__ = ("callbacks", "env")
    _ok = True
    _value = None


def schedule_event(env: simpy.Environment, event: simpy.Event, time: float, priority: Priority) -> None:
    """Fire `event` at the absolute `time`, or now if that has passed by rounding error."""
    delay = time - env.now
    env.schedule(event, priority, delay if delay > 0 else 0)  # type: ignore[arg-type]


def create_timer(env: simpy.Environment, time: float, priority: Priority) -> Timer:
    schedule_event(env, timer := Timer(env), time, priority)
    return timer


def schedule_call(env: simpy.Environment, time: float, priority: Priority, callback: Callable[[], None]) -> None:
    create_timer(env, time, priority).callbacks.append(lambda _: callback())


def catch_exception[Result](steps: Steps[Result]) -> Steps[Result | Exception]:
    """Return the exception of a process. SimPy would raise a copy, which fails for many of users' own classes."""
    try:
        return (yield from steps)
    except Exception as error:
        return error


class Signal:
    """Wakes one waiting process, after the jobs, changes of availability and deadlines of the same time."""

    def __init__(self, env: simpy.Environment) -> None:
        self._env, self._timer = env, Timer(env)
        self._is_awaited = False

    def get_event(self) -> Timer:
        """Return the event to yield."""
        self._is_awaited, self._timer.callbacks = True, []
        return self._timer

    def notify_waiter(self, _: object = None) -> None:
        if self._is_awaited:
            self._is_awaited = False
            self._env.schedule(self._timer, Priority.COORDINATION)  # type: ignore[arg-type]
