"""A user's own delay formula, compared with the simulation over many draws."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eafl_des.api.run import Run
from eafl_des.api.simulation import simulate
from eafl_des.model import limits
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.model.plan import Plan
from eafl_des.policies.registry import PolicyDefinition
from eafl_des.results.formula import FormulaCheck
from eafl_des.scenario.inputs import read_bytes
from eafl_des.scenario.loading import Source, load, read_specification
from eafl_des.scenario.plugins import Plugin
from eafl_des.scenario.scenario import Scenario

DEFAULT_DRAWS = 100
JUDGES = ("worst", "bias")
_RANDOM_EFFECTS = {"durations", "availability", "jitter", "varying_links"}


class NoCompletedDrawError(InputError):
    """Every draw stalled or was stopped, so there is nothing to compare."""


@dataclass(frozen=True, eq=False)
class Parameters:
    """The argument of a formula, in SI units. Arrays have an entry for each client."""

    data: Array  # D_k, bits
    offloaded: Array  # L_k as planned, bits
    transmit_power: Array  # W, as planned
    gain: Array  # g_k, 1/W
    capacitance: Array  # ζ_k
    cpu: Array | None  # Hz, where clients have their own
    uplink: Array | None  # bit/s, where clients have their own
    jitter: Array
    offline_after_round: Array  # inf for never
    online_at_start: Array
    bandwidth: float  # B
    budget: float  # P
    server_cpu: float  # e_s
    cycles_per_bit: float  # C
    epochs: int  # τ
    alpha: float
    beta: float
    target_loss: float  # ε
    slot: float
    rounds: int | None  # training.rounds
    settings: dict[str, Any]  # every key of the scenario, by table
    durations: pd.DataFrame | None = None  # of a measured log, in s, with a row for each client in each round


type Formula = Callable[[Parameters], float | Mapping[str, ArrayLike]]


def _build_parameters(scenario: Scenario, plan: Plan) -> Parameters:
    settings = scenario.settings
    clients = {key: column.copy() for key, column in scenario.clients.get_columns().items()}
    if durations := scenario.durations:
        clients = {key: column for key, column in clients.items() if key != "cpu"} | {
            key: np.full(len(scenario.ids), np.nan) for key in durations.unknown_client_keys - {"cpu"}
        }
    training = {
        key: getattr(settings.training, key) for key in Parameters.__annotations__ if hasattr(settings.training, key)
    }
    return Parameters(
        data=clients["data"],
        gain=clients["gain"],
        capacitance=clients["capacitance"],
        jitter=clients["jitter"],
        offline_after_round=clients["offline_after_round"],
        **training,
        cpu=clients.get("cpu"),
        uplink=clients.get("uplink"),
        offloaded=plan.bits.copy(),
        transmit_power=plan.power.copy(),
        online_at_start=scenario.is_initially_online,
        bandwidth=settings.radio.bandwidth,
        budget=settings.power.budget,
        server_cpu=settings.server.cpu,
        settings=settings.to_dict(),
        durations=durations and durations.log.build_table(),
    )


@check_argument_types
def check_formula(
    scenario: Source,
    formula: Formula,
    draws: int = DEFAULT_DRAWS,
    tolerance: float = 0.01,
    judge: str | None = None,
    offloading: PolicyDefinition | None = None,
    selection: PolicyDefinition | None = None,
) -> FormulaCheck:
    """Compare `formula` with simulations under consecutive seeds.

    Args:
        formula: returns the total time in s, or a dict. A number in the dict is compared with the summary's entry
            of that name, and an array with the column of that name in the table of rounds.
        draws: the number of seeds, from the scenario's on.
        tolerance: the relative error that is allowed.
        judge: "worst" applies `tolerance` to every draw, and "bias" to the 95% interval of the mean error.
            The default is "bias" if the run has randomness that the formula cannot know.
        offloading, selection: the policies to simulate with.

    Raises:
        InputError: if an argument or a result of `formula` is invalid, or no draw completes.
    """
    scenario = load(scenario)
    if draws < 2 or not 0 <= tolerance < math.inf:
        raise InputError(f"draws = {draws}, tolerance = {tolerance}: give 2 draws or more and a tolerance such as 0.01")
    limits.STUDY_ROWS.check_amount(draws, "draws", "lower it")
    is_random = _RANDOM_EFFECTS & set(scenario.effects) or scenario.settings.rounds.sample or selection
    if scenario.settings.durations.order == "logged":  # every seed gives the same run
        draws, is_random = 1, False
    if (judge := judge or ("bias" if is_random else "worst")) not in JUDGES:
        raise InputError(f"there is no judge {format_value(judge)}; {format_suggestion(judge, JUDGES)}")
    specification, rows, unfinished = read_specification(scenario), [], []
    for seed in range(scenario.settings.seed, scenario.settings.seed + draws):
        run = simulate(specification.build_scenario(seed), offloading=offloading, selection=selection, timeline=False)
        if run.summary["status"] != "completed":
            unfinished.append(seed)
            continue
        result = formula(_build_parameters(run.scenario, run.plan))
        if not (results := result if isinstance(result, Mapping) else {"total_time_s": result}):
            raise InputError('the formula returned an empty dict; return a total, or keys such as "offload_time_s"')
        for name, value in results.items():
            rows += [(name, seed, *comparison) for comparison in _pair_with_simulation(name, value, run)]
    if not rows:
        raise NoCompletedDrawError(f"{scenario.name}: none of the {draws} draws completed; run one to see the cause")
    table = pd.DataFrame(rows, columns=["quantity", "seed", "formula", "simulated", "round"])
    if (is_mixed := (table["round"] > 0).groupby(table["quantity"]).nunique() > 1).any():
        raise InputError(f"the formula returned {is_mixed.idxmax()} as a number and as an array; return one of the two")
    return FormulaCheck(table, tolerance, judge, unfinished)


def _pair_with_simulation(name: str, value: Any, run: Run) -> list[tuple[float, float, int]]:
    """Return the formula's value, the simulated value and the round, which is 0 for a quantity of the whole run."""
    try:
        values = np.asarray(value)
    except ValueError:  # nested lists of unequal length
        values = np.array(None)
    totals = [key for key, entry in run.summary.items() if isinstance(entry, Real)]
    columns = [key for key, kind in run.rounds.dtypes.items() if kind.kind in "iuf"]
    if name not in (*totals, *columns):
        raise InputError(
            f"the formula returned {format_value(name)}, which the summary lacks; "
            f"{format_suggestion(str(name), columns if values.ndim else totals)}"
        )
    is_valid = values.dtype.kind in "iuf" and values.size and np.isfinite(values).all()
    if is_valid and values.ndim == 0 and name in totals:
        summary: Mapping[str, Any] = run.summary
        return [(float(values), summary[name], 0)]
    if is_valid and values.ndim == 1 and name in columns:
        return list(zip(values.astype(float).tolist(), run.rounds[name].tolist(), run.rounds["round"].tolist()))
    remedy = "an array with a finite number for each round"
    if name in totals:
        remedy = 'one finite number, or an array with a value for each round under a key such as "duration_s"'
    raise InputError(
        f"with seed {run.summary['seed']} the formula returned {name} = {format_value(value)}; return {remedy}"
    )


def load_formula(reference: str) -> Formula:
    """Return the function that FILE.py:NAME names. Its exceptions become an InputError with the line number."""
    file, _, name = reference.rpartition(":")
    if not file or not Path(file).is_file():
        raise InputError(
            f"--formula {format_value(reference)}: give a Python file that exists and a function, "
            f"as in my_model.py:delay"
        )
    sys.path.insert(0, str(Path(file).parent))  # as for a script, so that it can import modules in its directory
    plugin = Plugin(file, read_bytes(Path(file)))
    if name not in (definitions := plugin.load_definitions()):
        raise InputError(f"{file} has no function {format_value(name)}; {format_suggestion(name, definitions)}")

    def call_formula(parameters: Parameters) -> Any:
        with plugin.report_exceptions():
            return definitions[name](parameters)

    return call_formula
