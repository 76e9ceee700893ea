"""-e vmem, against /proc/PID/maps and the JVM's own accounting."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import (
    MIB,
    SYSTEM_PYTHON,
    TIMEOUT,
    WORKLOADS,
    Attached,
    Profile,
    build,
    number_in,
    record,
    release,
    require,
    sh,
    start,
    tracer,
    wait_until,
)
from memory_truth import AT_ANY_COST, assert_equals_proc, totals

STAYING = {**os.environ, "STAY": "1"}


def record_while_it_stays(*arguments, meanwhile=None, flags=()):
    workload = start(build("mappings.c"), *arguments, env=STAYING)
    attached = Attached("-p", workload.pid, "-e", "vmem", "-o", "out.pb.gz", *flags)
    if meanwhile:
        attached.process.send_signal(meanwhile)
    release(workload)
    truth = json.loads(workload.stdout.readline())
    attached.process.send_signal(signal.SIGCONT)
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    profile.truth = truth
    return profile


@pytest.mark.everyday("1")
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_calls_of_four_racing_threads_add_up_to_the_byte(seed):
    profile = record([build("mappings.c"), "random", seed, 100_000], "-e", "vmem", *AT_ANY_COST)
    assert_equals_proc(profile, profile.truth)
    assert "resynchronised" not in profile.messages and number_in(profile.messages, "N lost") == 0
    assert len({s.labels["tid"] for s in profile.having("call_at_random")}) == 4


def test_lost_calls_are_made_good_and_reported():
    work = ["random", 4, 200_000]
    profile = record_while_it_stays(*work, meanwhile=signal.SIGSTOP, flags=AT_ANY_COST)
    assert_equals_proc(profile, profile.truth)
    assert re.search(r"[\d,]+ mapping calls lost", profile.messages)
    assert any("resynchronised" in comment for comment in profile.raw["comments"])
    assert profile.having("[unknown stack]") and profile.having("[before attach]")


def test_a_loss_that_cannot_be_made_good_is_reported():
    workload = start(build("mappings.c"), "random", 5, 200_000)
    attached = Attached("-p", workload.pid, "-e", "vmem", "-o", "out.pb.gz")
    attached.process.send_signal(signal.SIGSTOP)
    workload.communicate("\n", TIMEOUT)
    assert "these figures are not exact" in attached.finish(signal.SIGCONT)


def test_a_change_by_a_call_that_is_not_followed_is_found():
    workload = start(build("mappings.c"), "unfollowed", env=STAYING)
    attached = Attached("-p", workload.pid, "-e", "vmem", "-o", "out.pb.gz", "-d", "2s")
    release(workload)
    truth = json.loads(workload.stdout.readline())
    assert "resynchronised" in attached.finish()
    assert_equals_proc(Profile("out.pb.gz"), truth)


def test_attaching_in_the_middle_of_the_calls():
    workload = start(build("mappings.c"), "random", 6, 1_000_000, env=STAYING)
    release(workload)
    attached = Attached("-p", workload.pid, "-e", "vmem", "-o", "out.pb.gz", *AT_ANY_COST)
    truth = json.loads(workload.stdout.readline())
    assert_equals_proc(Profile("out.pb.gz", attached.finish(signal.SIGINT)), truth)


@pytest.mark.everyday("0", "1")
@pytest.mark.parametrize("attempt", range(5))
def test_attaching_while_mappings_move(attempt):
    workload = start(build("mappings.c"), "shuffle", env=STAYING)
    release(workload)
    attached = Attached("-p", workload.pid, "-e", "vmem", "-o", "out.pb.gz", *AT_ANY_COST)
    time.sleep(0.2)
    release(workload)
    truth = json.loads(workload.stdout.readline())
    assert_equals_proc(Profile("out.pb.gz", attached.finish(signal.SIGINT)), truth)


def test_the_reserving_and_the_committing_stack_are_each_charged():
    profile = record_while_it_stays("steps")
    assert_equals_proc(profile, profile.truth)
    assert "resynchronised" not in profile.messages
    assert totals(profile, "main", "reserve") == (1000 * MIB, 0)
    assert totals(profile, "main", "commit_by_mmap") == (0, 60 * MIB)
    assert totals(profile, "main", "commit_by_mprotect") == (0, 16 * MIB)
    for nothing_left in ("uncommit", "make_spike", "fail"):
        assert totals(profile, nothing_left) == (0, 0)
    assert profile.sum("peak_reserved_space", "reserve") == 1024 * MIB
    assert profile.sum("peak_committed_space", "make_spike") == 300 * MIB
    assert profile.sum("peak_committed_space", "commit_by_mmap") == 64 * MIB
    assert profile.sum("peak_committed_space", "map_stack") == 0


@pytest.mark.alone
def test_categories():
    profile = record_while_it_stays("steps", flags=["-o", "out.folded", "--group-by", "category"])
    for function, category, size in [
        ("grow_heap", "heap", 3),
        ("map_file", "file", 3),
        ("map_shared", "shared", 6),
        ("attach_segment", "shared", 2),
        ("map_stack", "thread stack", 7),
        ("compile", "JIT code", 1),
        ("name_mapping", "object space", 9),
    ]:
        assert totals(profile, function, category=category) == (size * MIB, size * MIB)
    assert 1.8 * MIB < totals(profile, "grow_stack", category="thread stack")[0] < 2.1 * MIB
    assert totals(profile, "[before attach]", category="thread stack")[0] > 2 * MIB
    assert re.search(r"10.0 MiB +10.0 MiB +2.0 MiB +10.0 MiB +10.0 MiB  shared", profile.messages)
    assert re.search(
        rf"^\[category: JIT code\];.*;compile;.* {MIB}$", Path("out.folded").read_text(), re.M
    )


def test_a_launched_command_is_followed_through_exec_and_fork():
    workload = f"exec {build('mappings.c')} fork"
    reader, writer = os.pipe()
    os.write(writer, b"\n")
    with open("truth", "w") as output:
        attached = Attached(
            "-e", "vmem", "-o", "out.pb.gz", "--", "sh", "-c", workload, stdin=reader, stdout=output
        )
    attached.process.wait(TIMEOUT)
    os.close(writer)
    os.close(reader)
    profile = Profile("out.pb.gz", attached.finish())
    child, parent = map(json.loads, Path("truth").read_text().splitlines()[1:])
    assert "resynchronised" not in profile.messages
    assert_equals_proc(profile, child)
    assert_equals_proc(profile, parent)
    assert totals(profile, "[inherited]")[0] > 1024 * MIB
    assert totals(profile, "commit_by_mmap", pid=child["pid"]) == (0, 64 * MIB)
    assert profile.having("[exec]") and not profile.having("[before attach]")


def test_a_child_does_not_inherit_the_page_for_probes():
    script = "import os; os.getppid(); os.wait() if os.fork() else bytearray(1 << 24)"
    flags = ["-e", "vmem", "--func", "libc.so.6:getppid", "-o", "out.pb.gz"]
    run = tracer(*flags, "--", SYSTEM_PYTHON, "-Sc", script)
    assert run.returncode == 0 and "resynchronised" not in run.stderr, run.stderr


def test_children_that_have_ended_hold_nothing():
    run = tracer("-e", "vmem", "-o", "out.pb.gz", "--", "sh", "-c", f"{build('mappings.c')}; true")
    profile = Profile("out.pb.gz", run.stderr)
    assert "resynchronised" not in run.stderr
    assert totals(profile, process="mappings") == (0, 0) != totals(profile, process="sh")
    assert profile.sum("peak_committed_space", "make_spike") == 300 * MIB


def is_for_heap(sample):
    """The stacks tell the heap from the JVM's other ranges."""
    commits = r"Generation::\w+;VirtualSpace::expand_by"
    return sample.has("Universe::reserve_heap", "mmap") or re.search(
        commits, ";".join(sample.names)
    )


def test_a_jvm_heap_equals_native_memory_tracking():
    sh(require("javac"), "-d", ".", WORKLOADS / "GrowAndShrink.java")
    options = ["-XX:NativeMemoryTracking=detail", "-XX:+UseSerialGC", "-Xms16m", "-Xmx1g"]
    options += ["-XX:-ShrinkHeapInSteps", "-cp", ".", "GrowAndShrink"]
    attached = Attached("-e", "vmem", "-o", "out.pb.gz", "--", require("java"), *options)
    assert attached.process.stdout.readline() == "ready\n"
    release(attached.process)
    assert attached.process.stdout.readline() == "done\n"
    pid = re.search(r"attached to (\d+)", attached.messages)[1]
    detail = sh(require("jcmd"), pid, "VM.native_memory", "detail", "scale=1")
    attached.process.send_signal(signal.SIGINT)
    wait_until(Path("out.pb.gz").exists)
    attached.process.stdin.close()
    profile = Profile("out.pb.gz", attached.finish())
    reserved = int(re.search(r"\] reserved (\d+) for Java Heap", detail)[1])
    committed = int(re.search(r"Java Heap \(reserved=\d+, committed=(\d+)", detail)[1])

    def for_heap(kind):
        column = profile.column(kind)
        return sum(s.values[column] for s in profile.samples if is_for_heap(s))

    assert "resynchronised" not in profile.messages
    assert (for_heap("reserved_space"), for_heap("committed_space")) == (reserved, committed)
    assert for_heap("peak_committed_space") > 300e6 > 1.5 * committed
