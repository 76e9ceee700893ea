"""SVG and speedscope outputs in the programs that show them, and hostile names in every output."""

import base64
import collections
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browsing import Page, open_browser
from harness import (
    CACHE,
    SYSTEM_PYTHON,
    WORKLOADS,
    Profile,
    build,
    read_folded,
    record,
    unavailable,
    wait_until,
)
from reporting import report

SVG = "{http://www.w3.org/2000/svg}"
ENDINGS = (".pb.gz", ".folded", ".html", ".svg", ".speedscope.json")

Box = collections.namedtuple("Box", "name details left top width fill")

# They share one browser.
pytestmark = [pytest.mark.xdist_group("viewers"), pytest.mark.early]


@pytest.fixture(scope="module")
def browser():
    with open_browser("enable-unsafe-swiftshader") as driver:  # speedscope draws with WebGL
        yield driver


def svg_boxes(path):
    boxes = []
    for group in ElementTree.parse(path).iterfind(f"{SVG}g[{SVG}rect]"):
        name, _, details = group.find(f"{SVG}title").text.partition("\n")
        rect = group.find(f"{SVG}rect")
        place = (float(rect.get(key)) for key in ("x", "y", "width"))
        boxes.append(Box(name, details, *place, bytes.fromhex(rect.get("fill")[1:])))
    return boxes


def speedscope_totals(browser, path):
    """Opens a file as speedscope's own command does, and reads the table of its Sandwich view."""
    index = CACHE / "speedscope/node_modules/speedscope/dist/release/index.html"
    if not index.exists():
        unavailable("speedscope is not installed; see tests/setup.sh")
    encoded = base64.b64encode(Path(path).read_bytes()).decode()
    loader = Path(f"{path}.js").resolve()
    loader.write_text(f"speedscope.loadFileFromBase64('{path}', '{encoded}')")
    page = Page(browser, f"{index.as_uri()}#localProfilePath={loader}")
    wait_until(lambda: "Sandwich" in page.texts("body")[0])

    def rows():
        page.press("3")
        return browser.execute_script(
            "return [...document.querySelectorAll('table > tr')]"
            ".map(row => [...row.cells].map(cell => cell.textContent))"
        )

    wait_until(rows)
    page.click("th", "Total")  # only the rows in view exist
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    return {name: total for total, _, name in rows()}


def test_a_recording_as_svg_and_in_speedscope(browser):
    outputs = [f"--output=out{ending}" for ending in (".svg", ".speedscope.json", ".folded")]
    profile = record([SYSTEM_PYTHON, WORKLOADS / "python_shares.py", 0.3], *outputs)
    root, *boxes = svg_boxes("out.svg")
    for name in ("large", "small", "late"):
        width = sum(box.width for box in boxes if box.name == name)
        assert width / root.width == pytest.approx(profile.share(name), abs=0.002)
    large, main = (next(box for box in boxes if box.name == name) for name in ("large", "main"))
    assert main.top < large.top and main.left <= large.left < main.left + main.width
    assert large.details.endswith("python_shares.py") and max(large.fill) == large.fill[1]

    for path in ("out.speedscope.json", "out.pb.gz", "out.folded"):
        totals = speedscope_totals(browser, path)
        for name in ("large", "late"):
            shown = float(re.search(r"\(([\d.]+)%\)", totals[name])[1])
            assert shown == pytest.approx(100 * profile.share(name), abs=0.51), path
        if path == "out.speedscope.json":
            assert totals["large"].startswith(f"{1000 * profile.seconds('large'):.2f}ms")


def test_svg_labels_fit_their_boxes_and_what_is_left_out_is_counted(browser):
    names = ("w" * 200, "作業者" * 60, "short")
    stacks = "".join(f"main;{name} 100000\n" for name in names) + "main;tiny;tinier 1\n"
    report("-", "-o", "out.svg", input=stacks)
    Page(browser, Path("out.svg").resolve().as_uri())
    labels = browser.execute_script(
        "return [...document.querySelectorAll('g > rect + text')].map(text => [text.textContent,"
        "text.getBBox().width / text.previousSibling.getBBox().width])"
    )
    assert [text[-1] for text, _ in labels] == list("lnt……")
    assert all(filled < 1 for _, filled in labels) and labels[3][1] > 0.9
    assert "Too narrow to draw: 2." in Path("out.svg").read_text()


def test_a_comparison_as_svg_and_in_speedscope(browser):
    Path("old").write_text("main;parse 10\nmain;dropped 20\n")
    outputs = ["-o", "out.svg", "-o", "out.speedscope.json"]
    report("-", "--base=old", *outputs, input="main;parse 30\n")
    root, main, parse, dropped = svg_boxes("out.svg")
    assert parse.details == "10 (33.33%) before, 30 (100.00%) after"
    assert parse.fill[0] > parse.fill[2] + 50 and dropped.fill[2] > dropped.fill[0] + 50
    assert len(set(main.fill)) == 1 and dropped.width == pytest.approx(root.width / 3, abs=1)
    assert speedscope_totals(browser, "out.speedscope.json").keys() == {"main", "parse"}
    sides = json.loads(Path("out.speedscope.json").read_text())["profiles"]
    assert [(side["name"], side["weights"]) for side in sides] == [
        ("samples", [30]),
        ("samples (base)", [10, 20]),
    ]


HOSTILE = ";\"'\n\x1b[2J</script><img src=x onerror=document.title='owned'>]]>&lt;\ufffd\uffff"
THREAD = ";\"'\n\x1b</script>\ufffd"
NAMES = [f"[thread: {THREAD}]", f"[context: context{HOSTILE}]", f"function{HOSTILE}"]


def printable(text):
    return text.replace("\n", r"\x0a").replace("\x1b", r"\x1b")


def assert_names_stay_text(browser, stem):
    for ending in ENDINGS[1:]:
        assert "\x1b" not in Path(stem + ending).read_bytes().decode()

    sample = Profile(f"{stem}.pb.gz").having(NAMES[2])[0]
    assert (sample.labels["thread"], sample.labels["context"]) == (THREAD, f"context{HOSTILE}")

    folded = {name for names, _ in read_folded(f"{stem}.folded") for name in names}
    assert {printable(name).replace(";", ":") for name in NAMES} <= folded

    drawn = {box.name for box in svg_boxes(f"{stem}.svg")}
    assert {printable(name).replace("\uffff", "\ufffd") for name in NAMES} <= drawn
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.parse(f"{stem}.svg").iter()}
    assert tags == {"svg", "g", "rect", "text", "title"}

    assert set(NAMES) <= speedscope_totals(browser, f"{stem}.speedscope.json").keys()

    page = Page(browser, Path(f"{stem}.html").resolve().as_uri())
    assert all(page.frames(name) for name in NAMES)
    assert "file;" in page.hover(page.frames(NAMES[2])[0])
    page.press("t")
    page.click("td.function", " ".join(NAMES[2].split()))
    assert page["chosen"].get_property("textContent") == NAMES[2]
    assert sum("</script>" in text for text in page.texts("#filters select")) >= 2
    assert not page.texts("img") and len(page.texts("script")) == 2 and browser.title != "owned"


def test_hostile_names_stay_text_in_every_output(browser):
    def outputs(stem):
        return ["--group-by=thread,context", *(f"--output={stem}{ending}" for ending in ENDINGS)]

    profile = record([build("hostile_names.c")], *outputs("recorded"), "--stats=stats.jsonl")
    assert_names_stay_text(browser, "recorded")
    process = json.loads(Path("stats.jsonl").read_text().split("\n")[-2])["processes"][0]
    assert process["threads"][0]["name"] == THREAD
    assert process["contexts"][0]["name"] == f"context{HOSTILE}"

    summary = report("out.pb.gz", *outputs("converted")).stdout
    assert_names_stay_text(browser, "converted")
    changes = report("out.pb.gz", "out.pb.gz", "--base=out.pb.gz").stdout
    for text in (profile.messages, summary, changes):
        assert "\x1b" not in text and printable(NAMES[2]) in text
