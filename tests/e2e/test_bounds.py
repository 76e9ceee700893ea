"""What the tracer does so as not to harm: it cuts walks, leaves out processes, and detaches."""

import re
import signal
from pathlib import Path

import pytest
from containers import children_of
from harness import (
    TRACER,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    build,
    conda_python,
    number_in,
    record,
    release,
    require_root,
    spawn,
    start,
    total,
    wait_until,
)

SHORTEST_WALK = ["--max-walk-time", "0.01ms"]
DEEP_PYTHON = """
import sys, time
sys.setrecursionlimit(2000)
def down(depth):
    return down(depth - 1) if depth else work()
def work():
    for _ in range(50):
        bytearray(1 << 22).count(1)
        time.sleep(0.002)
print("ready", flush=True)
input()
down(1000)
"""
SPAWN_LOOP = ["sh", "-c", "echo ready; read x; while :; do /bin/true; done"]


def has_breakpoints(pid):
    """The kernel gives a process its own copy of each page of code that it probes."""
    mappings = re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text())
    (code,) = (text for text in mappings if re.match(r"\S+ r-xp .*libc\.so", text))
    return number_in(code, r"Anonymous: +N") > 0


def test_a_tick_that_takes_too_long_is_cut_marked_and_counted():
    profile = record([build("frames.c"), "deep", 1000], *SHORTEST_WALK, frequency=499)
    assert_most(profile.having("leaf"), lambda s: s.names[:2] == ["[truncated]", "recurse"], 1)
    cut = number_in(profile.messages, "N stacks cut at the time limit")
    assert cut == total(profile.having("[truncated]")) == number_in(profile.messages, "N incompl")


@pytest.mark.parametrize("event", ["wall", "rss", "vmem", "heap"])
def test_other_walks_are_whole_in_time_or_else_cut_marked_and_counted(event):
    def deep_stacks(*flags):
        profile = record([conda_python("3.13"), "-c", DEEP_PYTHON], "-e", event, *flags)
        return profile.having("work"), profile.messages

    whole, _ = deep_stacks("--max-overhead=100")
    assert_most(whole, lambda s: s.names.count("down") == 1001, 0.9, at_least=1)
    cut, messages = deep_stacks("--max-overhead=100", *SHORTEST_WALK)
    assert cut and all(s.names[0] == "[truncated]" and s.names.count("down") < 1001 for s in cut)
    assert number_in(messages, "N distinct stacks? among those cut at the time limit")


def test_idle_threads_do_not_lengthen_a_walk():
    """To look through all the threads would take several times as long as this allows."""
    command = [conda_python("3.13"), WORKLOADS / "idle_threads.py", 2000, 1]
    profile = record(command, "--max-walk-time", "0.15ms", frequency=499)
    busy = [sample for sample in profile.samples if sample.labels["tid"] == profile.pid]
    assert_most(busy, lambda s: s.has("<module>", "spin"), 0.9, at_least=400)


def test_of_many_processes_the_one_that_runs_is_probed_and_the_rest_are_partial():
    family = start(build("idle_family.c"), 300)
    children = children_of(family.pid)
    attached = Attached("-p", family.pid, "--children", "-e", "heap", "-d", 3, "-o", "out.pb.gz")
    wait_until(lambda: has_breakpoints(children[-1]))
    assert 1 <= sum(map(has_breakpoints, children)) <= 32
    messages = attached.finish()
    assert number_in(messages, "N programs went without probes .* partial") >= 302 - 32
    assert Profile("out.pb.gz").sum("alloc_objects", "keep_allocating") > 100


def test_sigterm_ends_an_attach_to_many_processes():
    require_root()
    family = start(build("idle_family.c"), 500)
    attaching = spawn(TRACER, "-p", family.pid, "--children", "-e", "heap", "-o", "out.pb.gz")
    wait_until(lambda: has_breakpoints(family.pid))
    attaching.terminate()
    assert attaching.wait() == 0
    assert family.poll() is None and Profile("out.pb.gz").raw["types"]


def test_probes_that_slow_a_spawn_loop_are_detached():
    """The limit is 2%, as on some machines the probes cost the loop about the default of 5%. Every
    allocation is recorded, as a sampled heap would be probed in windows and not detached."""
    loop = start(*SPAWN_LOOP)
    flags = ["-e", "heap", "--heap-sample=0", "--max-overhead=2%", "-d", 20, "-o", "out.pb.gz"]
    attached = Attached("-p", loop.pid, "--children", *flags)
    release(loop)
    attached.read_until(lambda line: "detached" in line)
    assert "counts are partial: after" in attached.finish(signal.SIGINT)


@pytest.mark.parametrize("event, kind", [("rss", "fault"), ("vmem", "map")])
def test_an_event_that_stays_over_the_bound_is_detached_and_partial(event, kind):
    workload = start(build("memory_cost.c"), kind, 10**10)
    flags = ["-e", event, "--max-overhead", "0.5%", "-d", 20, "-o", "out.pb.gz"]
    attached = Attached("-p", workload.pid, *flags)
    release(workload)
    attached.read_until(lambda line: "over the limit of 0.5%, and was detached" in line)
    attached.finish(signal.SIGINT)
    assert any(f"{event} is partial" in text for text in Profile("out.pb.gz").raw["comments"])
