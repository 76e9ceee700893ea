"""When things happened: in the page, in a trace, and in speedscope's file."""

import json
import re
from pathlib import Path

import pytest
from browsing import Page, open_browser
from harness import SYSTEM_PYTHON, WORKLOADS, Profile, build, record, start, tracer
from reporting import report, write_pprof
from selenium.webdriver import ActionChains

SPIKE = WORKLOADS / "python_spike.py"

# They share one browser.
pytestmark = [pytest.mark.xdist_group("time_axis"), pytest.mark.early]

FULLEST_STRETCH = """
const canvas = document.querySelector("#lanes canvas");
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const ink = new Array(canvas.width).fill(0);
for (let at = 0; at < data.length / 4; at++) ink[at % canvas.width] += data[4 * at + 3];
const width = Math.round(canvas.width * arguments[0]);
const sums = ink.map((_, left) => ink.slice(left, left + width).reduce((a, b) => a + b));
return [sums.indexOf(Math.max(...sums)), width];
"""

# The reader of the Performance panel of Chromium's developer tools.
IMPORTED_SLICES = """
const [text, done] = arguments;
import("./models/trace/trace.js").then(async (trace) => {
  const model = trace.TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(text).traceEvents);
  const { Renderer } = model.parsedTrace().data ?? model.parsedTrace();
  const callerOf = (one) => Renderer.entryToNode.get(one).parent?.entry.name ?? null;
  done([...Renderer.processes.values()].flatMap((one) => [...one.threads.values()]).map(
    ({ name, entries }) => [name, entries.map((one) => [one.name, callerOf(one), one.dur / 1e3])]));
}).catch((error) => done(String(error)));
"""


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


def slices_of(path, name):
    events = json.loads(Path(path).read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X" and event["name"] == name]


@pytest.mark.everyday("3")
@pytest.mark.parametrize("seconds", [3, 20])
def test_a_spike_is_found_in_the_page(browser, seconds):
    profile = record([SYSTEM_PYTHON, SPIKE, seconds], "-o", "out.html", frequency=99)
    began, ended = (moment - profile.raw["time"] / 1e9 for moment in profile.truth)
    page = Page(browser)
    assert page.lines("#lane-names div") == [f"MainThread {profile.pid}"]
    whole = page["facts"].text
    left, width = browser.execute_script(FULLEST_STRETCH, 0.25e9 / profile.raw["duration"])
    lanes = page["lanes"]
    drag = ActionChains(browser).move_to_element_with_offset(
        lanes, left - lanes.rect["width"] // 2, 0
    )
    drag.click_and_hold().move_by_offset(width, 0).release().perform()
    first, last = map(float, re.findall(r"[\d.]+", page["range-text"].text))
    assert began - 0.1 < first < last < ended + 0.1
    assert page.share("validate") > 0.85

    Page(browser, browser.current_url)
    page.press("t")
    page.click("th button", "total")
    assert page["range-text"].text.startswith(f"{first:.3f} s")
    assert "validate" in page.lines("td.function")
    page["whole-time"].click()
    assert page["facts"].text == whole and browser.get_log("browser") == []


def test_the_strip_has_threads_and_phases(browser):
    script = "import gc, threading\nkept = [[] for _ in range(10**5)]\n"
    script += "threading.Thread(target=sum, args=[range(10**7)], name='adder').start()\n"
    script += "for _ in range(30): gc.collect()"
    tracer("-o", "out.html", "-F", 999, "--", SYSTEM_PYTHON, "-c", script)
    page = Page(browser)
    assert len(page.lines("#lane-names div")) == 2
    assert set(page.lines("#activities span")) == {"running", "gc"}
    page.filter("phase", "gc")
    assert page.lines("#activities span") == ["gc"]


def test_a_trace_with_waits_opens_in_chromium(browser):
    outputs = ["-o", "out.trace.json", "-o", "out.speedscope.json"]
    profile = record([SYSTEM_PYTHON, SPIKE, 0.5], "-e", "wall", "--frames=script", *outputs)
    browser.get("devtools://devtools/bundled/trace_app.html")
    threads = browser.execute_async_script(IMPORTED_SLICES, Path("out.trace.json").read_text())
    assert len(threads) == 1 and threads[0][0] == "MainThread", threads
    slices = threads[0][1]
    callers = {(name, caller) for name, caller, _ in slices}
    assert {("burn", "validate"), ("render", "serve"), ("<module>", None)} <= callers
    naps = [ms for name, caller, ms in slices if (name, caller) == ("[state: blocked]", "serve")]
    assert len(naps) >= 10 and 17.9 < sorted(naps)[len(naps) // 2] < 19
    assert sum(naps) / 1e3 == pytest.approx(
        profile.sum("wall", "serve", state="blocked") / 1e9, rel=0.02
    )

    file = json.loads(Path("out.speedscope.json").read_text())
    thread = file["profiles"][file["activeProfileIndex"]]
    called = [file["shared"]["frames"][one[1]]["name"] for one in thread["samples"] if one[1:]]
    # A tick may come while it reads the line that starts it.
    called = called[called.index("serve"):]
    order = [name for name, last in zip(called, [None, *called]) if name != last]
    assert "MainThread" in thread["name"] and order[:3] == ["serve", "validate", "serve"]


@pytest.mark.alone
def test_ticks_are_slices_at_their_time():
    # A slice includes time in which its thread was preempted, so a run with much of it is void.
    for _ in range(5):
        profile = record([SYSTEM_PYTHON, SPIKE, 0.2], "-o", "out.trace.json", frequency=99)
        began, ended = (1e6 * moment - profile.raw["time"] / 1e3 for moment in profile.truth)
        if ended - began < 330000:
            break
    slices = slices_of("out.trace.json", "validate")
    inside = [one for one in slices if one["ts"] < ended and one["ts"] + one["dur"] > began]
    assert sum(one["dur"] for one in inside) == pytest.approx(300000, rel=0.3)


def test_each_probed_call_is_a_slice():
    flags = ["--func", "nap", "--func", "in_table", "-o", "out.trace.json", "-o", "out.pb.gz"]
    assert tracer(*flags, "--", build("exits.c")).returncode == 0
    naps, profile = slices_of("out.trace.json", "nap"), Profile("out.pb.gz")
    assert (len(naps), len(slices_of("out.trace.json", "in_table"))) == (21, 10)
    assert sum(one["dur"] for one in naps) / 1e6 == pytest.approx(profile.seconds("nap"), rel=0.01)


def test_what_has_no_times_gives_no_trace():
    result = tracer("-e", "cpu,rss", "-o", "out.trace.json", "--", "true")
    assert result.returncode == 2 and "rss has no times" in result.stderr
    write_pprof("in", [("main", [1])])
    assert "record again" in report("in", "-o", "out.trace.json", status=2).stderr


def test_each_period_has_its_own_part_of_a_wait():
    script = "import time; print('ready', flush=True)\nwhile True: time.sleep(0.7)"
    sleeper = start(SYSTEM_PYTHON, "-c", script)
    tracer("-p", sleeper.pid, "-e", "wall", "--every", "1s", "-d", 2, "-o", "out.trace.json")
    periods = sorted(Path().glob("out.*.trace.json"))
    waits = [slices_of(path, "[state: blocked]") for path in periods]
    assert len(periods) >= 2 and not any(slices_of(path, "[unknown stack]") for path in periods)
    assert sum(one["dur"] for part in waits for one in part) == pytest.approx(2e6, rel=0.1)
