"""A per-client setting: one value for all, a list with one value per client, or a distribution."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.special import ndtr, ndtri

from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.quantities import NUMBER, Kind

_PARAMETER_SYNTAX = {
    "uniform": "[low, high]",
    "normal": "[mean, standard deviation]",
    "lognormal": "[median, sigma]",
    "exponential": "mean",
    "choice": "[a, b, ...]",
}


@dataclass(frozen=True)
class Distribution:
    name: str
    parameters: tuple[float, ...]

    def compute_quantile(self, probability: Array) -> Array:
        """Return the inverse of the cumulative distribution function at each probability."""
        values = np.array(self.parameters)
        if self.name == "choice":
            return np.asarray(values[(probability * len(values)).astype(int)])
        if self.name == "exponential":
            return np.asarray(-values[0] * np.log(1 - probability))
        first, second = values
        if self.name == "uniform" or second == 0:
            return np.asarray(first + (second - first) * probability * (self.name == "uniform"))
        if self.name == "lognormal":
            return np.asarray(first * np.exp(second * ndtri(probability)))
        # No per-client quantity can be negative, so the normal distribution is truncated at 0.
        return np.asarray(first - second * ndtri((1 - probability) * ndtr(first / second)))


PerClient = float | tuple[float, ...] | Distribution


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def parse_list(raw_value: Any, kind: Kind) -> tuple[float, ...]:
    values = []
    for entry_number, item in enumerate(raw_value, 1):
        try:
            values.append(kind.parse_value(item))
        except InputError as error:
            raise InputError(f"entry {entry_number} is {format_value(item)}: {error}") from None
    if not values:
        raise InputError("the list is empty; add entries or remove the key")
    return tuple(values)


def parse_per_client(raw_value: Any, kind: Kind) -> PerClient:
    if is_list(raw_value):
        return parse_list(raw_value, kind)
    if not isinstance(raw_value, Mapping):
        return kind.parse_value(raw_value)
    if len(raw_value) != 1:
        raise InputError("a distribution has one name; write it as { uniform = [low, high] }")
    [(name, raw_parameters)] = raw_value.items()
    if name not in _PARAMETER_SYNTAX:
        raise InputError(
            f"there is no distribution {format_value(name)}; {format_suggestion(str(name), _PARAMETER_SYNTAX)}"
        )
    items = list(raw_parameters) if is_list(raw_parameters) else [raw_parameters]
    if name != "choice" and len(items) != (1 if name == "exponential" else 2):
        raise InputError(f"write this distribution as {{ {name} = {_PARAMETER_SYNTAX[name]} }}")
    if name == "choice":
        return Distribution(name, parse_list(items, kind))
    location = replace(kind, allows_never=False)
    scale = {"uniform": location, "normal": replace(location, minimum=0, is_integer=False)}.get(name, _SIGMA)
    parameters = tuple(each.parse_value(item) for each, item in zip((location, scale), items))
    if name == "uniform" and parameters[0] > parameters[1]:
        raise InputError("the lower bound is above the upper bound; swap them")
    return Distribution(name, parameters)


_SIGMA = replace(NUMBER, minimum=0, maximum=10)


def draw_values(distribution: Distribution, kind: Kind, uniform_draws: Array) -> Array:
    """Transform uniform draws in [0, 1) to values of `distribution`."""
    if not kind.is_integer:
        return distribution.compute_quantile(uniform_draws)
    if distribution.name == "uniform":  # each bound is as likely as the integers between them
        low, high = distribution.parameters
        distribution = Distribution("uniform", (low - 0.5, high + 0.5))
    return np.asarray(np.maximum(np.round(distribution.compute_quantile(uniform_draws)), kind.minimum))
