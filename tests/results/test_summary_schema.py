"""The declared type of the summary matches the summaries of real runs."""

import pytest
from pydantic import TypeAdapter, ValidationError

import eafl_des
from eafl_des.results.summary_schema import Summary
from tests.support import load_with

ADAPTER = TypeAdapter(Summary)
RUNS = {
    "trace": lambda: eafl_des.simulate(load_with("phones", training__rounds=2)),
    "servers": lambda: eafl_des.simulate(load_with("roadside", training__rounds=2)),
    "buffer": lambda: eafl_des.simulate(load_with("stragglers", rounds__buffer=10, training__rounds=2)),
    "function": lambda: eafl_des.simulate("four-clients", selection=lambda situation: situation.online),
    "measured": lambda: eafl_des.import_timeline("testbed-log"),
}


@pytest.mark.parametrize("name", RUNS)
def test_summary_has_exactly_the_declared_entries(name):
    summary = RUNS[name]().summary
    assert ADAPTER.validate_python(summary, strict=True) == summary
    with pytest.raises(ValidationError):
        ADAPTER.validate_python(summary | {"undeclared": 1})
