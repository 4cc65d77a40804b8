"""The manual's examples run, its links resolve, and its reference tables are complete and current."""

import dataclasses
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
import typer

import eafl_des
from analysis.reference import RENDERERS
from eafl_des.cli import app
from eafl_des.cli.errors import ExitStatus
from eafl_des.model import limits
from eafl_des.model.round_result import RoundResult
from eafl_des.scenario.scenario import EFFECTS
from eafl_des.scenario.settings import Settings
from tests.support import run_cli, simulate_pair

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# A block is a file if the text before it ends in `name.suffix`:
BLOCK = re.compile(r"(?:`([\w-]+\.\w+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def read_page(page):
    return PAGES[page].read_text("utf-8")


def run_command(line):
    """Run a documented command, assert the exit status that its comment states (default 0), and return its output."""
    program, *arguments = shlex.split(line.removeprefix("uv run "), comments=True)
    assert program == "eafl-des"
    result, status_match = run_cli(*arguments), re.search(r"# exit status (\d)", line)
    assert result.exit_code == (int(status_match[1]) if status_match else 0), f"{line}\n{result.output}"
    return result.stdout


def find_undocumented(names, page):
    """Return the `names` that `page` has neither in a code span nor as a heading."""
    return set(names) - set(re.findall(r"(?:`|^#+ )([\w.-]+)(?=[`(]|$)", read_page(page), re.MULTILINE))


def list_documented_types(*headings):
    """Return the type of each name in the tables under `headings` in outputs.md."""
    sections = [section for section in read_page("outputs.md").split("\n## ") if section.startswith(headings)]
    rows = re.findall(r"^\| (`.*?`) \| (\w+) \|", "".join(sections), re.MULTILINE)
    return {name: type_name for names, type_name in rows for name in re.findall(r"\w+", names)}


def get_column_type(column):
    if pd.api.types.is_numeric_dtype(column):
        return {"b": "bool", "i": "int", "u": "int", "f": "float"}[column.dtype.kind]
    return "str"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read_page(page))])
def test_examples_run(page, monkeypatch):
    if page == "learning.md" and not find_spec("torch"):
        pytest.skip('its examples need the extra "learn"')
    monkeypatch.syspath_prepend(Path.cwd())
    namespace = {}
    for file_name, language, code in BLOCK.findall(read_page(page)):
        if file_name:
            Path(file_name).write_text(code, "utf-8")
        elif language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.splitlines():
                if not line.startswith("#"):
                    run_command(line)
        elif language == "console":
            # The block shows the start of the output. A line "..." stands for omitted lines.
            line, expected_output = code.removeprefix("$ ").split("\n", 1)
            pattern = r"(?:.*\n)+".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", expected_output)))
            assert re.match(pattern, output := run_command(line)), output
        else:
            assert language in ("bash", "mermaid", "text")


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for file_name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = PAGES[page].parent / (file_name or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_readme_links_to_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", read_page("README.md"))) == set(PAGES) - {"README.md"}


@pytest.mark.parametrize("page", RENDERERS)
def test_generated_page_is_current(page):
    assert read_page(page) == RENDERERS[page](read_page(page)), "run analysis/reference.py"


def test_every_key_has_a_meaning():
    keys = {key for key in Settings.list_dotted_keys() if key.count(".") == 1}
    documented_keys = re.findall(r"^\| `([\w.]+)` \|.*\S \|$", read_page("keys.md"), re.MULTILINE)
    assert len(keys) > 50
    assert not keys - set(documented_keys)


def test_every_result_is_documented_with_its_type():
    for run in (*map(eafl_des.simulate, ("phones", "backhaul", "roadside")), simulate_pair(rounds__buffer=1)):
        assert not find_undocumented(run.summary, "outputs.md")
        types_by_heading = {
            "The summary": {name: type(value).__name__ for name, value in run.summary.items() if value is not None}
        }
        for heading, table in (("The timeline", run.timeline), ("Rounds", run.rounds), ("Clients", run.clients)):
            types_by_heading[heading] = {name: get_column_type(column) for name, column in table.items()}
        for heading, types in types_by_heading.items():
            documented_types = list_documented_types(heading, "With several servers")
            assert {name: documented_types.get(name) for name in types} == types


def test_every_public_name_is_documented():
    assert not find_undocumented(eafl_des.__all__, "python.md")
    fields = [field.name for cls in (eafl_des.Parameters, RoundResult) for field in dataclasses.fields(cls)]
    attributes = {name for name in (*fields, *dir(eafl_des.Situation)) if name[0] != "_"} - {"freeze_state"}
    assert not find_undocumented(attributes, "python.md")


def test_every_command_and_exit_status_is_documented():
    assert not find_undocumented(typer.main.get_command(app).commands, "commands.md")
    assert list(map(int, re.findall(r"^\| (\d+) \|", read_page("commands.md"), re.MULTILINE))) == [0, *ExitStatus]


def test_effects_are_documented_in_their_order_of_attribution():
    section = read_page("validation.md").split("\n## Effects\n")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == list(EFFECTS)


def test_documented_limits_equal_enforced_limits():
    documented_limits = re.findall(r"\| ([\d,]+) \|$", read_page("limits.md"), re.MULTILINE)
    enforced_limits = [f"{limit.maximum:,}" for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert documented_limits == enforced_limits
