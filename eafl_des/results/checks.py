"""Comparisons of measured with predicted values. Each kind of comparison is reported by its worst case."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from eafl_des.model.arrays import Array

TOLERANCE = 1e-9
CLOCK_TOLERANCE = 1e-12  # relative to the clock: a short duration is the difference of two large times

type Values = Array | float
type CheckKind = Literal["closed form", "recurrence", "invariant", "replay"]
type Locator = Callable[[int], object]  # from the flat index of a compared value to its round or client


@dataclass(frozen=True)
class Check:
    """The worst case of one comparison. For an upper bound, `predicted` is the bound."""

    name: str
    where: str
    measured: float
    predicted: float
    passed: bool
    kind: CheckKind = "closed form"

    @property
    def error(self) -> float:
        """The difference of the two values, relative to `predicted`."""
        return abs(self.measured - self.predicted) / (abs(self.predicted) or 1)


class CheckAccumulator:
    """Keeps the worst case for each name, so that values can be compared block by block."""

    def __init__(self, kind: CheckKind) -> None:
        self._kind = kind
        self._worst: dict[str, tuple[float, Check]] = {}

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(check for _, check in self._worst.values())

    @np.errstate(over="ignore", invalid="ignore")
    def require_equal(
        self, name: str, measured: Values, predicted: Values, margin: Values = 0, locate: Locator | None = None
    ) -> None:
        """Require |measured − predicted| ≤ TOLERANCE·|predicted| + margin. The arguments broadcast."""
        self._record_worst(name, measured, predicted, np.abs(np.subtract(measured, predicted)), margin, locate)

    @np.errstate(over="ignore", invalid="ignore")
    def require_at_most(
        self, name: str, measured: Values, bound: Values, margin: Values = 0, locate: Locator | None = None
    ) -> None:
        """Require measured − bound ≤ TOLERANCE·|bound| + margin. The arguments broadcast."""
        self._record_worst(name, measured, bound, np.subtract(measured, bound), margin, locate)

    def _record_worst(
        self,
        name: str,
        measured: Values,
        predicted: Values,
        difference: Values,
        margin: Values,
        locate: Locator | None,
    ) -> None:
        if not np.size(difference):
            return
        excess = np.asarray(difference / (TOLERANCE * np.abs(predicted) + (margin + 1e-300)))
        index = int(excess.argmax())  # argmax returns the first NaN, if there is one
        worst = math.inf if math.isnan(excess.item(index)) else excess.item(index)
        if name not in self._worst or worst > self._worst[name][0]:
            actual, expected = (_get_element(each, excess.shape, index) for each in (measured, predicted))
            where = str(locate(index)) if locate else ""
            self._worst[name] = worst, Check(name, where, actual, expected, worst <= 1, self._kind)


def _get_element(values: Values, shape: tuple[int, ...], flat_index: int) -> float:
    """Return an element of `values` as broadcast to `shape`. Broadcasting is slow, and rarely needed."""
    array = np.asarray(values)
    if array.size == 1:
        return float(array.item())
    return float((array if array.shape == shape else np.broadcast_to(array, shape)).item(flat_index))
