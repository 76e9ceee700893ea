"""Polyglot contexts of GraalPy, against Truffle's own calculation of their sizes."""

import json
import signal
from pathlib import Path

import pytest
from harness import installed, release, start, wait_until
from java import compiled
from stats import Stats, attach

OPENED = ["org.graalvm.sdk/org.graalvm.polyglot", "org.graalvm.truffle/com.oracle.truffle.polyglot"]


def lines():
    return [json.loads(line) for line in Path("stats.json").read_text().split("\n")[:-1]]


def wait_for(condition):
    """Waits for a new line of statistics whose process meets the condition, and returns that."""
    first = len(lines()) + 1
    wait_until(lambda: any(condition(line["processes"][0]) for line in lines()[first:]))
    return next(line["processes"][0] for line in lines()[first:] if condition(line["processes"][0]))


def open_contexts(process):
    return [c for c in process["contexts"] if "heap" in c and not c["closed"]]


def sizes(process):
    return sorted(c["heap"]["used_bytes"] for c in open_contexts(process))


def is_whole(process):
    """On a slow machine some walks run out of time, and say so."""
    return not any("heap" in c.get("lower_bounds", []) for c in open_contexts(process))


@pytest.mark.alone
def test_contexts_from_creation_to_close():
    home = installed("graalpy/lib/jvm")
    flags = [f"--add-opens={package}=ALL-UNNAMED" for package in OPENED]
    workload = start(home / "bin/java", "-XX:-UsePerfData", *flags, *compiled("Polyglot", home))
    attached = attach(workload, "--stats-interval", "500ms", "--heap-warn", "30M")
    release(workload)
    truth = json.loads(workload.stdout.readline())
    assert truth[0] > 10e6 and truth[1] > 50e6
    process = wait_for(lambda p: len(sizes(p)) == 2 and sizes(p)[1] > 50e6 and is_whole(p))
    assert sizes(process) == pytest.approx(truth, rel=0.15)
    assert all(c["kind"] == "polyglot context" and c["cpu_ns"] > 0 for c in process["contexts"])
    ids = {c["id"] for c in process["contexts"]}

    # Under one collection after another, walks are dropped, and no figure goes wrong.
    release(workload)
    dropped = process["counters"]["heap_walks_dropped"]
    process = wait_for(lambda p: p["counters"]["heap_walks_dropped"] > dropped + 3)
    least = 0.85 if is_whole(process) else 0
    for size, true_size in zip(sizes(process), truth, strict=True):
        assert least * true_size < size < 1.15 * true_size
    release(workload)
    assert workload.stdout.readline() == "calm\n"

    release(workload)
    assert workload.stdout.readline() == "closed\n"
    process = wait_for(lambda p: len(sizes(p)) == 1 and is_whole(p))
    assert sizes(process) == pytest.approx(truth[1:], rel=0.15)

    stats = Stats(attached.finish(signal.SIGINT))
    assert {c["id"] for c in stats.reports()} == ids
    assert max(c["heap"]["peak_bytes"] for c in stats.reports() if "heap" in c) == pytest.approx(
        truth[1], rel=0.15
    )
    assert max(len(c["heap"].get("history", [])) for c in stats.reports() if "heap" in c) >= 3
    assert stats.messages.count("30.0 MiB") == 1, stats.messages

    limited = attach(workload, "--heap-limit", "20M", "-d", "1")
    (context,) = Stats(limited.finish(status=3)).process["contexts"]
    assert 20 << 20 < context["heap"]["used_bytes"] < 21 << 20
    assert "heap" in context["lower_bounds"]
