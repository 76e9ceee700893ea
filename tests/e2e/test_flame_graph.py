"""The HTML page, in headless Chromium."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import SYSTEM_PYTHON, WORKLOADS, build, line_of, record, require, total, tracer
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

SHARES = WORKLOADS / "python_shares.py"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium-browser") or require("chromium")
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-sync",
        "disable-background-networking",
        "disable-component-update",
        "host-resolver-rules=MAP * ~NOTFOUND",
        "window-size=1400,900",
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(service=Service(require("chromedriver")), options=options) as driver:
        yield driver


class Page:
    def __init__(self, browser):
        self.browser = browser
        browser.get(Path("out.html").resolve().as_uri())

    def __getitem__(self, name):
        return self.browser.find_element(By.ID, name)

    def frames(self, name):
        return self.browser.execute_script(
            "return [...document.querySelectorAll('.frame')]"
            ".filter(frame => frame.textContent === arguments[0])",
            name,
        )

    def share(self, name):
        return sum(frame.rect["width"] for frame in self.frames(name)) / self["graph"].rect["width"]

    def row(self, name):
        return round((self.frames(name)[0].rect["y"] - self["graph"].rect["y"]) / 20)

    def hover(self, frame):
        webdriver.ActionChains(self.browser).move_to_element(frame).perform()
        return self["tooltip"].text


@pytest.fixture
def page(browser):
    profile = record([SYSTEM_PYTHON, SHARES, 0.4], "-o", "out.html")
    page = Page(browser)
    page.profile = profile
    yield page
    assert browser.get_log("browser") == []


def test_widths_are_shares_and_nothing_is_fetched(page):
    for name in ("large", "small", "late"):
        assert page.share(name) == pytest.approx(page.profile.share(name), abs=0.005)
    assert page.browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert not re.search(r"https?://", Path("out.html").read_text())


def test_zoom(page):
    page.frames("small")[0].click()
    assert page.share("small") > 0.99 and not page.frames("large") and page.frames("main")
    page["reset"].click()
    assert page.frames("large")


def test_search(page):
    page["search"].send_keys("LARGE")
    matches = page.browser.find_elements(By.CSS_SELECTOR, ".match")
    assert [match.text for match in matches] == ["large"]
    shown = float(re.search(r"([\d.]+)%", page["matches"].text)[1])
    assert shown == pytest.approx(100 * page.profile.share("large"), abs=0.5)


def test_hover_gives_file_and_line(page):
    text = page.hover(page.frames("large")[0])
    assert f"{SHARES}:{line_of(SHARES, 'line in large')}" in text
    assert f"{total(page.profile.having('large')):,} samples" in text


def test_the_inverted_view_starts_at_the_leaves(page):
    assert page.row("large") > page.row("main")
    page["invert"].click()
    leaves = [sample for sample in page.profile.samples if sample.names[-1] == "large"]
    widest = max(page.frames("large"), key=lambda frame: frame.rect["width"])
    assert widest.rect["y"] - page["graph"].rect["y"] == 20
    assert f"{total(leaves):,} samples" in page.hover(widest)


def test_choice_of_thread(page):
    threads = Select(page["thread"])
    next(option for option in threads.options if "作業者" in option.text).click()
    assert page.share("late") > 0.9 and not page.frames("large")


def test_each_kind_of_frame_has_its_colour(browser):
    script = (
        "import time; print('ready', flush=True); input(); zero = open('/dev/zero', 'rb', 0)\n"
        "while time.process_time() < .4: zero.read(1 << 20)"
    )
    record([SYSTEM_PYTHON, "-c", script], "-o", "out.html")
    page = Page(browser)

    def strongest_channel(name):
        colour = page.frames(name)[0].value_of_css_property("background-color")
        channels = [int(number) for number in re.findall(r"\d+", colour)[:3]]
        return "rgb"[channels.index(max(channels))]

    assert [strongest_channel(name) for name in ("_start", "<module>", "vfs_read")] == list("rgb")


def test_choice_of_sample_type(browser):
    tracer("--func", "nap", "--func", "in_table", "-o", "out.html", "--", build("exits.c"))
    page = Page(browser)
    assert page.share("nap") > 0.95
    Select(page["type"]).select_by_visible_text("calls")
    assert page.share("in_table") == pytest.approx(10 / 31, abs=0.01)
    assert "21 calls" in page.hover(page.frames("nap")[0])


def test_groups_are_roots(browser):
    record([build("shares.c"), 0.2], "-o", "out.html", "--group-by", "thread")
    assert Page(browser).row("[thread: latecomer]") == 1


def test_hostile_names_stay_text(browser):
    record([SYSTEM_PYTHON, WORKLOADS / "python_frames.py", "hostile"], "-o", "out.html")
    page = Page(browser)
    widest = browser.execute_script(
        "return [...document.querySelectorAll('.frame')].find(f => f.textContent.startsWith('a;b'))"
    )
    assert "</script><img src=x" in page.hover(widest)
    assert "<b>" in page["thread"].text
    assert not browser.find_elements(By.CSS_SELECTOR, "img, b") and browser.title != "owned"


def test_an_empty_profile_says_so(browser):
    tracer("-F", 1, "-o", "out.html", "--", "true")
    assert "No samples" in Page(browser)["graph"].text


def test_memory_has_its_types_and_plots(browser):
    record([build("mappings.c"), "steps"], "-e", "vmem", "-o", "out.html")
    page = Page(browser)
    assert page.frames("commit_by_mmap") and not page.frames("reserve")
    assert "committed_space: 1" in page["facts"].text and " MiB in " in page["facts"].text
    Select(page["type"]).select_by_visible_text("reserved_space")
    assert page.share("reserve") > 0.9
    Select(page["type"]).select_by_visible_text("peak_committed_space")
    assert page.share("make_spike") > 0.7
    captions = [caption.text for caption in browser.find_elements(By.TAG_NAME, "figcaption")]
    assert [caption.split()[0] for caption in captions] == ["reserved", "committed", "resident"]
    peak, last = map(float, re.findall(r"([\d.]+) MiB", captions[1]))
    assert peak > 380 and last < 150
    plot = browser.find_element(By.CSS_SELECTOR, ".committed .plot")
    mark = plot.find_element(By.CLASS_NAME, "peak").rect
    assert mark["y"] < plot.rect["y"] < mark["y"] + mark["height"]
    assert plot.find_element(By.CLASS_NAME, "line").rect["height"] > 0.6 * plot.rect["height"]
    assert not browser.get_log("browser")
