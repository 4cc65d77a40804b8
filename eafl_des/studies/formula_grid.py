"""A user's formula, checked at every point of a study's grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Unpack

import pandas as pd
lazy from matplotlib.figure import Figure

from eafl_des.api.formula_check import Formula, NoCompletedDrawError, check_formula
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.results.formula import Verdict, combine_verdicts
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.inputs import prefix_errors
from eafl_des.studies.study import Study, load_study
lazy from eafl_des.plots.formula_map import plot_formula_map
lazy from eafl_des.plots.options import FigureOptions

_COUNT_COLUMNS = ("draws", "worst_seed", "draws_needed", "rounds_compared", "bias_round", "worst_round")


@dataclass(frozen=True, eq=False, repr=False)
class FormulaGrid:
    """The result of `validate_study`."""

    table: pd.DataFrame  # a row for each grid point, scheme and quantity
    keys: list[str]  # of the grid
    tolerance: float

    @property
    def verdict(self) -> Verdict:
        return combine_verdicts(self.table["verdict"])

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def plot(self, **options: Unpack[FigureOptions]) -> Figure:
        """Return the map of the errors over the grid. `options` are described in `FigureOptions`."""
        return plot_formula_map(self.table, self.keys, self.tolerance, **options)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return str(self.table.to_html(max_rows=20, index=False))


@check_argument_types
def validate_study(
    study: str | PathLike[str] | Mapping[str, Any] | Study,
    formula: Formula,
    *,
    draws: int | None = None,
    tolerance: float = 0.01,
    judge: str | None = None,
) -> FormulaGrid:
    """Check `formula` against simulations of each scheme at each point of a study's grid.

    Args:
        study: a file, a bundled name or a dict, as for `sweep`.
        draws: the number of seeds at each point; by default that of the study.
        formula, tolerance, judge: as for `validate`.

    Returns:
        The verdicts. A point at which no draw completes is inconclusive.

    Raises:
        InputError: if the study or a result of `formula` is invalid, or no draw completes at any point.
    """
    loaded = study if isinstance(study, Study) else load_study(study, draws)
    label_names = ["scheme", *loaded.keys]
    points = {tuple(cell.labels[name] for name in label_names): cell.settings for cell in loaded.cells}
    records: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for labels, settings in points.items():
        with prefix_errors(", ".join(f"{name} = {label}" for name, label in zip(label_names, labels))):
            try:
                scenario = build_scenario(loaded.name, settings, loaded.inputs)
                check = check_formula(scenario, formula, loaded.draws, tolerance, judge)
            except NoCompletedDrawError:
                continue
        errors = check.table["bias" if check.judge == "bias" else "worst_error"]
        records[labels] = check.table.assign(judge=check.judge, error=errors).reset_index().to_dict("records")
    if not records:
        raise InputError(f"{loaded.name}: no draw completed at any point of the grid; run one to see the cause")
    quantities = dict.fromkeys(record["quantity"] for point in records.values() for record in point)
    missing = [{"quantity": name, "draws": 0, "passed": False, "verdict": "inconclusive"} for name in quantities]
    rows = [dict(zip(label_names, labels)) | record for labels in points for record in records.get(labels, missing)]
    return FormulaGrid(pd.DataFrame(rows).astype(dict.fromkeys(_COUNT_COLUMNS, "Int64")), loaded.keys, tolerance)
