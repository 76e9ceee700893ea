"""`tracer report` and the HTML page, on 100,000 distinct stacks."""

import random
import statistics
import time
from pathlib import Path

import measure
from browsing import Page, open_browser
from harness import TRACER

STACKS = 100_000
DEPTH = 40
LARGE_BYTES = 500_000_000
NAMES = [f"package_{number % 97}.function_{number}" for number in range(20_000)]
AFTER_NEXT_PAINT = "requestAnimationFrame(() => setTimeout(arguments[0]))"


def branching(generator, _):
    """Like a program: a call mostly goes to the same one of a function's few callees."""
    stack = [0]
    while len(stack) < DEPTH:
        callee = generator.choices(range(4), (80, 12, 5, 3))[0]
        stack.append((stack[-1] * 7919 + callee * 104729 + 1) % len(NAMES))
    return stack


def unrelated(generator, _):
    """The most data: stacks share next to nothing."""
    return generator.sample(range(len(NAMES)), DEPTH)


def columns(_, number):
    """The most boxes: 800 columns, each just wide enough to be drawn."""
    return [*range(number % 800, 800 * (DEPTH - 1), 800), number // 800]


def write_stacks(shape):
    generator, stacks = random.Random(0), set()
    while len(stacks) < STACKS:
        stacks.add(";".join(NAMES[index % len(NAMES)] for index in shape(generator, len(stacks))))
    Path("in.folded").write_text("".join(f"{stack} 1\n" for stack in stacks))


def read_large_file():
    """Each line is another stack."""
    generator = random.Random(0)
    with open("large.folded", "w") as file:
        while file.tell() < LARGE_BYTES:
            file.write(";".join(NAMES[index] for index in branching(generator, 0)) + " 1\n")
    costs = {}
    for ending in ("pb.gz", "html", "svg", "folded", "speedscope.json"):
        command = [TRACER, "report", "large.folded", "-o", f"out.{ending}"]
        process = measure.start(*command)
        cpu_ns, peak = measure.finish(process)
        assert process.returncode == 0
        costs[ending] = cpu_ns / 1e9, peak / 2**20
    rows = [[ending, f"{seconds:.1f}", f"{peak:.0f}"] for ending, (seconds, peak) in costs.items()]
    measure.table(["500 MB of folded stacks, to", "CPU, s", "MiB"], rows)
    seconds, peak = map(max, zip(*costs.values()))
    return [measure.verdict("CPU", seconds, 10, " s"), measure.verdict("peak", peak, 1024, " MiB")]


def seconds_until_painted(browser, action):
    began = time.monotonic()
    action()
    browser.execute_async_script(AFTER_NEXT_PAINT)
    return time.monotonic() - began


def one_round(browser):
    cpu_ns, peak = measure.finish(measure.start(TRACER, "report", "in.folded", "-o", "out.html"))
    page = Page(browser, "about:blank")
    address = Path("out.html").resolve().as_uri()
    opening = seconds_until_painted(browser, lambda: browser.get(address))
    assert f"{STACKS:,}" in page["facts"].text and page.frames("all")
    table = seconds_until_painted(browser, lambda: page.press("t"))
    return cpu_ns / 1e9, peak / 2**20, Path("out.html").stat().st_size / 2**20, opening, table


def run(options):
    rows = {}
    with open_browser() as browser:
        for shape in (branching, unrelated, columns):
            write_stacks(shape)
            rounds = [one_round(browser) for _ in range(options.rounds)]
            rows[shape.__name__] = [statistics.median(values) for values in zip(*rounds)]
    print(f"{STACKS:,} distinct stacks of {DEPTH} frames, median of {options.rounds}")
    measure.table(
        ["", "report, CPU s", "MiB", "page, MiB", "to open, s", "to the table, s"],
        [[name, *(f"{value:.2f}" for value in row)] for name, row in rows.items()],
    )
    opens = measure.verdict("opening the page", max(row[3] for row in rows.values()), 2, " s")
    return all([opens, *read_large_file()])
