import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import eafl_des
from eafl_des.scenario import quantities as q
from eafl_des.scenario.bundle import list_bundled
from eafl_des.scenario.loading import parse_override, to_files
from tests.support import load_with


@pytest.mark.parametrize(
    ("kind", "raw_value", "value"),
    [
        *((q.SIZE, text, 4e8) for text in ("400 Mb", "50 MB", "0.4Gb", "400 mbit", " 4e8 ", 400_000_000, "400\xa0Mb")),
        *((q.RATE, text, 1e7) for text in ("10 Mb/s", "10 Mbps", "1.25 MB/s", "10000 Kbit/s")),
        *((q.POWER, text, 10) for text in ("40 dBm", "10 dbw", "10000 mW", "10 w")),
        *((q.TIME, text, 7200) for text in ("2 h", "120 min", "2 Hours", "7200000 ms")),
        (q.POWER, "−100 dBm", 1e-13),
        (q.FREQUENCY, "20 mhz", 2e7),
        (q.SHARE, "20%", 0.2),
        (q.LAST_ROUND, "Never", np.inf),
    ],
)
def test_quantities(kind, raw_value, value):
    assert kind.parse_value(raw_value) == pytest.approx(value, rel=1e-15)


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        ("clients.data", "400 mb", "could be Mb or MB"),
        ("training.slot", "1,5 s", "decimal point"),
        ("training.slot", "5 m", "use us"),
        ("training.epochs", 1.5, "whole number"),
        ("training.epochs", True, "not a number"),
        ("power.budget", 10**400, "out of range"),
        ("power.budjet", 1, "did you mean 'budget'"),
        ("training.seed", 1, "above the first table"),
        ("power.deadline", 1, "belongs in [rounds]"),
        ("scheme", "efl", "did you mean"),
        ("seed", -1, "whole number"),
        ("clients.data", {"uniform": [2, 1]}, "swap"),
        ("clients.data", {"gauss": [2, 1]}, "use one of"),
        ("clients.data", 0, "give some"),
        ("clients.id", ["a", "server"], "rename"),
        ("clients.id", ["a\x1b[2J"], "control characters"),
        ("training.target_loss", 1e-11, "raise it"),
        ("rounds.buffer", 3, "needs training.rounds"),
        ("availability.start", "1 d", "needs availability.file"),
        ("departures.share", 0.2, "needs departures.after_round"),
        ("uplinks.rate_unit", "km/h", "use b/s"),
        ("uplinks.date_format", "yyyy-mm-dd", "not a strptime format"),
        ("uplinks.date_format", "%Y-%Q", "not a strptime format"),
        ("uplinks.columns.rte", "UL", "did you mean 'rate'"),
        ("clients.file", "missing.csv", "check the path"),
    ],
)
def test_bad_input_names_the_file_and_the_remedy(key, value, remedy):
    Path("mine.toml").write_text("")
    with pytest.raises(eafl_des.InputError, match=r"^mine\.toml: ") as error:
        eafl_des.load("mine.toml", {key: value})
    assert remedy in str(error.value)
    assert key in str(error.value) or str(value) in str(error.value)


def test_all_errors_are_listed_at_once():
    with pytest.raises(eafl_des.InputError, match=r"(?s)radio\.noise = 'loud'.*power\.budget = -1"):
        load_with({}, power__budget=-1, radio__noise="loud")


def test_an_empty_file_has_the_papers_settings():
    assert eafl_des.load({}).clients.data.tolist() == eafl_des.load("paper-static").clients.data.tolist()
    assert eafl_des.simulate({}).summary["total_time_s"] == eafl_des.simulate("paper-static").summary["total_time_s"]


def test_a_scenario_saved_on_windows():
    Path("data").mkdir()
    Path("data/clients.csv").write_text("data\n5\n")
    Path("s.toml").write_bytes("\ufeff[clients]\r\nfile = 'data\\clients.csv'\r\n".encode())
    assert eafl_des.load("s.toml").clients.data.tolist() == [5]
    Path("s.toml").write_bytes("seed = 1".encode("utf-16"))
    with pytest.raises(eafl_des.InputError, match="save it as UTF-8"):
        eafl_des.load("s.toml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a.b=20 W", "20 W"),
        ("a.b = 3", 3),
        ("a.b=true", True),
        ("a.b=", None),
        ("a.b={uniform=[1,2]}", {"uniform": [1, 2]}),
    ],
)
def test_overrides_from_the_command_line(text, value):
    assert parse_override(text) == ("a.b", value)


@pytest.mark.parametrize(
    ("raw_value", "expected_distribution"),
    [
        ({"uniform": ["1 kb", "3 kb"]}, stats.uniform(1000, 2000)),
        ({"normal": [1, 2]}, stats.truncnorm(-0.5, np.inf, 1, 2)),
        ({"lognormal": [5, 0.7]}, stats.lognorm(0.7, scale=5)),
        ({"exponential": 3}, stats.expon(scale=3)),
    ],
)
def test_distributions(raw_value, expected_distribution):
    clients = load_with({}, clients__count=20_000, clients__data=raw_value).clients
    assert stats.kstest(clients.data, expected_distribution.cdf).pvalue > 0.001
    assert stats.kstest(clients.gain, stats.expon(scale=1000).cdf).pvalue > 0.001
    assert abs(stats.spearmanr(clients.data, clients.gain).statistic) < 0.03


@pytest.mark.parametrize(
    ("raw_value", "values"), [({"uniform": [1, 3]}, [1, 2, 3]), ({"choice": [4, 9, "never"]}, [4, 9, np.inf])]
)
def test_whole_numbers_are_drawn_evenly(raw_value, values):
    last_rounds = load_with({}, clients__count=9000, clients__offline_after_round=raw_value).clients.offline_after_round
    assert [(last_rounds == value).mean() for value in values] == pytest.approx([1 / 3] * 3, abs=0.02)


def test_a_client_added_at_the_end_changes_nothing_for_the_others():
    runs = [
        eafl_des.simulate(load_with("stragglers", scheme="fl", clients__count=count, training__rounds=1))
        for count in (30, 3000)
    ]
    assert runs[0].clients.drop(columns="held_up_rounds").equals(runs[1].clients.drop(columns="held_up_rounds")[:30])


def test_departures_are_exact_and_nested():
    departing_clients = [
        set(np.flatnonzero(load_with("paper-dynamic", departures__share=share).clients.offline_after_round == 30))
        for share in (0.1, 0.3)
    ]
    assert (len(departing_clients[0]), len(departing_clients[1])) == (5, 15)
    assert departing_clients[0] < departing_clients[1]
    groups = load_with({}, departures__share=[0.1, 0.2], departures__after_round=[5, 9]).clients.offline_after_round
    assert np.unique(groups, return_counts=True)[1].tolist() == [5, 10, 35]


@pytest.mark.parametrize("name", list_bundled())
def test_bundled_scenarios_run_identically_after_serialization(name):
    scenario = eafl_des.load(name)
    Path("inputs").mkdir()
    for file, content in to_files(scenario).items():
        Path(file).write_bytes(content)
    run = eafl_des.simulate(scenario)
    assert run.summary["status"] == "completed"
    assert eafl_des.simulate("scenario.toml").timeline.equals(run.timeline)


def test_an_id_may_contain_zero_width_joiners():
    ids = ["a\u200cb", "a\u200db"]
    assert list(eafl_des.load({"clients": {"id": ids}}).ids) == ids


def test_a_table_override_keeps_the_other_keys():
    training = eafl_des.load({"training": {"rounds": 6, "slot": 1}}, {"training": {"epochs": 2, "slot": None}})
    assert (training.settings.training.rounds, training.settings.training.epochs) == (6, 2)
    assert training.settings.training.slot == 0.2


def test_choices_ignore_letter_case():
    settings = load_with({}, scheme=" FL ", radio__fading="None").settings
    assert (settings.scheme, settings.radio.fading) == ("fl", "none")


@pytest.mark.parametrize("key", ["sample", "quorum", "buffer"])
@pytest.mark.parametrize("value", [1.0, 0.1, "1.0", "100%", np.float32(1)])
def test_a_client_count_that_could_be_a_fraction_is_rejected(key, value):
    with pytest.raises(eafl_des.InputError, match=rf"rounds\.{key} = .*not a fraction"):
        eafl_des.load({"training": {"rounds": 2}, "rounds": {key: value}})


@pytest.mark.parametrize(("value", "expected"), [(1, 1), ("1", 1), (5.0, 5), (np.int64(1), 1)])
def test_an_unambiguous_client_count_is_accepted(value, expected):
    assert load_with({}, rounds__sample=value).settings.rounds.sample == expected


def test_inputs_pickle_without_a_platform_specific_path():
    Path("clients.csv").write_text("data\n5\n")
    serialized = pickle.dumps(load_with({}, clients__file=Path("clients.csv")).inputs)
    assert b"pathlib" not in serialized
    Path("clients.csv").unlink()
    assert pickle.loads(serialized).read_content(str(Path("clients.csv").absolute())) == b"data\n5\n"


def test_a_relative_path_in_an_override_is_resolved_against_the_working_directory():
    Path("sub").mkdir()
    Path("sub/s.toml").write_text("")
    for name, text in {
        "c.csv": "data\n5\n",
        "sub/c.csv": "data\n7\n",
        "sub/d.csv": "data\n9\n",
        "u": "0 1\n1 3\n",
    }.items():
        Path(name).write_text(text)
    assert eafl_des.load("sub/s.toml", {"clients.file": "c.csv"}).clients.data.tolist() == [5]
    assert eafl_des.load("sub/s.toml", {"clients.file": "d.csv"}).clients.data.tolist() == [9]
    assert eafl_des.load("paper-static", {"uplinks": {"file": ["u"]}}).clients.uplink[0] == 3e6
    with pytest.raises(eafl_des.InputError, match=re.escape(f"there is no file {Path('v').absolute()}")):
        eafl_des.load("paper-static", {"uplinks.file": "v"})
