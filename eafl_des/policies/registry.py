"""From a policy's name, function or class to the object that makes one run's decisions."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.model.round_result import RoundResult
from eafl_des.policies.fedcs import FedCS
from eafl_des.policies.oort import Oort
from eafl_des.policies.power_of_choice import PowerOfChoice
from eafl_des.policies.situation import Situation
from eafl_des.scenario.scenario import Scenario

type PolicyDefinition = Callable[[Situation], Any] | type | object  # a function, a class, or an instance of one

BUILT_IN_POLICIES = {"selection": {"oort": Oort, "fedcs": FedCS, "power-of-choice": PowerOfChoice}, "offloading": {}}
_METHOD_NAMES = {"selection": "select_clients", "offloading": "plan_offloading"}


@dataclass(frozen=True)
class PolicyInstance:
    """A user's or a built-in policy within one run."""

    _decide: Callable[[Situation], Any]
    _observe: Callable[[RoundResult], object] | None
    _report_exceptions: Callable[[], AbstractContextManager[None]]

    @property
    def is_observer(self) -> bool:
        return self._observe is not None

    def make_decision(self, situation: Situation) -> Any:
        with self._report_exceptions():
            return self._decide(situation)

    def observe_round(self, result: RoundResult) -> None:
        assert self._observe
        with self._report_exceptions():
            self._observe(result)


def create_policy_instances(scenario: Scenario, given: Mapping[str, PolicyDefinition]) -> dict[str, PolicyInstance]:
    """Return the policies by role: those `given` in Python, and for the other roles those that the scenario names."""
    policy = scenario.settings.policy
    instances = {role: _create_instance(role, definition, {}, nullcontext) for role, definition in given.items()}
    accepted_options: list[str] = []
    for role, name in policy.names.items():
        if role not in given:
            definition, report_exceptions = _look_up_name(scenario, role, name)
            accepted_options += (parameters := _list_options(definition, policy.options))
            options = {key: value for key, value in policy.options.items() if key in parameters}
            instances[role] = _create_instance(role, definition, options, report_exceptions)
    if policy.names and not given.keys() & policy.names.keys():
        for key in policy.options.keys() - set(accepted_options):
            remedy = format_suggestion(key, accepted_options) if accepted_options else "remove it"
            raise InputError(f"policy.options.{key}: no policy of the scenario has this parameter; {remedy}")
    return instances


def _look_up_name(
    scenario: Scenario, role: str, name: str
) -> tuple[Callable[..., Any], Callable[[], AbstractContextManager[None]]]:
    built_in = BUILT_IN_POLICIES[role]
    names, matches = list(built_in), {}
    for plugin in scenario.inputs.plugins:
        names += (definitions := plugin.load_definitions())
        if name in definitions:
            matches[plugin.path] = definitions[name], plugin.report_exceptions
    if len(sources := [*matches, *["eafl-des"] * (name.lower() in built_in)]) > 1:
        raise InputError(f"policy.{role} = {format_value(name)} is defined by {' and by '.join(sources)}; rename one")
    if sources:
        return matches.get(sources[0]) or (built_in[name.lower()], nullcontext)
    raise InputError(
        f"policy.{role} = {format_value(name)}: there is no such policy; pass the file that defines it with --plugin "
        "(in Python, plugins=)" + (f", or {format_suggestion(name, names)}" if names else "")
    )


def _list_options(definition: Callable[..., Any], options: Mapping[str, Any]) -> list[str]:
    """Return the names of the options that a class's constructor takes, or a function after its situation."""
    parameters = list(inspect.signature(definition).parameters.values())[0 if inspect.isclass(definition) else 1 :]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return list(options) if takes_any else [parameter.name for parameter in parameters]


def _create_instance(
    role: str,
    definition: Any,
    options: Mapping[str, Any],
    report_exceptions: Callable[[], AbstractContextManager[None]],
) -> PolicyInstance:
    with report_exceptions():
        policy = definition(**options) if inspect.isclass(definition) else definition
    if not callable(decide := getattr(policy, _METHOD_NAMES[role], policy)):
        raise InputError(
            f"{role} = {format_value(definition)}: give a function of the situation, or a class with the method "
            f"{_METHOD_NAMES[role]}(situation)"
        )
    decide = decide if inspect.isclass(definition) else partial(decide, **options)
    return PolicyInstance(decide, getattr(policy, "observe_round", None), report_exceptions)
