"""Limits on heaps, budgets, and a program's view of its own statistics."""

import json
import re
import shutil
import signal

import pytest
from harness import SYSTEM_PYTHON, TIMEOUT, Attached, Profile, build, release, sh, tracer
from probing import FRAMES
from stats import ROUTES, instances, watch
from users import as_if_by_sudo

LIMITS = [
    "--heap-warn",
    "5MiB",
    "--heap-limit",
    "15m",
    "--instance",
    "blue",
    "--stats-interval",
    "50ms",
]


@ROUTES
def test_one_message_for_each_crossing(route):
    program, flags = instances(route)
    stats = watch([program, "swell"], "-F", 999, *LIMITS, *flags, status=3)
    pattern = (
        r"warning: blue: context (\w+) .* heap of (\d+).0 MiB, over --heap-(\w+) .*running (.*)"
    )
    found = re.findall(pattern, stats.messages)
    assert [crossing[:3] for crossing in found] == 2 * [
        ("greedy", "6", "warn"),
        ("greedy", "16", "limit"),
    ], stats.messages
    assert all("instance_run > swell" in crossing[3] for crossing in found)
    assert stats.output == "0\n"


def test_a_warning_alone_is_no_failure():
    run = tracer("--heap-warn", "5M", "-o", "out.pb.gz", "--", instances("header")[0], "swell")
    assert run.returncode == 0 and run.stderr.count("over --heap-warn") == 2


@ROUTES
def test_a_peak_between_two_looks_is_a_crossing(route):
    program, flags = instances(route)
    stats = watch([program, "churn", 1], "--heap-limit", 4000, *flags, status=3)
    assert stats.messages.count("heap of 4.9 KiB, over --heap-limit") == 1


def test_a_signal_is_sent_when_it_is_named():
    stats = watch([instances("header")[0], "swell"], *LIMITS, "--on-limit", "SIGUSR1", status=3)
    assert stats.output == f"{signal.SIGUSR1.value}\n" and "sent SIGUSR1" in stats.messages


def test_a_snapshot_is_the_profile_so_far():
    watch([instances("header")[0], "swell"], *LIMITS, "--on-limit", "snapshot", status=3)
    first, whole = Profile("out.limit-1.pb.gz"), Profile("out.pb.gz")
    assert first.having("swell") and first.count < whole.count


def check(route, *budgets, flags=()):
    program, described = instances(route, FRAMES["auto"])
    for budget in budgets:
        flags = [*flags, "--budget", budget]
    return tracer(*described, *flags, "-o", "out.pb.gz", "--", program)


@ROUTES
def test_budgets_that_are_met(route):
    budgets = [
        "careful:allocs<=0",
        "careless:allocs<=3",
        "careless:alloc_bytes<=300",
        "frugal:allocs<=0",
        "wasteful:allocs <= 2",
        "request:messages<=5",
        "request:allocs<=3",
        "request:cpu<=1s",
    ]
    run = check(route, *budgets, flags=["--func", "careful", "--func", "careless"])
    assert run.returncode == 0 and run.stderr.count(" is met") == len(budgets), run.stderr


@pytest.mark.everyday(
    "careless:*-probes",
    "wasteful:*-probes",
    "wasteful:*-header",
    "request:allocs*-header",
    "request:messages*-header",
    "careful:*-header",
    "carefree:*-probes",
    "request:letters*-header",
)
@ROUTES
@pytest.mark.parametrize(
    "budget, message",
    [
        (
            "careless:allocs<=2",
            r"has allocs 3, the most in .*main > .*careless > allocate > \w*malloc",
        ),
        (
            "wasteful:alloc_bytes<=199",
            r"has alloc_bytes 200, .*wasteful \(script.calc:\d+\).*allocate",
        ),
        ("request:allocs<=0", r"has allocs 3, .*careless > allocate"),
        ("request:messages<=4", r"has messages 5"),
        ("careful:cpu<=10ms", r"has cpu .* ms, the most in .*careful > work"),
        ("carefree:allocs<=0", r"no context or frame named carefree was seen"),
        ("request:letters<=0", r"nothing counts letters"),
    ],
)
def test_budgets_that_fail(route, budget, message):
    run = check(route, budget)
    assert run.returncode == 3 and re.search(message, run.stderr), run.stderr


def test_a_cpu_budget_is_met_by_a_function_too_fast_to_be_sampled():
    script = "def quick(): pass\ndef laborious(): sum(range(9_000_000))\nquick(); laborious()"

    def run(budget):
        return tracer("--budget", budget, "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-Sc", script)

    assert (met := run("quick:cpu<=100ms")).returncode == 0 and "no tick found quick" in met.stderr
    assert (typo := run("laborous:cpu<=1ms")).returncode == 3 and "laborious" in typo.stderr


def test_a_cut_stack_may_hide_a_function_though_it_has_a_main():
    script = """
def main(): return [bytes(100_000) for _ in range(50)]
def descend(depth): descend(depth - 1) if depth else main()
def shallow(): return bytes(1000)
def budgeted(depth): descend(depth) if depth else shallow()
import sys; sys.setrecursionlimit(9999); budgeted(0); budgeted(5000)
"""
    flags = ["--budget", "budgeted:alloc_bytes<=1m", "-o", "out.pb.gz"]
    run = tracer(*flags, "--", SYSTEM_PYTHON, "-Sc", script)
    assert run.returncode == 3 and "lost or cut short" in run.stderr, run.stderr


def test_a_counter_under_a_function():
    run = check("probes", "careless:messages<=4")
    assert re.search(r"has messages 5, .*careless > instance_send", run.stderr)


def test_a_function_that_was_never_called_fails():
    run = check("probes", "instance_close:allocs<=0", flags=["--func", "instance_close"])
    assert run.returncode == 3 and "was seen" in run.stderr


def test_a_partial_count_fails():
    program, flags = instances("probes")
    flags += ["--budget", "odd:messages<=100000000", "--max-overhead", "1%"]
    stats = watch([program, "churn", 3_000_000], *flags, status=3)
    assert stats.last["partial"] and re.search(r"fails: the count of .* is partial", stats.messages)


def test_a_python_function_has_a_budget():
    script = "def build(): return [bytes(1000) for _ in range(7)]\nbuild()"
    run = tracer(
        "--budget", "build:alloc_bytes<=1k", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-Sc", script
    )
    assert run.returncode == 3 and "build (<string>:1)" in run.stderr


def test_the_commands_own_failure_comes_first():
    assert (
        tracer("--budget", "a:cpu<=0", "-o", "out.pb.gz", "--", "sh", "-c", "exit 7").returncode
        == 7
    )


def test_a_program_reads_its_own_counters(open_folder):
    program = shutil.copy(build("own_counters.c"), open_folder)
    run = tracer("--share-stats", "--", program, env=as_if_by_sudo(), cwd=open_folder)
    assert json.loads(run.stdout.splitlines()[1]) == {
        "thread": "ok",
        "outside": "no context",
        "unknown": "no such counter",
        "context": [3, 120, 3, 4],
        "wrong": 0,
        "can_write": 0,
        "child": "unavailable",
    }


def test_without_a_handle_or_a_tracer_it_is_unavailable():
    program = build("own_counters.c")
    attached = Attached("--share-stats", "-o", "out.pb.gz", "--", program)
    assert attached.process.stdout.readline() == "ready\n"
    attached.process.kill()
    attached.process.wait(TIMEOUT)
    release(attached.process)
    outputs = [
        attached.process.stdout.readline(),
        sh(program, input="\n").splitlines()[1],
        tracer("--exact", "-o", "out.pb.gz", "--", program).stdout.splitlines()[1],
    ]
    assert [json.loads(output)["thread"] for output in outputs] == 3 * ["unavailable"]
