"""-e objects, against each runtime's own account of its heap."""

import collections
import json
import re
import signal
from pathlib import Path

import pytest
from harness import (
    MIB,
    PYTHONS,
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    build,
    lua_of,
    number_in,
    python_of,
    release,
    sh,
    start,
    tracer,
    wait_until,
)
from java import JDKS, java, jdk
from stats import Stats

TYPES = ["live_objects", "live_space", "growth_objects", "growth_space"]
COUNT = 3000


def read_objects(pid):
    run = tracer("-p", pid, "-e", "objects", "-d", 0.01, "-o", "out.pb.gz")
    assert run.returncode == 0, run.stderr
    profile = Profile("out.pb.gz", run.stderr)
    assert "lower bound" not in profile.messages
    assert not [name for name in profile.names() if "secret" in name]
    return profile


def count_at(profile, *path):
    return sum(sample.count for sample in profile.samples if sample.names == list(path))


def count_by_type(profile):
    counts = collections.Counter()
    for sample in profile.samples:
        counts[sample.names[-1].split(".")[-1]] += sample.count
    return counts


def roots_of(profile, kind):
    return {sample.names[0] for sample in profile.samples if sample.names[-1] == kind}


@pytest.mark.everyday("3.8", "3.12", "3.14t")
@pytest.mark.parametrize("version", ["system", *PYTHONS])
def test_python_objects_are_those_that_its_collector_knows(version):
    python = python_of(version)
    workload = start(python, WORKLOADS / "python_holds.py")
    truth = json.loads(workload.stdout.readline())
    profile = read_objects(workload.pid)
    assert [kind["Type"] for kind in profile.raw["types"]] == TYPES
    counts = count_by_type(profile)
    # Only the collector's lists lead to Forgotten objects, and a free-threaded build has no lists.
    for kind in [kind for kind, count in truth.items() if count >= COUNT and kind != "Forgotten"]:
        if kind not in ("str", "bytes"):  # code objects hide some of these from the collector
            assert counts[kind] == pytest.approx(truth[kind], rel=0.02), kind
    assert counts["function"] == pytest.approx(truth["function"], rel=0.02)
    if not version.endswith("t"):
        assert roots_of(profile, "Forgotten") == {"[no variable]"}

    order = ["app.cache.TABLE", "dict", "Order"]
    assert count_at(profile, *order) == 50 * COUNT
    assert count_at(profile, *order, ".lines", "list", "Line", ".price", "Price") == 100 * COUNT
    assert count_at(profile, "__main__.CHAIN", "Link") == COUNT
    assert count_at(profile, "__main__.Registry", "type", ".members", "list", "Member") == COUNT
    assert count_at(profile, "work().backlog", "list", "Local") == COUNT
    holders = dict(Queued="QUEUE", Unique="UNIQUE", InSubclass="SUBCLASS", Enclosed="counter")
    for kind, name in dict(holders, Suspended="generator", Remembered="remembered").items():
        assert roots_of(profile, kind) == {f"__main__.{name}"}
    sizes = dict(BYTES=1, TEXT=2, NUMBER=1, BYTE_ARRAY=1, ARRAY=8, BUFFER=1)
    for name, size in sizes.items():
        assert profile.sum("live_space", f"__main__.{name}") == pytest.approx(size * MIB, rel=0.01)
    assert {sample.labels["context"] for sample in profile.samples} == {"main"}


def histogram(home, pid):
    text = sh(home / "bin/jcmd", pid, "GC.class_histogram")
    rows = re.findall(r"\d+: +(\d+) +(\d+) +(\S+)", text)
    letters = dict(B="byte", I="int", C="char", J="long")

    def as_in_source(name):
        item = name.lstrip("[")
        item = letters.get(item, item[1:-1]) if item != name else item
        return item + "[]" * name.count("[")

    return {as_in_source(name): (int(count), int(size)) for count, size, name in rows}


JVMS = {version: (version,) for version in JDKS}
JVMS["17-parallel-wide"] = ("17", "-XX:+UseParallelGC", "-XX:-UseCompressedOops")
JVMS.update({f"{version}-parallel": (version, "-XX:+UseParallelGC") for version in JDKS})
JVMS["25-serial-compact"] = ("25", "-XX:+UseSerialGC", "-XX:+UseCompactObjectHeaders")


@pytest.mark.everyday("11-parallel", "17", "25-serial-compact")
@pytest.mark.parametrize("name", JVMS)
def test_java_objects_are_those_of_its_histogram(name):
    version, *flags = JVMS[name]
    workload = start(*java(version, "Holds", *flags), "rest", 300_000)
    truth = histogram(jdk(version), workload.pid)
    profile = read_objects(workload.pid)
    for kind, (count, size) in truth.items():
        found = [sample.values[:2] for sample in profile.samples if sample.names[-1] == kind]
        if kind.startswith("Holds$") and count >= COUNT:
            assert list(map(sum, zip(*found))) == [count, size], kind
        elif count >= 100_000:
            assert sum(values[0] for values in found) == pytest.approx(count, rel=0.02), kind
    lines = ["Holds.TABLE", "Holds$Order", ".lines", "Holds$Line"]
    assert profile.sum("live_objects", *lines) == 600_000
    assert count_at(profile, "Holds.chain", "Holds$Link") == COUNT
    holders = dict(Local="[local variables]", PerThread="[threads]", Soft="Holds.soft")
    for kind, root in dict(holders, Order="Holds.TABLE").items():
        assert roots_of(profile, f"Holds${kind}") == {root}


@pytest.mark.parametrize("version", ["5.1", "5.3", "5.4", "5.5"])
def test_lua_objects_take_what_it_counts(version):
    workload = start(lua_of(version), WORKLOADS / "holds.lua")
    size = float(workload.stdout.readline())
    profile = read_objects(workload.pid)
    assert profile.sum("live_space") == pytest.approx(size, rel=0.01)
    assert count_at(profile, "app.cache.orders", "table", "table", ".lines", "table") == 30_000
    assert count_at(profile, "counter", "function", ".seen", "table", "table") == 2000
    assert count_at(profile, "worker", "thread", ".pending", "table", "table") == 3000
    assert count_at(profile, "backlog", "table", "table") == 4000
    assert profile.sum("live_objects", "chain") == 5000 and len(profile.having("chain")) <= 2
    assert profile.sum("live_objects", "app.cache.[other variables]") > 500


def test_growth_counts_from_the_first_reading():
    workload = start(lua_of("5.4"), WORKLOADS / "holds.lua")
    workload.stdout.readline()
    attached = Attached("-p", workload.pid, "-e", "objects", "--every", 0.5, "-o", "out.pb.gz")
    wait_until(lambda: any(Profile(path).samples for path in Path().glob("out.*.pb.gz")))
    release(workload)
    assert workload.stdout.readline() == "grown\n"
    attached.finish(signal.SIGINT)
    periods = sorted(Path().glob("out.*.pb.gz"))
    last = Profile(periods[-1])
    assert last.sum("growth_objects") == last.sum("growth_objects", "backlog") == 10_000
    assert last.sum("live_objects", "backlog") == 14_001
    assert tracer("report", *periods, "-o", "sum.pb.gz").returncode == 0
    assert Profile("sum.pb.gz").sum("live_objects", "backlog") == 14_001


FORKS = """
import os, sys
kept = [[number] for number in range(500_000)]
if not os.fork():
    print("ready", os.getpid(), sep="\\n", flush=True)
sys.stdin.readline()
"""


def test_a_forked_worker_keeps_sharing_its_pages():
    child = int(start(SYSTEM_PYTHON, "-c", FORKS).stdout.readline())
    assert count_at(read_objects(child), "__main__.kept", "list", "list") == 500_000
    own = number_in(Path(f"/proc/{child}/smaps_rollup").read_text(), r"Private_Dirty:\s+N")
    assert own < 2048


CHANGES = """
import random, threading
TABLES = [{} for _ in range(20)]
def change():
    while True:
        table = random.choice(TABLES)
        if len(table) > 3000:
            table.clear()
        table[str(random.random())] = [{"key": (object(), bytes(700))}, set(range(20))]
STAYS = [[number] for number in range(20_000)]
threading.Thread(target=change, daemon=True).start()
print("ready", flush=True)
input()
"""


def test_a_heap_that_changes_all_the_time():
    workload = start(SYSTEM_PYTHON, "-c", CHANGES)
    run = tracer("-p", workload.pid, "-e", "objects", "-d", 1, "-o", "out.pb.gz")
    profile = Profile("out.pb.gz", run.stderr)
    assert count_at(profile, "__main__.STAYS", "list", "list") == 20_000
    assert 0 < profile.sum("live_space", "__main__.TABLES") < 20 * 3000 * 4096


def test_a_command_shows_what_it_held_before_it_ended():
    script = "import time; kept = [[number] for number in range(1000)]; time.sleep(3)"
    run = tracer("-e", "objects", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-S", "-c", script)
    assert count_at(Profile("out.pb.gz", run.stderr), "__main__.kept", "list", "list") == 1000


def test_a_long_path_is_cut_and_counted():
    script = "ROOT = None\nfor i in range(100):\n outer = type(f'T{i}', (), {})()\n"
    script += " outer.inner, ROOT = ROOT, outer\ndel outer\nprint('ready', flush=True); input()"
    profile = read_objects(start(SYSTEM_PYTHON, "-c", script).pid)
    assert profile.sum("live_objects", "__main__.ROOT", "[other paths]", "T0") == 1
    assert "under [other paths]" in profile.messages


def test_what_cannot_be_read_says_why():
    for command, cause in [
        ([build("frames.c"), "spin"], "no runtime whose objects can be read"),
        ([*java("17", "Holds", "-XX:+UseZGC"), "rest", 1], "ZGC and Shenandoah move objects"),
    ]:
        profile = read_objects(start(*command).pid)
        assert not profile.samples and cause in profile.messages


GROWS = """
import sys, time
print("ready", flush=True)
sys.stdin.readline()
kept = [bytes(1 << 20) for _ in range(50)]
time.sleep(100)
"""


def test_an_interpreters_heap_has_a_size_and_a_limit():
    workload = start(SYSTEM_PYTHON, "-c", GROWS)
    flags = ["--heap-limit", "40M", "--on-limit", "SIGTERM", "--stats", "stats.json"]
    attached = Attached("-p", workload.pid, *flags, "--stats-interval", 0.2, "-o", "out.pb.gz")
    release(workload)
    stats = Stats(attached.finish(status=3), Path("stats.json"))
    assert workload.wait() == -signal.SIGTERM
    assert re.search(r"interpreter main .* has a heap of 5\d\.\d MiB, over", stats.messages)
    peak = max(context["heap"]["peak_bytes"] for context in stats.reports() if "heap" in context)
    assert peak == pytest.approx(52 * MIB, rel=0.05)
