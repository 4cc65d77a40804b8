"""The errors that are reported to users, and the formatting of their messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Invalid input. The message names the file or key, the value and the remedy."""


class SolverError(RuntimeError):
    """The planner did not converge to a plan with a certified optimality gap, although the input was valid."""


class CrossCheckError(RuntimeError):
    """A study's formulas and its simulation gave different results for one seed."""


def format_value(value: object) -> str:
    """Return `value` for an error message: quoted, escaped and truncated to 80 characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return the remedy for a `word` that is not in `choices`: the closest match, or else the list."""
    names = list(choices)
    name_by_lowercase = {name.lower(): name for name in names[:10_000]}
    if matches := difflib.get_close_matches(word.lower()[:100], name_by_lowercase, n=1, cutoff=0.7):
        return f"did you mean {name_by_lowercase[matches[0]]!r}?"
    return f"use one of {', '.join(map(repr, names[:16]))}{', ...' if len(names) > 16 else ''}"
