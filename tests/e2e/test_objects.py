"""-e objects, against each runtime's own account of its heap."""

import collections
import json
import re
import signal
import time
from pathlib import Path

import pytest
from harness import (
    MIB,
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    build,
    conda_python,
    installed,
    number_in,
    release,
    require,
    sh,
    start,
    tracer,
)
from java import JDKS, java, jdk

PYTHONS = "system 3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15".split()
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


@pytest.mark.everyday("system", "3.8", "3.12", "3.14t", "3.15")
@pytest.mark.parametrize("version", PYTHONS)
def test_python_objects_are_those_that_its_collector_knows(version):
    python = SYSTEM_PYTHON if version == "system" else conda_python(version)
    workload = start(python, WORKLOADS / "python_holds.py")
    truth = json.loads(workload.stdout.readline())
    profile = read_objects(workload.pid)
    assert [kind["Type"] for kind in profile.raw["types"]] == TYPES
    counts = count_by_type(profile)
    # A free-threaded collector has no lists, which alone have what native code has forgotten.
    for kind in [kind for kind, count in truth.items() if count >= COUNT and kind != "Forgotten"]:
        if kind not in ("str", "bytes"):  # code has more of these than it shows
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
    rows = re.findall(r"\d+: +(\d+) +(\d+) +(\S+)", sh(home / "bin/jcmd", pid, "GC.class_histogram"))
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
    assert profile.sum("live_objects", "Holds.TABLE", "Holds$Order", ".lines", "Holds$Line") == 600_000
    assert count_at(profile, "Holds.chain", "Holds$Link") == COUNT
    holders = dict(Local="[local variables]", PerThread="[threads]", Soft="Holds.soft")
    for kind, root in dict(holders, Order="Holds.TABLE").items():
        assert roots_of(profile, f"Holds${kind}") == {root}


def lua(version):
    return installed("lua-5.5/bin/lua") if version == "5.5" else require(f"lua{version}")


@pytest.mark.parametrize("version", ["5.1", "5.3", "5.4", "5.5"])
def test_lua_objects_take_what_it_counts(version):
    workload = start(lua(version), WORKLOADS / "holds.lua")
    size = float(workload.stdout.readline())
    profile = read_objects(workload.pid)
    assert profile.sum("live_space") == pytest.approx(size, rel=0.01)
    assert count_at(profile, "app.cache.orders", "table", "table", ".lines", "table") == 30_000
    assert count_at(profile, "counter", "function", ".seen", "table", "table") == 2000
    assert count_at(profile, "worker", "thread", ".pending", "table", "table") == 3000
    assert count_at(profile, "backlog", "table", "table") == 4000
    assert profile.sum("live_objects", "chain") == 5000 and len(profile.having("chain")) <= 2
    assert profile.sum("live_objects", "app.cache.[other variables]") > 500
