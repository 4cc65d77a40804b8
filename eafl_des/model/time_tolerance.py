"""The tolerance within which two times are the same instant, so that rounding error never decides a tie."""

from eafl_des.model.arrays import Array

TIME_TOLERANCE = 1e-10


def add_time_tolerance[Time: (float, Array)](time: Time) -> Time:
    """Return the latest time that counts as equal to `time`."""
    return time * (1 + TIME_TOLERANCE)
