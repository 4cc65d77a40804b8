"""A run's conditions again, unchanged or with keys overridden."""

from os import PathLike

import numpy as np

from eafl_des.api.policies import Functions
from eafl_des.api.run import Run, to_run
from eafl_des.api.simulation import plan, repeat_run, simulate
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.policies.registry import PolicyDefinition
from eafl_des.scenario.loading import Overrides, PluginPaths, flatten_overrides, load
from eafl_des.scenario.scenario import Scenario

_PLAN_KEYS = {"plan.method", "clients.offload", "policy.offloading"}


def resolve_functions(
    run: Run, offloading: PolicyDefinition | None = None, selection: PolicyDefinition | None = None
) -> Functions:
    """Return the functions that the run was made with. Those of a saved run must be passed again."""
    functions = Functions(offloading or run.functions.offloading, selection or run.functions.selection)
    for role, name in run.summary.get("functions", {}).items():
        if role not in functions.names:
            raise InputError(
                f"the run was made with the {role} function {name}, which is not saved with it; "
                f"pass it again from Python, as in eafl_des.replay(run, overrides, {role}={name})"
            )
    return functions


@check_argument_types
def replay(
    run: Run | str | PathLike[str],
    overrides: Overrides | None = None,
    *,
    offloading: PolicyDefinition | None = None,
    selection: PolicyDefinition | None = None,
    timeline: bool = True,
    plugins: PluginPaths = (),
) -> Run:
    """Simulate a run's clients, outages and jitter again.

    With no argument but `run`, the recorded decisions are repeated, so the timeline is identical and no policy is
    needed. Otherwise the policies decide anew. A plan of your own stays, unless the overrides ask for another.

    Args:
        run: a run, or the directory of a saved one.
        overrides: keys to change, as for `load`.
        offloading, selection, timeline, plugins: as for `simulate`.

    Raises:
        InputError: if the saved run is damaged, an override is invalid, or a policy that must decide anew is missing.
    """
    run = to_run(run)
    if run.decisions and not (overrides or offloading or selection):
        return repeat_run(run, timeline)
    functions = resolve_functions(run, offloading, selection)
    scenario = load(run.scenario, overrides, plugins=plugins)
    offloading = functions.offloading if scenario.settings.preset.is_planned else None
    has_planner = offloading or scenario.settings.policy.offloading
    keeps_plan = not has_planner and (not overrides or _should_keep_plan(run, scenario, overrides))
    return simulate(
        scenario,
        run.plan if keeps_plan else None,
        offloading=offloading,
        selection=functions.selection,
        timeline=timeline,
    )


def _should_keep_plan(run: Run, scenario: Scenario, overrides: Overrides) -> bool:
    if run.plan.method not in ("function", "given"):
        return False
    if run.scenario.clients.offload is not None and np.array_equal(run.plan.bits, plan(run.scenario).bits):
        return False  # the scenario holds it
    if not scenario.settings.preset.is_planned or _PLAN_KEYS & flatten_overrides(overrides).keys():
        return False
    if not np.array_equal(scenario.clients.data, run.plan.data):
        raise InputError(
            "the run has a plan of your own, made for other data than these overrides give; "
            'pass an offloading function, or set plan.method = "exact" to plan anew'
        )
    return True
