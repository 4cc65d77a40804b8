"""Numbers with units, as users write them."""

import re
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np

from eafl_des.model.arrays import Array, Mask
from eafl_des.model.errors import InputError, format_value
from eafl_des.model.limits import MAX_MAGNITUDE, MIN_MAGNITUDE

_QUANTITY = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*(.*)", re.ASCII | re.DOTALL)
NEVER = ("never", "inf", "none", "")


@dataclass(frozen=True)
class Kind:
    """A kind of quantity: its valid units and its range."""

    example: str
    units: dict[str, float] = field(default_factory=dict)
    decibels: dict[str, float] = field(default_factory=dict)  # the value of 0 dB
    minimum: float = MIN_MAGNITUDE
    maximum: float = MAX_MAGNITUDE
    is_integer: bool = False
    allows_never: bool = False  # whether "never" means infinity

    @property
    def or_zero(self) -> Kind:
        return replace(self, minimum=0)

    def to_si(self, number: Array, unit: str) -> Array:
        if not unit:
            return number
        valid_units = [*self.units, *self.decibels]
        matches = [unit] if unit in valid_units else [name for name in valid_units if name.lower() == unit.lower()]
        if not matches:
            allowed = f"use {', '.join(valid_units[:14])}" if valid_units else "omit the unit"
            raise InputError(f"the unit {format_value(unit)} is not valid here; {allowed}, as in {self.example}")
        if len({self.units.get(name) for name in matches}) > 1:
            raise InputError(f"the unit {unit!r} could be {' or '.join(matches)}; write it in the right letter case")
        with np.errstate(over="ignore"):
            if matches[0] in self.decibels:
                return np.asarray(self.decibels[matches[0]] * 10 ** (number / 10))
            return number * self.units[matches[0]]

    def is_in_range(self, value: Array) -> Mask:
        is_valid = (value >= self.minimum) & (value <= self.maximum) & ((value == 0) | (np.abs(value) >= MIN_MAGNITUDE))
        return np.asarray(
            is_valid & ((value == np.floor(value)) | (not self.is_integer)) | (self.allows_never & (value == np.inf))
        )

    @property
    def range_remedy(self) -> str:
        """The range that `is_in_range` accepts, as a remedy for an error message."""
        if self.is_integer:
            description = f"a whole number from {self.minimum:,.0f} to {self.maximum:,.0f}"
        elif self.minimum < 0 or self.maximum < MAX_MAGNITUDE:
            description = f"a number from {self.minimum:g} to {self.maximum:g}"
        else:
            description = f"a positive number ({MIN_MAGNITUDE:g} to {MAX_MAGNITUDE:g} in SI units)"
            description = f"0 or {description}" if self.minimum == 0 else description
        return f"give {description}, such as {self.example}"

    def parse_value(self, raw_value: object) -> float:
        """Return the SI value of a number or of a string such as "20 MHz". Raises InputError if it is invalid."""
        if isinstance(raw_value, str):
            text = " ".join(raw_value.replace("−", "-").split())
            if self.allows_never and text.lower() in NEVER:
                return np.inf
            if "," in text:
                raise InputError("a comma in a number is ambiguous; write a decimal point and no thousands separator")
            if not (match := _QUANTITY.fullmatch(text)):
                raise InputError(f"this is not a number; {self.range_remedy}")
            value = self.to_si(np.array(float(match[1])), match[2])
        elif isinstance(raw_value, Real) and not isinstance(raw_value, bool):
            value = np.array(
                float(min(max(raw_value, -1e308), 1e308)) if isinstance(raw_value, int) else float(raw_value)
            )
        else:
            raise InputError(f"this is not a number; {self.range_remedy}")
        if not self.is_in_range(value):
            raise InputError(f"this is out of range; {self.range_remedy}")
        return float(value)


def _add_si_prefixes(**bases: float) -> dict[str, float]:
    prefixes = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
    units = {prefix + name: size * scale for name, size in bases.items() for prefix, scale in prefixes.items()}
    return units | {f"K{name}": size * 1e3 for name, size in bases.items()}


_BINARY = {"KiB": 8 * 2.0**10, "MiB": 8 * 2.0**20, "GiB": 8 * 2.0**30}
_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0, "sec": 1.0}
_TIME_WORDS = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": 86400.0}

SIZE = Kind('"400 Mb"', _add_si_prefixes(b=1, B=8, bit=1, bits=1, bytes=8) | _BINARY)
RATE = Kind('"10 Mb/s"', _add_si_prefixes(**{"b/s": 1, "B/s": 8, "bps": 1, "Bps": 8, "bit/s": 1}))
FREQUENCY = Kind('"20 MHz"', _add_si_prefixes(Hz=1))
POWER = Kind(
    '"10 W"',
    {"W": 1, "mW": 1e-3, "uW": 1e-6, "µW": 1e-6, "nW": 1e-9, "pW": 1e-12, "kW": 1e3, "MW": 1e6},
    {"dBm": 1e-3, "dBW": 1},
)
NOISE_DENSITY = Kind('"-174 dBm/Hz"', {"W/Hz": 1, "mW/Hz": 1e-3}, {"dBm/Hz": 1e-3, "dBW/Hz": 1})
TIME = Kind('"200 ms"', _SECONDS | _TIME_WORDS | {f"{name}s": size for name, size in _TIME_WORDS.items()})
LENGTH = Kind('"250 m"', {"m": 1, "km": 1e3})
POSITION = replace(LENGTH, minimum=-MAX_MAGNITUDE)
GAIN = Kind("1000", {"1/W": 1}, {"dB": 1})
LONGITUDE = Kind("-8.39", minimum=-360, maximum=360)
LATITUDE = Kind("51.94", minimum=-90, maximum=90)
NUMBER = Kind("0.5")
SHARE = Kind('0.2 or "20%"', {"%": 0.01}, minimum=0, maximum=1)
COUNT = Kind("50", minimum=1, maximum=1e15, is_integer=True)
LAST_ROUND = replace(COUNT, example='30 or "never"', allows_never=True)


def is_same_unit(first: str, second: str) -> bool:
    """Return whether two spellings, such as "kbps" and "kb/s", are the same unit of time or rate."""
    scales = TIME.units | RATE.units
    return scales.get(first, first) == scales.get(second, second)
