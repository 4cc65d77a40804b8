"""An argument of the wrong type is an InputError that names its parameter."""

import inspect
from annotationlib import Format
from pathlib import Path

import numpy as np
import pytest

import eafl_des

FUNCTIONS = [each for name in eafl_des.__all__ if inspect.isfunction(each := getattr(eafl_des, name))]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_first_argument_of_the_wrong_type_is_rejected(function):
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    required_count = sum(each.default is each.empty and each.kind is not each.VAR_KEYWORD for each in parameters)
    with pytest.raises(eafl_des.InputError, match=r"= 3\.5 has the wrong type \(float\)"):
        function(*[3.5] * required_count)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: eafl_des.simulate("four-clients", "fl"), r"simulate: plan = 'fl' .* give Plan or None"),
        (lambda: eafl_des.load("four-clients", ["seed"]), r"overrides = \['seed'\] .* give Mapping or None"),
        (lambda: eafl_des.compare("four-clients", ["fl", 2]), "schemes"),
        (lambda: eafl_des.validate("four-clients", lambda _: 1.0, tolerance="1%"), "tolerance"),
        (lambda: eafl_des.plot_comparison(eafl_des.compare("four-clients", ["fl"], draws=1), labels=["a"]), "labels"),
        (lambda: eafl_des.load("four-clients", {3: 4}), "3"),
        (lambda: eafl_des.sweep("cures", workers="2"), "workers"),
        (lambda: eafl_des.simulate("four-clients").save(None), "folder"),
    ],
)
def test_later_argument_of_the_wrong_type_is_rejected(call, expected_message):
    with pytest.raises(eafl_des.InputError, match=expected_message):
        call()


def test_numpy_values_and_iterators_are_accepted():
    comparison = eafl_des.compare("four-clients", iter(["fl", "eafl"]), np.False_, draws=np.int64(1))
    assert comparison.draws["scheme"].tolist() == ["fl", "eafl"]
    eafl_des.simulate("four-clients").save(Path("run"), plots=0)
    assert Path("run/summary.json").exists()
