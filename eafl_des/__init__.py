"""A discrete-event simulator of time in edge-assisted federated learning."""

# The imports are lazy, so that the command line starts without loading NumPy.
lazy from eafl_des.api.calibration import calibrate
lazy from eafl_des.api.comparison import compare
lazy from eafl_des.api.formula_check import Parameters
lazy from eafl_des.api.learning import learn
lazy from eafl_des.api.measured import import_timeline
lazy from eafl_des.api.prediction import predict
lazy from eafl_des.api.replay import replay
lazy from eafl_des.api.run import Run, open_run
lazy from eafl_des.api.simulation import plan, simulate
lazy from eafl_des.api.validation import validate
lazy from eafl_des.model.errors import InputError, SolverError
lazy from eafl_des.model.plan import Plan
lazy from eafl_des.plots.comparison import plot_comparison
lazy from eafl_des.plots.deployment_map import plot_map
lazy from eafl_des.plots.gantt import gantt, gantt_rounds
lazy from eafl_des.plots.learning import plot_accuracy, plot_learning
lazy from eafl_des.plots.parity import plot_parity
lazy from eafl_des.plots.rounds import plot_rounds
lazy from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.plots.side_by_side import plot_side_by_side
lazy from eafl_des.plots.topology import plot_topology
lazy from eafl_des.policies.situation import Situation
lazy from eafl_des.results.explanation import explain_rounds
lazy from eafl_des.results.export import export
lazy from eafl_des.scenario.loading import load
lazy from eafl_des.scenario.scenario import Scenario
lazy from eafl_des.studies.fit import fit
lazy from eafl_des.studies.formula_grid import validate_study
lazy from eafl_des.studies.sweep import sweep

__all__ = [
    "InputError",
    "Parameters",
    "Plan",
    "PlotSettings",
    "Run",
    "Scenario",
    "Situation",
    "SolverError",
    "calibrate",
    "compare",
    "explain_rounds",
    "export",
    "fit",
    "gantt",
    "gantt_rounds",
    "import_timeline",
    "learn",
    "load",
    "open_run",
    "plan",
    "plot_accuracy",
    "plot_comparison",
    "plot_learning",
    "plot_map",
    "plot_parity",
    "plot_rounds",
    "plot_side_by_side",
    "plot_topology",
    "predict",
    "replay",
    "simulate",
    "sweep",
    "validate",
    "validate_study",
]
