"""--stats, for contexts that a probe file, tracer.h or CPython describes."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import MIB, WORKLOADS, Profile, build, python_of, release, start, tracer, wait_until
from probing import CONTEXTS, probe_file
from stats import ROUTES, Stats, attach, instances, watch


@ROUTES
def test_contexts_that_move_between_threads(route):
    flags = probe_file(CONTEXTS) if route == "probes" else []
    program = build("calc_contexts.c", *["-DWITH_HEADER"] * (route == "header"))
    stats = watch([program], "-F", 4999, "--stats-interval", "100ms", *flags)
    truth = json.loads(stats.output)
    total = stats.process["cpu_ns"]
    for name in ("red", "green", "blue", "nested"):
        context = stats.context(name)
        stats.assert_share(context["cpu_ns"], truth[name])
        assert context["counters"] == {"messages": 30}
        assert context["closed"] and "lower_bounds" not in context
        assert context["heap"]["peak_bytes"] == (10 if route == "probes" else 9) * MIB
        assert context["heap"]["history"] == sorted(context["heap"]["history"])
        assert len(set(context["heap"]["history"])) > 4
    for group in (stats.types.values(), stats.threads):
        in_gc = sum(entry["phases"].get("gc", 0) for entry in group)
        stats.assert_share(in_gc, truth["gc"])
    assert sorted(t["counters"]["messages"] for t in stats.threads) == [12] * 5 + [60]
    assert sum(thread["cpu_ns"] for thread in stats.threads) == total
    assert sum(report["closed"] for report in stats.reports()) == 4


def test_the_schema():
    program, _ = instances("header")
    stats = watch([program, "live", 2], "--instance", 'a"b', "-e", "cpu,rss,vmem", stays=True)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", stats.last["time"])
    assert (stats.last["version"], stats.last["instance"]) == (1, 'a"b')
    assert stats.last["lost"] == {"samples": 0, "events": 0}
    assert stats.last["unmatched"] == {"enters": 0, "returns": 0}
    memory = stats.process["memory"]
    assert memory["resident_bytes"] < memory["committed_bytes"] <= memory["peak_committed_bytes"]
    categories = memory["categories"].values()
    assert sum(entry["reserved_bytes"] for entry in categories) == memory["reserved_bytes"]
    assert stats.threads[0]["memory"]["resident_growth_bytes"] > 0
    assert stats.process["counters"] == {"messages": 4}  # not the 7 sent before the attach
    assert [context["heap"] for context in stats.process["contexts"]] == 2 * [
        {"used_bytes": 1000, "peak_bytes": 5000, "history": [1000]}
    ]
    assert {s.labels["instance"] for s in Profile("out.vmem.pb.gz").samples} == {'a"b'}


@ROUTES
def test_each_closed_context_is_reported_once_and_then_folded(route):
    program, flags = instances(route)
    stats = watch([program, "churn", 40_000], *flags)
    closed = [report for report in stats.reports() if report["closed"]]
    assert len({report["serial"] for report in closed}) == len(closed) == 40_000
    assert len({report["id"] for report in closed}) == 1
    assert all(c["heap"]["peak_bytes"] == 5000 and c["heap"]["history"] for c in closed)
    assert all(c["counters"] == {"messages": 2} for c in closed)
    assert len(stats.process["contexts"]) < 40_000
    for name in ("odd", "even"):
        assert (stats.types[name]["closed"], stats.types[name]["live"]) == (20_000, 0)
        assert stats.types[name]["counters"] == {"messages": 40_000}


@ROUTES
def test_contexts_that_are_open_at_exit_have_their_last_figures(route):
    program, flags = instances(route)
    flags += ["--stats", "stats.json", "-o", "out.pb.gz"]
    assert tracer(*flags, "--", program, "live", 3000, input="\n\n\n").returncode == 0
    worker = Stats().types["worker"]
    assert (worker["live"], worker["counters"]) == (3000, {"messages": 3000 * 2 * 3})
    assert worker["heap"] == {"used_bytes": 3000 * 3000, "peak_bytes": 7000}
    assert "lower_bounds" not in worker


def test_a_history_has_the_last_32_readings():
    program, _ = instances("header")
    workload = start(program, "live", 1)
    attached = attach(workload, "--stats-interval", "10ms")
    release(workload)
    wait_until(lambda: Path("stats.json").read_text().count('"history"') > 40)
    assert Stats(attached.finish(signal.SIGINT)).context("worker")["heap"]["history"] == [1000] * 32


@ROUTES
def test_exact_counts_allocations_for_each_context(route):
    program, flags = instances(route)
    counters = watch([program], "--exact", *flags).context("request")["counters"]
    assert counters == {"allocs": 3, "alloc_bytes": 300, "frees": 3, "messages": 5}


@pytest.mark.everyday("3.8", "3.15")
@pytest.mark.parametrize("version", ["3.8", "3.10", "system", "3.12", "3.13", "3.14t", "3.15"])
def test_cpython_interpreters_and_collections(version):
    python = python_of(version)
    stats = watch([python, WORKLOADS / "python_interpreters.py"], "-F", 3999, stays=True)
    truth = json.loads(stats.output)
    main, second = stats.context("main"), stats.context("interpreter 1")
    for measured, name in [
        (main["cpu_ns"], "main"),
        (second["cpu_ns"], "second"),
        (main["phases"]["gc"], "gc"),
    ]:
        stats.assert_share(measured, truth[name])
    assert main["counters"]["gc_runs"] == truth["collections"] == 40
    assert stats.process["runtime"].startswith("cpython 3.") and main["heap"]["used_bytes"] > 0
    profile = Profile("out.pb.gz")
    assert profile.sum("cpu", context="interpreter 1") == second["cpu_ns"]
    assert profile.sum("cpu", phase="gc") >= main["phases"]["gc"]


def test_tables_and_standard_output():
    program, _ = instances("header")
    run = tracer("--stats-interval", "200ms", "-o", "out.pb.gz", "--", program, "swell")
    assert run.stderr.count("  context\n") > 3
    assert re.search(r" 20\.0 MiB .* greedy #\d", run.stderr)
    run = tracer("--stats", "-", "-o", "out.pb.gz", "--", "true")
    assert json.loads(run.stdout)["final"]


def test_a_full_disk_is_reported_and_the_profile_is_kept():
    run = tracer("--stats", "/dev/full", "-o", "out.pb.gz", "--", "true")
    assert run.returncode == 1 and "cannot write the statistics" in run.stderr
    assert Path("out.pb.gz").exists()


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--stats-interval 1ms", "10ms or more"),
        ("--heap-limit lots", "is not a size"),
        ("--heap-limit 1M --on-limit 9", "a signal's name"),
        ("--on-limit SIGKILL", "add --heap-limit"),
        ("--budget parse:allocs", "is not a budget"),
        ("--budget parse:allocs<=few", "does not end in an amount"),
        ("--share-stats", "only a launched command"),
        ("--stats - -o - --format folded", "one thing only"),
        ("--stats - -o /dev/fd/1 --format folded", "one thing only"),
    ],
)
def test_wrong_usage(flags, message):
    run = tracer(*flags.split(), "-p", start(*instances("header")[:1]).pid)
    assert run.returncode == 2 and message in run.stderr
