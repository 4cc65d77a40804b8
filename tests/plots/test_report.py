"""The report in a real browser, from file:// and with no network."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright

import eafl_des
from eafl_des.plots import chart
from eafl_des.plots.report import charts, payload
from tests.support import load_with, run_cli, simulate_pair

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP_ID = "</script><b>$$x$$"
PAGE_FUNCTIONS = """
window.findModel = (name) => Bokeh.documents.map((each) => each.get_model_by_name(name)).find(Boolean);
window.locatePoint = async ([name, x, y]) => {
    const view = Bokeh.index.find_one(findModel(name));
    view.el.scrollIntoView({block: "nearest"});
    await view.ready;
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    const box = view.el.getBoundingClientRect();
    return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
};
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("the report's browser tests need Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=BROWSER, args=["--disable-background-networking", "--disable-gpu"]
        )


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(offline=True, viewport={"width": 1366, "height": 768}), []
    page.add_init_script(PAGE_FUNCTIONS)
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request))
    yield page
    page.close()
    assert problems == []


def open_report(page, run, fragment=""):
    run.save("run", plots=False)
    Path("run/report.html").write_text(run.report(), "utf-8")
    page.goto(Path("run/report.html").absolute().as_uri() + fragment)
    page.wait_for_selector("body[data-ready]")


def get_column(page, source, column):
    return page.evaluate("([source, column]) => Array.from(findModel(source).data[column])", [source, column])


def get_spans(page):
    """Return the time span without its margins of 1%, and the lane span."""
    code = "(({x_range: x, y_range: y}) => [x.start, x.end, y.end, y.start])(findModel('timeline'))"
    start, end, top, bottom = page.evaluate(code)
    margin = (end - start) / 102
    return [round(value, 6) for value in (start + margin, end - margin, top, bottom)]


def locate_point(page, x, y, figure="timeline"):
    return page.evaluate("locatePoint", [figure, x, y])


def show_tooltip(page, time, lane):
    page.mouse.move(*locate_point(page, time, lane + 0.5), steps=2)
    return page.locator("#tooltip dd")


def drag_pointer(page, start, end):
    start, end = locate_point(page, *start), locate_point(page, *end)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def get_table_column(page, table, position):
    return page.locator(f"#{table}-table td:nth-child({position})")


@pytest.mark.skipif(not shutil.which("node"), reason="the script's unit tests need Node.js on PATH")
def test_script_modules():
    result = subprocess.run(["node", Path(__file__).with_name("script.test.js")], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_controls_select_rounds_and_clients(page):
    run = simulate_pair(clients__id=[MARKUP_ID, "B"], clients__capacitance=1e-12)
    run.summary["scenario"] = MARKUP_ID
    open_report(page, run, "#rounds=2")
    for card, text in {"measured": "22 s", "formula": "22 s", "baseline": "21 s", "coverage": "100.0%"}.items():
        expect(page.locator(f"#{card}-card b")).to_have_text(text)
    expect(page.locator("footer")).to_contain_text("10.1109/TVT.2021.3098022")
    assert get_spans(page)[:2] == [10, 16]
    assert get_column(page, "round-labels", "label") == ["round 2"]
    expect(page.locator("#description")).to_have_text(
        re.compile(r"Round 2: 6 s\. B finished last.*more data.* 2 s soon")
    )
    assert (get_column(page, "critical", "x"), get_column(page, "critical", "y")) == ([15], [3.5])
    expect(show_tooltip(page, 12, 2)).to_have_text([MARKUP_ID, "train", "2", "10 s", "13 s", "3 s", "6 Mb", "12 J"])
    assert page.locator("b", has_text="$$x$$").count() == 0

    page.get_by_role("button", name="duration (s)").last.press("Enter")
    expect(get_table_column(page, "activity", 1)).to_have_text(["aggregator", "server", MARKUP_ID, "B"])
    page.keyboard.press("Enter")
    expect(get_table_column(page, "activity", 6)).to_have_text(["5", "3", "2", "1"])

    page.fill("#clients", "B")
    page.click("#next")
    expect(show_tooltip(page, 20, 2)).to_have_text(["B", "train", "3", "16 s", "21 s", "5 s", "10 Mb", "20 J"])
    assert page.url.endswith("#rounds=3&clients=B&activityOrder=-duration")
    page.fill("#rounds", "2:3")
    assert get_spans(page)[:2] == [10, 22]
    page.fill("#rounds", "7")
    expect(page.locator("#rounds-error")).to_contain_text("There is no round 7. The last round is 3")
    page.fill("#clients", "Z")
    expect(page.locator("#clients-error")).to_contain_text("No client's id contains “Z”")
    page.click("#reset")
    expect(page.locator(".error:visible")).to_have_count(0)

    page.mouse.click(*locate_point(page, 18, 2.5))
    expect(page.locator("#rounds")).to_have_value("3")
    page.mouse.click(*locate_point(page, 1, 5, "rounds"))
    expect(page.locator("#rounds")).to_have_value("1")
    page.keyboard.press("]")
    page.keyboard.press("+")
    assert get_spans(page)[:2] == [11.5, 14.5]
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Shift+ArrowUp")
    assert get_spans(page) == [12.25, 15.25, 1, 3]
    page.keyboard.press("Home")
    assert get_spans(page) == [0, 22, 0, 4]


def test_controls_follow_gestures_and_history(page):
    open_report(page, simulate_pair(clients__offload=[2e6, 4e6], clients__data=[10e6, 14e6]))
    page.select_option("#sort", "share")
    assert get_column(page, "lane-labels", "label") == ["server", "aggregator", "B", "A"]
    drag_pointer(page, (18, 3.5), (7, 1.5))
    expect(page.locator("#rounds")).to_have_value("2:3")
    assert get_column(page, "lane-labels", "label") == ["B", "A"]
    page.click("#whole-run")
    assert get_spans(page) == [0, 22, 0, 4]

    page.locator("#timeline-figure").get_by_title("Box Zoom").click()
    drag_pointer(page, (11, 2.1), (15, 3.9))
    expect(page.locator("#rounds")).to_have_value("2")
    zoomed_spans, zoomed_url = get_spans(page), page.url
    page.click("#whole-run")
    assert get_spans(page) == [0, 22, 0, 4]
    page.go_back()
    expect(page.locator("#rounds")).to_have_value("2")
    assert (get_spans(page), page.url) == (zoomed_spans, zoomed_url)

    page.click("#reset")
    with page.expect_download() as download:
        page.locator("#timeline-figure").get_by_title("Save").press("Enter")
    pixels = imread(download.value.path(), "png")[..., :3]
    is_training = np.isclose(pixels, np.array([0x00, 0x72, 0xB2]) / 255, atol=0.01).all(-1).any(1)
    assert is_training[-25:].any()  # the legend's swatch
    assert (pixels[:20] < 0.5).any()  # the title


def test_offloads_and_top_ups_are_reported_as_they_happened(page):
    run = eafl_des.simulate("vehicles")
    open_report(page, run, "#rounds=0")
    expect(page.locator("#description")).to_have_text(re.compile(r"Offloading: 15.26 Mb from 1 client in 0.073\d* s"))
    arrived = f"{run.summary['offloaded_bits'] / 1e6:.1f} Mb arrived"
    expect(page.locator("#plan")).to_have_text(re.compile(f"{arrived}.* {run.summary['top_ups']} top-ups.* 29 clients"))
    absent = run.clients[~run.clients["online_at_start"]]
    assert get_column(page, "offloads-false", "offloaded") == (absent["offloaded_bits"] / 1e6).tolist()
    expect(page.locator("#formula-card")).to_contain_text("not a prediction: it ignores churn")
    expect(page.locator("#measured-card")).to_contain_text("83 rounds that the convergence bound asks for")

    last = run.timeline[run.timeline["round"] == 0].iloc[-1]
    expect(page.locator("#phase option")).to_have_count(run.summary["top_ups"] + 2)
    page.select_option("#phase", index=run.summary["top_ups"] + 1)
    start, end = get_spans(page)[:2]
    assert start < last["start_s"] < last["end_s"] < end < start + 1
    page.click("#whole-run")  # the offload is now narrower than a pixel, and is hovered from two pixels away
    tooltip = show_tooltip(page, last["end_s"] + 0.3, 2 + sorted(run.scenario.ids).index(last["actor"]))
    expect(tooltip.nth(1)).to_have_text("offload")


def test_a_buffered_run_shows_intervals_and_staleness(page):
    open_report(page, simulate_pair(rounds__buffer=1), "#rounds=2")
    assert get_column(page, "rounds-points", "value") == [4, 2, 1]  # with 4 s of offloading, the run's 11 s
    assert get_column(page, "staleness-points", "value") == [0, 1, 2]
    expect(page.locator("#stragglers, #formula-card")).to_have_count(0)
    row = page.locator("#activity-table tr", has=page.get_by_role("button", name="B", exact=True))
    expect(row.locator("td")).to_have_text(["B", "train", "2", "4", "9", "5", "10", re.compile("."), "1"])


def test_any_client_and_round_of_a_summarized_run_can_be_reached(page, monkeypatch):
    for module in (chart, payload):
        monkeypatch.setattr(module, "MAX_BAR_COUNT", 3000)
    monkeypatch.setattr(charts, "MAX_POINT_COUNT", 10)
    run = eafl_des.simulate(load_with("paper-static", clients__count=2000, clients__jitter=0.2, training__rounds=25))
    open_report(page, run)
    expect(page.locator("#notice")).to_contain_text("2,000 clients in bands")
    assert max(get_column(page, "rounds-points", "value")) == run.rounds["duration_s"].max()
    expect(page.locator("#expected-card b")).to_have_text(f"{run.summary['expected_time_s']:,.0f} s")
    expected = run.rounds.iloc[0]
    band = page.evaluate("findModel('expected-band').data_source.data.y2[0]")
    assert band == pytest.approx(expected["expected_s"] + expected["expected_std_s"])

    page.fill("#rounds", "17")
    rows = run.timeline[(run.timeline["activity"] == "train") & (run.timeline["round"] == 17)]
    assert sorted(get_column(page, "train-bars", "right")) == sorted(rows["end_s"])
    page.fill("#clients", "c1234")
    assert get_column(page, "lane-labels", "label") == ["server", "aggregator", "c1234"]
    page.click("#whole-run")
    rows = run.timeline[(run.timeline["activity"] == "train") & run.timeline["actor"].isin(["server", "c1234"])]
    assert sorted(get_column(page, "train-bars", "right")) == sorted(rows["end_s"])
    page.fill("#clients", "c")
    expect(page.locator("#notice")).to_have_text(re.compile(r"Only the first 1\d\d of 2,000 clients are drawn"))


def test_a_view_that_the_file_cannot_hold_gets_its_command(page, monkeypatch):
    monkeypatch.setattr(payload, "MAX_EMBEDDED_ROW_COUNT", 5)
    open_report(page, simulate_pair(clients__id=["it's, A", "B"]), "#rounds=2:3&clients=it")
    expect(page.locator("#notice")).to_contain_text("too many activities for this file")
    arguments = shlex.split(page.inner_text("#command").replace("view.pdf", "view.svg"))[1:]
    assert run_cli(*arguments).exit_code == 0
    labels = set(re.findall(r"<!-- (.*) -->", Path("view.svg").read_text("utf-8")))
    assert labels & {"it's, A", "B", "round 1", "round 2", "round 3"} == {"it's, A", "round 2", "round 3"}


def test_stalled_run_reports_its_cause(page):
    open_report(page, simulate_pair(outages=[{"client": "A"}, {"client": "B"}]))
    expect(page.locator(".note:visible")).to_contain_text("no client is online")


def test_a_run_without_a_timeline_has_its_rounds(page):
    open_report(page, eafl_des.simulate("four-clients", timeline=False))
    expect(get_table_column(page, "round", 1)).to_have_text(["1", "2", "3", "4", "5"])


def test_a_measured_run_reports_nothing_that_its_log_lacks():
    html = eafl_des.import_timeline("testbed-log").report()
    assert re.findall(r'<div id="(\w+)-card"', html) == ["measured", "coverage"]


def test_validate_gives_each_effect_its_bar():
    simulate_pair(clients__jitter=0.1, rounds__quorum=1).save("run")
    assert "<th>The quorum" not in Path("run/report.html").read_text("utf-8")
    run_cli("validate", "run")
    assert "<th>The quorum" in Path("run/report.html").read_text("utf-8")
