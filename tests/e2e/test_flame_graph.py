"""The HTML page, in headless Chromium."""

import re
from pathlib import Path

import pytest
from browsing import Page, colour_of, open_browser
from harness import SYSTEM_PYTHON, WORKLOADS, build, line_of, number_in, record, total, tracer
from reporting import report, write_pprof
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

SHARES = WORKLOADS / "python_shares.py"

# They share one browser.
pytestmark = [pytest.mark.xdist_group("flame_graph"), pytest.mark.early]


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("recording"))
        return record([SYSTEM_PYTHON, SHARES, 0.4], "-o", "out.html"), Path("out.html").read_bytes()


@pytest.fixture
def page(browser, recording):
    profile, html = recording
    Path("out.html").write_bytes(html)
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
    as_leaf = min(page.frames("large"), key=lambda frame: frame.rect["y"])
    assert as_leaf.rect["y"] - page["graph"].rect["y"] == 20
    assert f"{total(leaves):,} samples" in page.hover(as_leaf)


def test_choice_of_thread(page):
    page.filter("thread", "作業者")
    assert page.share("late") > 0.9 and not page.frames("large")
    assert re.fullmatch(r"\d+ 作業者: 100.0%", page.texts("[data-label=tid] option")[1])


def test_each_kind_of_frame_has_its_colour(browser):
    script = (
        "import time; print('ready', flush=True); input(); zero = open('/dev/zero', 'rb', 0)\n"
        "while time.process_time() < .4: zero.read(1 << 20)"
    )
    record([SYSTEM_PYTHON, "-c", script], "-o", "out.html")
    page = Page(browser)

    def strongest_channel(name):
        channels = colour_of(page.frames(name)[0])
        return "rgb"[channels.index(max(channels))]

    assert [strongest_channel(name) for name in ("_start", "<module>", "vfs_read")] == list("rgb")


def test_choice_of_sample_type(browser):
    tracer("--func", "nap", "--func", "in_table", "-o", "out.html", "--", build("exits.c"))
    page = Page(browser)
    assert page.share("nap") > 0.95
    Select(page["type"]).select_by_visible_text("calls")
    assert page.share("in_table") == pytest.approx(10 / 31, abs=0.01)
    assert number_in(page.hover(page.frames("nap")[0]), "N calls") == 21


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
    assert "<b>" in page["filters"].text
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


@pytest.fixture
def made_page(browser):
    samples = [
        ("main;serve;parse", [1, 50], {"route": "/a&b=#", "phase": "app"}),
        ("main;serve;walk;walk;walk", [1, 25], {"route": "/c", "phase": "app"}),
        ("main;load;parse", [8, 15], {"route": "/c", "phase": "gc"}),
        ("main;serve", [1, 10]),
    ]
    write_pprof("in", samples, ["faults/count", "events/count"])
    report("in", "-o", "out.html")
    yield Page(browser)
    assert browser.get_log("browser") == []


def test_the_table_sorts_and_has_callers_and_callees(made_page):
    page = made_page
    page["show-table"].click()
    assert page.lines("#rows tr")[:3] == [
        "65 65.0% 65 65.0% parse app.py:2",
        "25 25.0% 25 25.0% walk app.py:2",
        "10 10.0% 85 85.0% serve app.py:2",
    ]
    assert page.lines("#callers button") == ["50 76.9% serve", "15 23.1% load"]
    page.click("th button", "total")
    assert page.lines("td.function") == ["main", "serve", "parse", "walk", "load"]
    page.click("th button", "total")
    assert page.lines("td.function")[0] == "load"
    page.click("th button", "function")
    assert page.lines("td.function") == ["load", "main", "parse", "serve", "walk"]
    page.click("td.function", "serve")
    assert page.lines("#callees button") == ["50 58.8% parse", "25 29.4% walk"]
    page.click("#callees button", "25 29.4% walk")
    assert page.lines("#callers button") == ["25 100.0% serve", "25 100.0% walk"]
    page["search"].send_keys("AR")
    assert page.lines("td.function") == ["parse"]


def test_filters_combine(made_page):
    made_page.filter("route", "/c")
    assert made_page.share("walk") == pytest.approx(3 * 25 / 40, abs=0.01)
    made_page.filter("phase", "gc")
    assert made_page.lines(".frame") == ["all", "main", "load", "parse"]
    Select(made_page.browser.find_element(By.CSS_SELECTOR, "select.active")).select_by_index(0)
    made_page.filter("phase", "")
    assert made_page.lines(".frame") == ["all", "main", "serve"]


def test_the_keyboard_alone(made_page):
    page = made_page
    page.press(Keys.DOWN, Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page.lines(".cursor") == ["load"] and re.search(r"\b15\.0% of all", page["tooltip"].text)
    page.press(Keys.ENTER)
    assert page.share("load") > 0.99
    page.press(Keys.ESCAPE, "/", "walk", Keys.ENTER, "i")
    assert re.search(r"\b25\.0%", page["matches"].text) and page.row("main") > 1
    page.press("/", *[Keys.BACKSPACE] * 4, Keys.ESCAPE, "i", Keys.DOWN, Keys.DOWN, Keys.DOWN, "c")
    assert page["chosen"].text == "serve"
    page.press(Keys.RIGHT, Keys.DOWN)
    assert page.lines(".chosen .function") == ["walk"]
    page.press("g", "f", Keys.DOWN)
    assert page["facts"].text == "events: 50"


def test_a_link_holds_the_whole_view(made_page):
    page = made_page
    page.filter("route", "/a&b=#")
    Select(page["type"]).select_by_visible_text("faults")
    page["invert"].click()
    page.frames("serve")[0].click()
    page["search"].send_keys("se")
    page["show-table"].click()
    page.click("th button", "function")
    page.click("td.function", "serve")

    def view():
        table = page.lines("#rows tr, #details, #facts, #matches")
        page["show-graph"].click()
        return table, page.lines(".ancestor"), page.lines(".match")

    link, before = page.browser.current_url, view()
    assert before[1:] == (["parse", "all"], ["parse", "serve"]) and "faults: 1" in before[0]
    Page(page.browser, link)
    assert view() == before
    Page(page.browser, link.split("#")[0] + "#type=x&zoom=y.z&sort=%&function=0&label.q=1")
    assert page.share("serve") == pytest.approx(0.85, abs=0.01)


def test_the_theme_follows_the_system_and_a_key(made_page, browser):
    def is_dark():
        return max(colour_of(browser.find_element(By.TAG_NAME, "body"))) < 64

    assert not is_dark()
    made_page.press("d")
    assert is_dark() and max(colour_of(made_page.frames("main")[0])) < 128
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": dark})
    Page(browser)
    assert is_dark()
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


def test_long_lists_say_what_they_leave_out(browser):
    write_pprof("in", [(f"main;f{n}", [n + 1], {"context": f"c{n}"}) for n in range(600)])
    report("in", "-o", "out.html")
    page = Page(browser, Path("out.html").resolve().as_uri() + "#view=table&sort=total")
    assert page.texts("[data-label=context] option")[-1] == "and 100 smaller"
    assert page.lines("#callees p") == ["and 550 more"] and number_in(page["more"].text, "N") == 401
    page["more"].click()
    assert len(page.texts("#rows tr")) == 601
    Page(browser, browser.current_url + "&label.context=c0")
    assert page.lines("td.function") == ["main", "f0"]


def test_a_crowded_graph_says_what_it_leaves_out(browser):
    stacks = [f"main;g{n // 100};f{n};{'deep;' * 40}leaf 1\n" for n in range(400)]
    report("-", "-o", "out.html", input="".join(stacks))
    page = Page(browser)
    assert "From row 28" in page["crowded"].text and len(page.texts(".frame")) == 10000
    page.frames("g1")[0].click()
    assert page["crowded"].text == "" and len(page.texts(".frame")) == 3 + 100 * 42


def test_a_comparison_shows_what_grew_and_what_is_gone(browser):
    Path("old").write_text("main;parse 10\nmain;same 20\nmain;dropped 20\n")
    report("-", "--base=old", "-o", "out.html", input="main;parse 30\nmain;same 20\n")
    page = Page(browser)
    grown, same, gone = (colour_of(page.frames(name)[0]) for name in ("parse", "same", "dropped"))
    assert grown[0] > grown[2] + 50 and len(set(same)) == 1 and gone[2] > gone[0] + 50
    assert page.share("dropped") == pytest.approx(0.2, abs=0.01)
    assert "10 before, 30 after (+20, +200.0%)" in page.hover(page.frames("parse")[0])
    page.press("t")
    rows = page.lines("#rows tr")
    assert rows[0] == "10 30 +20 +200.0% 10 30 +20 +200.0% parse"
    assert rows[-1] == "20 0 −20 gone 20 0 −20 gone dropped"
    assert not page.texts("#filters select")
