"""A finished run: saving, opening and reporting it."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from eafl_des.api.policies import Functions
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.model.schemes import SCHEMES
from eafl_des.plots.settings import PlotSettings, resolve_plot_settings
from eafl_des.results.run import Results
from eafl_des.results.storage import open_results, prepare_run_output, save_results
from eafl_des.results.summary_schema import Summary
from eafl_des.scenario.settings import Policy
lazy from eafl_des.api.simulation import simulate
lazy from eafl_des.plots.deployment_map import has_map, plot_map
lazy from eafl_des.plots.gantt import gantt
lazy from eafl_des.plots.learning import plot_learning
lazy from eafl_des.plots.rendering import render_figure
lazy from eafl_des.plots.report import render_report
lazy from eafl_des.plots.rounds import plot_rounds
lazy from eafl_des.plots.topology import plot_topology

_STRAGGLER_POLICIES = frozenset({"selection", "deadline", "quorum", "buffer"})


@dataclass(eq=False, repr=False)
class Run(Results):
    """A finished simulation: `summary`, and the DataFrames `timeline`, `rounds` and `clients`."""

    functions: Functions = field(default_factory=Functions)

    @check_argument_types
    def save(self, folder: str | PathLike[str], plots: bool | PlotSettings = True, *, force: bool = False) -> None:
        """Write the run to a directory. If that fails, the directory keeps its previous content.

        Args:
            folder: A new or empty directory, or one that holds only an unmodified run, which is replaced.
            plots: Also write report.html and the charts. A `PlotSettings` gives the charts' format and options.
            force: Also replace modified files and accept other files in the directory. Inputs are never replaced.

        Raises:
            InputError: If the directory cannot be written or may not be replaced.
        """
        output = prepare_run_output(Path(folder), self.scenario, force=force)
        save_results(self, output, self._render_plots(resolve_plot_settings(plots)) if plots else {})

    def report(self) -> str:
        """Return the HTML of report.html."""
        return render_report(self, self._simulate_baseline())

    def _render_plots(self, settings: PlotSettings) -> dict[str, bytes]:
        figures, options = {"rounds": plot_rounds(self, **settings.options)}, settings.options
        if self.history is not None:
            target = self.scenario.settings.learning.target_accuracy
            figures["learning"] = plot_learning({self.summary["scheme"]: self}, target, **options)
        if self.kept_timeline is not None:
            figures["gantt"] = gantt(self, **options)
            if self.scenario.topology:
                figures["topology"] = plot_topology(self, **options)
        if has_map(self.scenario):
            figures["map"] = plot_map(self, **options)
        return {"report.html": self.report().encode()} | {
            settings.get_file_name(stem): render_figure(figure, settings.format or "png")
            for stem, figure in figures.items()
        }

    def _simulate_baseline(self) -> Summary | None:
        """Return the summary of plain FL under the same conditions. It calls none of the run's policies."""
        settings = self.scenario.settings
        if settings.durations.order == "logged":  # the log's own quorum or deadline cannot be removed
            return None
        if settings.preset == SCHEMES["fl"] and _STRAGGLER_POLICIES.isdisjoint(self.summary["effects"]):
            return None
        if settings.learning.data:  # only a second training could rank the two, and `compare` does that on request
            return None
        scenario = self.scenario.disable_effects(_STRAGGLER_POLICIES)
        plain_settings = scenario.settings.model_copy(update={"scheme": "fl", "policy": Policy()})
        try:
            return simulate(replace(scenario, settings=plain_settings), timeline=False).summary
        except InputError:  # the baseline exceeds a limit that this run does not
            return None


@check_argument_types
def open_run(folder: str | PathLike[str]) -> Run:
    """Return the run that was saved in the directory `folder`, in this or an earlier format version.

    Raises:
        InputError: If there is no run, or one of its data files is missing, damaged or edited.
    """
    return open_results(Run, Path(folder))


def to_run(source: Run | str | PathLike[str]) -> Run:
    """Return `source` if it is a run, and otherwise open the run in that directory."""
    return source if isinstance(source, Run) else open_run(source)
