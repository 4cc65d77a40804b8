"""Several schemes under the same conditions."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

from eafl_des.api.simulation import simulate, simulate_draw
from eafl_des.model import limits
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError, SolverError, format_suggestion, format_value
from eafl_des.model.schemes import SCHEME_VARIANTS
from eafl_des.policies.registry import create_policy_instances
from eafl_des.results.comparison import Comparison
from eafl_des.results.learning import pack_history
from eafl_des.results.verdicts import select_metric
from eafl_des.scenario.loading import Overrides, PluginPaths, Source, load, read_specification
from eafl_des.scenario.plugins import PluginError
from eafl_des.scenario.scenario import Scenario

DEFAULT_DRAWS = 20

# Schemes by name, as the keys that they set.
SCHEMES: dict[str, Overrides] = {
    "fl": {"scheme": "fl"},
    "eafl": {"scheme": "eafl"},
    **SCHEME_VARIANTS,
    "edge": {"scheme": "edge"},
    "coded": {"scheme": "coded"},
}
_BASELINE_OVERRIDES = {"plan.method": "exact", "plan.replan": False}


def resolve_schemes(names: Iterable[str]) -> dict[str, Overrides]:
    """Return each scheme's overrides. A key that one of them enables is disabled in the others."""
    schemes = {}
    for name in names:
        if name.lower() not in SCHEMES:
            raise InputError(f"there is no scheme {name!r}; {format_suggestion(name, SCHEMES)}")
        schemes[name] = SCHEMES[name.lower()]
    used_keys = {key for overrides in schemes.values() for key in overrides}
    baseline = {key: value for key, value in _BASELINE_OVERRIDES.items() if key in used_keys}
    return {name: {**baseline, **overrides} for name, overrides in schemes.items()}


@check_argument_types
def compare(
    scenario: Source,
    schemes: Iterable[str] | Mapping[str, Overrides] | None = None,
    timeline: bool = False,
    *,
    draws: int = DEFAULT_DRAWS,
    plugins: PluginPaths = (),
    on_progress: Callable[[int], object] = lambda draw_count: None,
) -> Comparison:
    """Run each scheme under the same conditions, and judge them over paired draws.

    Args:
        scenario: a `Scenario`, a TOML file, a bundled name, or a dict with a file's tables.
        schemes: built-in names such as "fl" and "eafl-replan", or your own names with the keys that they override.
        timeline: keep the timelines of the runs with the scenario's own seed.
        draws: the number of consecutive seeds, starting at the scenario's.
        plugins: Python files that define the policies which the scenario or `schemes` name.
        on_progress: called with the number of seeds that all schemes have completed.

    Raises:
        InputError: if an argument is invalid, a plugin raises an exception, or no scheme can run.
    """
    if not isinstance(draws, Integral) or draws < 1:
        raise InputError(f"draws = {format_value(draws)}: give a whole number of 1 or more")
    scenario = load(scenario, plugins=plugins)
    if not isinstance(schemes, Mapping):
        schemes = resolve_schemes(_list_default_schemes(scenario) if schemes is None else schemes)
    limits.STUDY_ROWS.check_amount(draws * len(schemes), "draws", "lower it")
    variants = {name: load(scenario, overrides) for name, overrides in schemes.items()}
    for variant in variants.values():
        check_policies(variant)
    runs, refused = {}, {}
    for name, variant in variants.items():
        try:
            runs[name] = simulate(variant, timeline=timeline)
        except PluginError:
            raise
        except InputError as error:  # such as a deadline that only some schemes can meet
            refused[name] = str(error)
    if not runs:
        raise InputError(next(iter(refused.values()), "there is nothing to compare; name a scheme"))
    if draws > 1 and len({run.scenario.settings.seed for run in runs.values()}) > 1:
        raise InputError("the schemes have different seeds, so their draws would not be paired; pass draws=1")
    summaries = {name: [run.summary | pack_history(run.history)] for name, run in runs.items()}
    for draw_index in range(1, draws):
        on_progress(draw_index)
        for name, rows in summaries.items():
            rows.append(_simulate_draw(variants[name], variants[name].settings.seed + draw_index))
    return Comparison(runs, refused, summaries, select_metric(variants[name].settings for name in runs))


def check_policies(scenario: Scenario) -> None:
    """Raise InputError if a policy that `scenario` names does not exist or rejects its options."""
    create_policy_instances(scenario, {})


def _list_default_schemes(scenario: Scenario) -> list[str]:
    if scenario.durations:
        return ["fl", "eafl"]
    settings = scenario.settings
    can_replan = settings.plan.replan or ("availability" in scenario.effects and not settings.rounds.buffer)
    names = ["fl", "eafl", *["eafl-replan"] * can_replan]
    return names if scenario.deployment else [*names, "edge", *["coded"] * (not settings.learning.data)]


def _simulate_draw(scenario: Scenario, seed: int) -> dict[str, Any]:
    """Return the summary of a run with `seed`. An input that only this seed makes invalid gives a failed draw."""
    try:
        return simulate_draw(read_specification(scenario).build_scenario(seed))
    except PluginError:
        raise
    except (InputError, SolverError, ArithmeticError) as error:
        return {"seed": seed, "status": "failed", "error": str(error)}
