"""Plugins as inputs of a study."""

from dataclasses import replace

from eafl_des.api.comparison import check_policies
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.inputs import prefix_errors
from eafl_des.scenario.loading import PluginPaths
from eafl_des.studies.study import Study


def attach_plugins(study: Study, plugins: PluginPaths) -> Study:
    """Return `study` with `plugins`. Raise InputError if it names a policy that does not exist."""
    if plugins:
        inputs = study.inputs.attach_plugins(plugins)
        input_paths = [*study.input_paths, *(plugin.path for plugin in inputs.plugins)]
        study = replace(study, inputs=inputs, input_paths=input_paths)
    with prefix_errors(study.input_paths[0]):
        for cell in study.cells:
            if cell.settings.policy.names:
                check_policies(build_scenario(study.name, cell.settings, study.inputs))
    return study
