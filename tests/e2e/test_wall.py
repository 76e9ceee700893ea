"""Elapsed time by stack and state."""

import collections
import os
import signal
import time

import pytest
from containers import make_image, python_files, start_contained
from harness import (
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    build,
    conda_python,
    reaches_root,
    start,
    stolen_seconds,
    tracer,
)


def record_wall(pid, seconds=2):
    attached = Attached("-p", pid, "-e", "wall", "-F", 499, "-o", "out.pb.gz")
    began, stolen = time.monotonic(), stolen_seconds()
    time.sleep(seconds)
    elapsed = (time.monotonic() - began) * 1e9
    stolen = (stolen_seconds() - stolen) * 1e9
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    profile.threads = {s.labels["tid"] for s in profile.samples}
    for tid in profile.threads:
        assert 0.97 * elapsed < profile.sum("wall", tid=tid) < 1.03 * elapsed + stolen
        assert profile.sum("wall", tid=tid) == pytest.approx(profile.raw["duration"], rel=0.03)
    profile.elapsed, profile.stolen_share = profile.raw["duration"], stolen / elapsed
    return profile


def share(profile, *names, **labels):
    return profile.sum("wall", *names, **labels) / profile.elapsed


def test_each_state_has_its_stack_also_in_a_thread_that_never_wakes():
    profile = record_wall(start(build("waits.c")).pid)
    assert len(profile.threads) == 3
    assert share(profile, "never_wakes", "pause", state="blocked") > 0.97
    assert share(profile, "main", "read", state="blocked") > 0.97
    assert share(profile, "alternates", "spin") == pytest.approx(0.25, abs=0.07)
    assert share(profile, "alternates", "nap") == pytest.approx(0.75, abs=0.07)
    assert share(profile, "spin", state="blocked") == 0
    assert sum(s.values[1] for s in profile.samples if reaches_root(s)) > 0.99 * profile.sum("wall")


def test_waiting_for_a_cpu_is_runnable():
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    ours, _ = (start(*one_cpu, "sh", "-c", "echo ready; while :; do :; done") for _ in range(2))
    profile = record_wall(ours.pid)
    assert share(profile, state="runnable") > 0.45 and share(profile, state="running") > 0.2
    assert share(profile, state="blocked") == 0


def assert_python_waits(profile):
    assert share(profile, "wait_forever", thread="idle", state="blocked") > 0.97
    for thread in ("one", "two"):
        assert share(profile, "compute", thread=thread) > 0.95
        # A thread whose CPU the hypervisor takes before it falls asleep is still running.
        least = max(0.35 - profile.stolen_share / 2, 0.1)
        assert least < share(profile, "compute", thread=thread, state="gil") < 0.65
        assert share(profile, thread=thread, state="blocked") < 0.02


@pytest.mark.parametrize("version", ["system", "3.8", "3.12", "3.14"])
def test_two_busy_python_threads_wait_half_the_time_for_the_gil(version):
    python = SYSTEM_PYTHON if version == "system" else conda_python(version)
    assert_python_waits(record_wall(start(python, WORKLOADS / "python_waits.py").pid))


def test_in_a_container():
    image = make_image({"/app.py": WORKLOADS / "python_waits.py", **python_files()})
    workload = start_contained(image, SYSTEM_PYTHON, "-SB", "/app.py", own_users=True)
    assert_python_waits(record_wall(workload.host_pid))


def test_a_commands_processes_count_for_as_long_as_they_live():
    run = tracer("-e", "wall", "-o", "out.pb.gz", "--", "sh", "-c", "sleep 0.6; sleep 0.3; true")
    assert run.returncode == 0, run.stderr
    lives = collections.Counter()
    for sample in Profile("out.pb.gz").samples:
        lives[sample.labels["pid"]] += sample.values[1] / 1e9
    assert sorted(lives.values()) == pytest.approx([0.3, 0.6, 0.9], abs=0.08)
