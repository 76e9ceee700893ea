"""The HTML page as people use it: links, Back, search, the table, small windows, and live."""

import re
import signal
from pathlib import Path

import pytest
from browsing import Page, open_browser
from harness import SYSTEM_PYTHON, record, release, start, wait_until
from reporting import report, write_pprof
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from serving import Served

# They share one browser.
pytestmark = [pytest.mark.xdist_group("page_use"), pytest.mark.early]

JOB = """\
import json, time
def parse(text):
    return json.loads(text)
def order(numbers):
    numbers = list(numbers)
    return sorted(numbers, key=str)
def main():
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        parse(TEXT)
        order(range(3000))
TEXT = json.dumps(list(range(500)))
print('ready', flush=True); input(); main()
"""

DEEP = """\
def spin(): sum(range(9999))
def down(depth):
    while True: down(depth - 1) if depth else spin()
print('ready', flush=True); input(); down(80)
"""


@pytest.fixture(scope="module")
def browser():
    with open_browser("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1") as driver:
        yield driver


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("workloads"))
        Path("job.py").write_text(JOB)
        profile = record([SYSTEM_PYTHON, Path("job.py").resolve()], "-o", "out.html")
        return profile, Path("out.html").resolve()


@pytest.fixture
def page(browser, recording):
    page = Page(browser, recording[1].as_uri())
    page.profile = recording[0]
    yield page
    browser.set_window_size(1400, 900)
    assert browser.get_log("browser") == []


def is_in_sight(browser, element):
    return browser.execute_script(
        "const { left, top, height } = arguments[0].getBoundingClientRect();"
        "return arguments[0].contains(document.elementFromPoint(left + 8, top + height / 2))",
        element,
    )


def matched_share(page):
    return float(re.search(r"([\d.]+)%", page["matches"].text)[1]) / 100


def test_a_link_opens_on_its_box_and_back_undoes_a_zoom(browser):
    stack = ";".join(f"f{depth}" for depth in range(150))
    report("-", "-o", "out.html", input=f"{stack};left 1\n{stack};right 1\n")
    page = Page(browser)
    page.frames("left")[0].click()
    assert not page.frames("right")
    link = browser.current_url
    browser.back()
    wait_until(lambda: page.frames("right"))
    Page(browser, link)
    assert is_in_sight(browser, page.frames("left")[0])


def test_escape_ends_a_search(page):
    page["search"].send_keys("parse", Keys.ESCAPE)
    assert page["matches"].text == "" and not page.texts(".match")
    assert "search" not in page.browser.current_url


def test_a_search_matches_names_first(page):
    def search(text):
        page["search"].send_keys(Keys.ESCAPE)
        page["search"].send_keys(text)
        return matched_share(page)

    assert search("loads ") == pytest.approx(page.profile.share("loads"), abs=0.02)
    Select(page["scope"]).select_by_value("files")
    assert matched_share(page) > 0.95
    Select(page["scope"]).select_by_value("names")
    both = page.profile.share("parse") + page.profile.share("order")
    assert search("^(parse|order)$") == pytest.approx(both, abs=0.002)
    assert search("libc.so") > 0.95 and page["matches"].text.endswith("in binaries")
    assert search("parse(") == 0


def test_the_table_ranks_scripts_follows_the_zoom_and_has_lines(page):
    page.press("t")
    assert (page.lines("td.function")[0], page.lines("td.where")[0]) == ("order", "job.py:6")
    assert [line.split()[-1] for line in page.lines("#lines div")] == ["6", "5"]
    page.press("g")
    page.frames("parse")[0].click()
    page.press("t")
    assert "order" not in page.lines("td.function") and page["zoomed"].text == "Within parse"


def test_script_frames_are_chosen_in_the_page(page):
    assert page.frames("_start")
    Select(page["frames"]).select_by_value("script")
    Page(page.browser, page.browser.current_url)
    assert not page.texts(".frame.native") and page.row("main") == 2
    assert page.share("order") == pytest.approx(page.profile.share("order"), abs=0.005)


@pytest.mark.everyday("800", "1024")
@pytest.mark.parametrize("width", [800, 900, 1024])
def test_names_and_details_stay_in_sight_in_a_small_window(page, width):
    page.browser.set_window_size(width, 768)
    page.press("t", *[Keys.DOWN] * 25)
    name = page.browser.find_element("css selector", ".chosen .function")
    assert is_in_sight(page.browser, name) and is_in_sight(page.browser, page["chosen"])
    assert name.rect["width"] >= 200 and name.rect["x"] + name.rect["width"] <= width


def test_a_comparison_has_percentages_files_and_noise(browser):
    for name, pid, parse, load in [("old", "1", 100, 100), ("new", "2", 200, 105)]:
        labels = {"pid": pid, "thread": "main"}
        samples = [("main;parse", [parse], labels), ("main;load", [load], labels)]
        write_pprof(name, samples, ["samples/count"])
    report("new", "--base=old", "-o", "out.html")
    page = Page(browser)
    assert "+5.0%, within sampling noise" in page.hover(page.frames("load")[0])
    page.press("t")
    assert page.lines("#rows tr")[:2] == [
        "100 200 +100 +100.0% 100 200 +100 +100.0% parse app.py",
        "100 105 ~+5 +5.0% 100 105 ~+5 +5.0% load app.py",
    ]
    assert [label.split()[0] for label in page.lines("#filters label")] == ["thread"]


def test_a_live_page_updates_in_place_and_outlasts_its_target(browser):
    workload = start(SYSTEM_PYTHON, "-c", DEEP)
    served = Served("-p", workload.pid, "-e", "cpu,wall", "--frames", "script")
    release(workload)
    page = Page(browser, served.address)
    wait_until(lambda: page.frames("spin"))
    assert (page["liveness"].text, page.lines("#events a")) == ("live", ["cpu", "wall"])
    page["pause"].click()
    assert page["liveness"].text.startswith("paused")
    page.frames("spin")[0].click()
    page.press("d", "/")
    browser.execute_script("document.getElementById('pause').click()")
    for _ in range(2):
        facts = page["facts"].text
        wait_until(lambda: page["facts"].text != facts)
    page.press("sp")
    assert page.lines(".cursor") == page.lines(".match") == ["spin"]
    assert is_in_sight(browser, page.frames("spin")[0])
    assert browser.execute_script("return document.documentElement.className") == "dark"

    workload.send_signal(signal.SIGKILL)
    served.finish()
    wait_until(lambda: page["liveness"].text.startswith("ended"))
    assert page.frames("spin")
    browser.get("about:blank")
    browser.get_log("browser")  # clears the error of the refused connection
