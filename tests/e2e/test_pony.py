"""Pony. The tests named "model" run a C program with the runtime's layout, not Pony itself. The
others need ponyc, which no distribution packages."""

import json
import os
import re
import shutil
import signal
import statistics

import pytest
from harness import MIB, WORKLOADS, Profile, assert_most, build, release, sh, start, tracer
from stats import Stats, attach, watch

PHASES = ("app", "system", "gc_mark", "gc_sweep")


def test_model_cpu_by_actor_and_phase():
    stats = watch([build("pony_model.c")], "-F", 4999, stays=True)
    truth, assert_share = json.loads(stats.output), stats.assert_share
    (scheduler,) = (t for t in stats.threads if t.get("gauges", {}).get("scheduler_index") == 0)

    for phase in PHASES:
        for name in ("Worker", "Hoarder"):
            assert_share(stats.context(name)["phases"][phase], truth[name]["phases"][phase])
        assert_share(
            scheduler["phases"][phase],
            sum(truth[name]["phases"][phase] for name in ("Worker", "Hoarder")),
        )
    assert_share(scheduler["phases"]["scheduler_message"], truth["scheduler_message"])
    assert stats.process["runtime"] == "pony 0.58.13"
    assert "allocs" not in stats.context("Worker")["counters"]
    unseen = Profile("out.pb.gz").having("spin")
    assert_most(unseen, lambda s: s.has("[unwind failed]", "Worker", "[app]", "spin"))


def test_model_heaps_queues_and_maps():
    stats = watch([build("pony_model.c")], "-F", 999, stays=True)
    hoarder, small_chunks = stats.context("Hoarder"), -(-60 * 33 // 32)
    assert hoarder["heap"]["live_objects"] == 60 * 34
    assert hoarder["heap"]["used_bytes"] == 60 * (33 * 32 + 3072 + 32) + 32 * small_chunks
    assert hoarder["heap"]["allocated_bytes"] == 60 * (4096 + 32) + (1024 + 32) * small_chunks
    assert hoarder["lower_bounds"] == ["heap.peak_bytes"]
    assert hoarder["gauges"]["actor_map_bytes"] == 8 + 8 * 16 + 56
    # It never runs, and is found through the reference to it.
    assert stats.context("Sleeper")["gauges"]["queued_messages"] == 3
    mayflies = [
        report for report in stats.reports() if report["name"] == "Mayfly" and report["closed"]
    ]
    assert len(mayflies) == stats.types["Mayfly"]["closed"] == 60
    assert {(m["id"], m["heap"]["used_bytes"]) for m in mayflies} == {
        (mayflies[0]["id"], 4096 + 32)
    }
    (scheduler,) = (thread for thread in stats.threads if "gauges" in thread)
    assert scheduler["counters"] == {"actors_created": 60, "actors_destroyed": 60}
    assert scheduler["gauges"]["mute_map_bytes"] == 8 + 8 * 16 + 40
    assert (scheduler["gauges"]["queued_messages"], scheduler["gauges"]["queued_bytes"]) == (3, 96)
    assert scheduler["lower_bounds"] == ["gauges"] and stats.process["lower_bounds"] == ["contexts"]


def test_model_exact_counters():
    stats = watch([build("pony_model.c")], "--exact", stays=True)
    truth = json.loads(stats.output)
    for name in ("Worker", "Hoarder", "Mayfly"):
        assert truth[name]["counters"].items() <= stats.types[name]["counters"].items()


@pytest.mark.parametrize(
    "flags, cause",
    [(['-DVERSION="0.50.0"'], "is not a version"), (["-s"], "is stripped")],
)
def test_model_that_cannot_be_read_gives_native_stacks(flags, cause):
    stats = watch([build("pony_model.c", *flags)], stays=True)
    assert stats.messages.count(cause) == 1 and not stats.reports()
    assert stats.process["cpu_ns"] > 0


def compile_actors(compiler, folder):
    if not compiler:
        pytest.skip(
            "ponyc is not on PATH, or TRACER_STATS_PONYC does not name one built with runtimestats"
        )
    sh(compiler, "--verbose", "0", "--output", folder, WORKLOADS / "actors")
    return folder / "actors"


@pytest.fixture(scope="module")
def actors(tmp_path_factory):
    return compile_actors(shutil.which("ponyc"), tmp_path_factory.mktemp("stock"))


@pytest.fixture(scope="module")
def actors_with_statistics(tmp_path_factory):
    return compile_actors(os.environ.get("TRACER_STATS_PONYC"), tmp_path_factory.mktemp("stats"))


def launch(program, *arguments, flags=()):
    run = tracer(*flags, "--stats", "stats.json", "-o", "out.pb.gz", "--", program, *arguments)
    assert run.returncode == 0, run.stderr
    return Stats(run.stderr)


def test_counters_follow_from_the_program(actors):
    stats = launch(actors, 5, 100, 2000, 500, flags=["--exact"])
    counters = {name: entry["counters"] for name, entry in stats.types.items()}
    assert (counters["Spinner"]["app_messages"], counters["Pinger"]["app_messages"]) == (6, 2002)
    assert counters["Builder"]["allocs"] > 100_000 > counters["Builder"]["frees"] > 0
    assert (stats.types["Mayfly"]["closed"], counters["Mayfly"]["allocs"]) == (500, 1000)
    assert stats.process["counters"]["actors_destroyed"] > 500


def test_a_resting_heap_a_queue_and_a_limit(actors):
    workload = start(actors, 0, 0, 0, 0, 20)
    attached = attach(workload, "--heap-limit", "10MiB")
    release(workload)
    assert workload.stdout.readline() == "resting\n"
    stats = Stats(attached.finish(signal.SIGINT, status=3))
    heap = stats.context("Hoarder")["heap"]
    assert 20 * MIB < heap["used_bytes"] <= heap["allocated_bytes"] < 21 * MIB
    assert heap["live_objects"] == 2 * 20 + 2
    assert stats.context("Main")["gauges"]["queued_messages"] >= 3
    assert len(re.findall(r"actor Hoarder .* over --heap-limit", stats.messages)) == 1


def test_a_budget_on_an_actor_type(actors):
    budgets = ["--budget", "Spinner:allocs<=0", "--budget", "Builder:allocs<=10"]
    run = tracer(*budgets, "-o", "out.pb.gz", "--", actors, 1, 1)
    assert run.returncode == 3 and "'Spinner:allocs<=0' is met" in run.stderr
    assert re.search(r"Builder has allocs 1,0\d\d, the most in .*Builder > \[app\]", run.stderr)


def own_statistics(program, *arguments):
    """By type, for the actors that say which they are."""
    output = sh(program, "--ponyprintstatsinterval", 1000, *arguments, input="\n")
    names = {address: name for name, address in re.findall(r"^(\w+) (\d+)$", output, re.M)}
    return {
        names[address]: {key: int(value) for key, value in re.findall(r", ([a-z ]+): (\d+)", rest)}
        for address, rest in re.findall(r"Actor stats for actor: (\d+)(.*)", output)
        if address in names
    }


def test_counters_equal_the_runtimes_own(actors, actors_with_statistics):
    own = own_statistics(actors_with_statistics, 5, 500, 0, 0)
    stats = launch(actors, 5, 500, 0, 0, flags=["--exact"])
    names = {
        "allocs": "heap alloc counter",
        "reallocs": "heap realloc counter",
        "frees": "heap free counter",
        "gc_runs": "heap gc counter",
        "messages_sent": "messages sent counter",
        "app_messages": "app messages processed counter",
        "system_messages": "system messages processed counter",
    }
    for name in ("Spinner", "Builder"):
        context = stats.context(name)
        assert {key: context["counters"][key] for key in names} == {
            key: own[name][theirs] for key, theirs in names.items()
        }
        assert [
            context["heap"][key] for key in ("used_bytes", "allocated_bytes", "live_objects")
        ] == [
            own[name][f"heap {key}"] for key in ("memory used", "memory allocated", "num allocated")
        ]


def test_cpu_shares_match_the_runtimes_own(actors, actors_with_statistics):
    """The two builds cannot share a run, so each share is the median of several."""
    arguments = ["--ponymaxthreads", 1, 200, 12_000]
    names = dict(
        zip(
            PHASES,
            [
                "app cpu",
                "system cpu",
                "garbage collection marking cpu",
                "garbage collection sweeping cpu",
            ],
        )
    )
    keys = [(name, phase) for name in ("Spinner", "Builder") for phase in PHASES]
    theirs, ours = [], []
    for _ in range(9):
        own = own_statistics(actors_with_statistics, *arguments)
        theirs.append([own[name][names[phase]] for name, phase in keys])
        types = launch(actors, *arguments, flags=["-F", 1999]).types
        ours.append([types[name]["phases"][phase] for name, phase in keys])
    shares = [
        [statistics.median(run[i] / sum(run) for run in side) for i in range(len(keys))]
        for side in (ours, theirs)
    ]
    print(*(f"{key}: {a:.1%} against {b:.1%}" for key, a, b in zip(keys, *shares)), sep="\n")
    assert shares[0] == pytest.approx(shares[1], abs=0.03)


def test_stacks_are_whole_although_pony_has_no_unwind_tables(actors):
    run = tracer("-F", 1999, "-o", "out.pb.gz", "--", actors, 100, 6000, 100_000, 20_000)
    samples = [s for s in Profile("out.pb.gz", run.stderr).samples if s.names != ["[waking up]"]]
    assert_most(samples, lambda s: not s.names[0].startswith("["), at_least=1000)
