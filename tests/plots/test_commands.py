"""The figure options of the commands."""

import re
from pathlib import Path

import pandas as pd
import pytest

from tests.support import run_cli

FILES = {
    "f.py": "def total(parameters):\n    return 70.0\n",
    "h.csv": "clients,epochs,loss,rounds\n5,1,0.5,42\n5,2,0.5,25\n9,4,0.25,38\n",
    "s.toml": 'scenario = "four-clients"\ndraws = 1\nschemes = ["fl"]\n',
}


@pytest.mark.parametrize(
    ("command", "stems"),
    [
        ("run four-clients", {"gantt", "rounds"}),
        ("compare four-clients --draws 2 --schemes fl,eafl", {"compare"}),
        ("validate four-clients --formula f.py:total --draws 2", {"parity"}),
        ("import testbed-log", {"gantt", "rounds"}),
        ("fit h.csv", {"fit"}),
        ("sweep s.toml --workers 1", {"mean", "median", "pareto"}),
    ],
)
def test_every_figure_of_a_command_takes_the_options(command, stems):
    for name, content in FILES.items():
        Path(name).write_text(content)
    options = "--out out --figure-format svg --figure-size column --title Custom --xlabel Abscissa"
    result = run_cli(*command.split(), *options.split())
    figures = {path.name: path.read_text("utf-8") for path in Path("out").iterdir() if path.suffix in (".svg", ".png")}
    assert figures.keys() == {f"{stem}.svg" for stem in stems}, result.output
    for content in figures.values():
        assert 'width="252pt"' in content
        assert {"Custom", "Abscissa"} < set(re.findall(r"<!-- (.*) -->", content))


def test_a_figure_in_another_format_does_not_remain_beside_new_results():
    arguments = "compare four-clients --draws 2 --schemes fl --out out --figure-format".split()  # noqa: SIM905
    run_cli(*arguments, "svg")
    Path("out/compare.png").write_text("the user's own")
    assert run_cli(*arguments, "pdf").exit_code == 0
    assert {path.name for path in Path("out").glob("compare.*")} == {"compare.csv", "compare.pdf", "compare.png"}


def test_gantt_takes_labels_and_rejects_invalid_options():
    run_cli("run", "four-clients", "--out", "run", "--no-plots")
    assert pd.read_csv("run/explanations.csv")["cause"].tolist() == ["tie"] * 5
    run_cli("gantt", "run", "--figure-format", "svg", "--label", "phone=a=b")
    assert "<!-- a=b -->" in Path("run-gantt.svg").read_text("utf-8")
    for options in ("--label x", "--figure-size 0", "--figure-format jpg", "--figure-format pdf --out g.png"):
        assert run_cli("gantt", "run", *options.split()).exit_code == 2
