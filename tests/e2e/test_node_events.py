"""Node.js with no flag: other kinds of code, every event, workers, and its objects."""

import json
import signal
import urllib.request
from pathlib import Path

import pytest
from dumping import dump, places
from harness import (
    EVERYTHING,
    MIB,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    build,
    line_of,
    reaches_root,
    release,
    start,
    total,
    wait_until,
)
from memory_truth import category
from node import each_node, node
from stats import Stats, attach
from test_objects import COUNT, count_at, read_objects, roots_of

MIXED = WORKLOADS / "node_mixed.mjs"


def start_mixed(version, *flags):
    return start(node(version), *flags, MIXED, Path("addon.node").absolute())


@pytest.fixture(autouse=True)
def addon(in_own_folder):
    Path("addon.node").symlink_to(build("node_addon.c", "-shared", "-fPIC"))


def record_mixed(workload, *flags):
    attached = Attached("-p", workload.pid, "-F", 1000, *flags)
    release(workload)
    spaces = json.loads(workload.stdout.readline())
    return attached.finish(signal.SIGINT), spaces


@each_node("18", "26")
def test_other_kinds_of_code_are_in_their_place(version):
    messages, _ = record_mixed(start_mixed(version, "--preserve-symlinks"), "-o", "out.pb.gz")
    profile = Profile("out.pb.gz")
    sorting = ["sorts", "Builtins_ArrayPrototypeSort", "größe"]
    assert_most(profile.having("größe"), lambda s: s.has(*sorting), at_least=5)
    assert_most(profile.having("matches"), lambda s: s.has("RegExp /a(b+)+c/"), 0.8)
    assert_most(profile.having("inner"), lambda s: s.has("callsAddon", "call_back", "inner"), 1)
    assert_most(profile.having("assembles"), lambda s: s.has("assembles", "[anonymous code]"), 0.8)
    assert "for WebAssembly, start Node.js with --perf-basic-prof" in messages
    assert {sample.frame("sorts").file for sample in profile.having("sorts")} == {str(MIXED)}
    assert_most(profile.samples, reaches_root)


def test_a_perf_map_names_webassembly():
    workload = start_mixed("24", "--preserve-symlinks", "--perf-basic-prof")
    record_mixed(workload, "-o", "out.pb.gz")
    Path(f"/tmp/perf-{workload.pid}.map").unlink()
    assembling = Profile("out.pb.gz").having("assembles")
    assert_most(assembling, lambda s: any("wasm" in name for name in s.names[-2:]), 0.8)


@each_node("system", "24")
def test_every_event_and_a_dump(version):
    workload = start_mixed(version, "--preserve-symlinks")

    def dumped_places():
        (main,) = (t for t in dump(workload.pid)["threads"] if t["tid"] == workload.pid)
        return places(main)

    wait_until(lambda: ["waits", line_of(MIXED, "fs.readSync")] in dumped_places())
    _, spaces = record_mixed(workload, *EVERYTHING, "-o", "out.pb.gz")
    cpu, wall, heap, rss, vmem, calls = (
        Profile(f"out.{event}.pb.gz") for event in "cpu wall heap rss vmem calls".split()
    )
    assert total(cpu.having("repeat", "matches")) > 20
    assert wall.sum("wall", "sleeps") == pytest.approx(0.2e9, rel=0.25)
    assert heap.sum("inuse_space", "allocates") == pytest.approx(8 * MIB, rel=0.1)
    assert rss.sum("resident_space", "allocates") == pytest.approx(8 * MIB, rel=0.3)
    assert total(calls.having("asks", "getppid")) == 50
    assert vmem.sum("committed_space", "grows", category="JavaScript heap") > 20 * MIB
    own = sum(size for name, size in spaces.items() if "code" not in name and "read" not in name)
    # V8's figure leaves out its pool of free pages, which can hold a young generation.
    assert 0.97 * own < category(vmem, "JavaScript heap")[1] < own + 16 * MIB
    assert category(vmem, "code space")[0] >= 120 * MIB


def ask(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(f"http://127.0.0.1:{port}/{path}"))


@each_node("18", "22", "26")
def test_a_worker_that_leaks(version):
    server = start(node(version), WORKLOADS / "node_server.js")
    ports = json.loads(server.stdout.readline())
    # The 32 readings of a history must span the leak on a busy machine too.
    attached = attach(server, "-F", 1000, "--stats-interval", "300ms", "--heap-limit", "48MiB")
    while ask(ports[2], "")["used"] < 56 * MIB:
        ask(ports[0], ""), ask(ports[1], "")
    warning = attached.read_until(lambda line: "48.0 MiB" in line)
    truths = [ask(port, "heap") for port in ports]
    stats = Stats(attached.finish(signal.SIGINT, status=3))
    assert "isolate worker 3" in warning and stats.messages.count("limit 48.0 MiB") == 1
    names = ["<first>", "worker 2", "worker 3", "worker 4"]
    assert set(stats.types) == {"main", *names}
    for name, truth in zip(names, truths):
        context = stats.context(name)
        assert context["heap"]["used_bytes"] == pytest.approx(truth["used"], abs=1.5 * MIB)
        assert context["gauges"]["heap_limit_bytes"] == truth["limit"]
    leaking, idle = stats.context("worker 3"), stats.context("worker 4")
    assert leaking["heap"]["history"][0] < leaking["heap"]["history"][-1] - 10 * MIB
    assert leaking["counters"]["gc_runs"] > 3 and leaking["phases"]["gc"] > 0
    assert leaking["cpu_ns"] > 5 * idle["cpu_ns"]
    contexts = {}
    for sample in Profile("out.pb.gz").having("remember"):
        contexts.setdefault(sample.labels["tid"], set()).add(sample.labels["context"])
    assert sorted(map(list, contexts.values())) == [[name] for name in names[:3]]


@each_node("18", "26")
def test_objects(version):
    workload = start(node(version), WORKLOADS / "holds.js")
    used = int(workload.stdout.readline())
    profile = read_objects(workload.pid)
    order = ["holds.js.orders", "Map", "Order"]
    assert count_at(profile, *order) == 10 * COUNT
    assert count_at(profile, *order, ".lines", "Array", "Line", ".price", "Price") == 20 * COUNT
    assert count_at(profile, *order, ".#notes", "Array", "Note") == 10 * COUNT
    assert count_at(profile, "globalThis.registry", "Array", "Global") == COUNT
    enclosed = ["holds.js.counter", "Function", "[closure]", ".seen", "Array", "Enclosed"]
    assert count_at(profile, *enclosed) == COUNT
    assert sum(s.count for s in profile.having("holds.js.chain") if s.names[-1] == "Link") == COUNT
    assert "node:internal/timers.timerListMap" in roots_of(profile, "Waiting")
    for name in ("bytes", "text"):
        assert profile.sum("live_space", f"holds.js.{name}") == pytest.approx(MIB, rel=0.01)
    # V8's figure also has the code, and garbage.
    assert 0.6 * used < profile.sum("live_space") - MIB < used
