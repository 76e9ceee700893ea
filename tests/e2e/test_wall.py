"""Elapsed time by stack and state."""

import collections
import json
import os
import signal
import time
from pathlib import Path

import pytest
from containers import make_image, python_files, start_contained
from harness import (
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    build,
    python_of,
    reaches_root,
    record,
    require,
    start,
    tracer,
)
from servers import gunicorn


def record_wall(pid, seconds=2, prefix=()):
    attached = Attached("-p", pid, "-e", "wall", "-F", 499, "-o", "out.pb.gz", prefix=prefix)
    began = time.monotonic()
    time.sleep(seconds)
    elapsed = (time.monotonic() - began) * 1e9
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    profile.threads = {s.labels["tid"] for s in profile.samples}
    for tid in profile.threads:
        assert 0.97 * elapsed < profile.sum("wall", tid=tid) < 1.03 * elapsed
        assert profile.sum("wall", tid=tid) == pytest.approx(profile.raw["duration"], rel=0.03)
    profile.elapsed = profile.raw["duration"]
    return profile


def share(profile, *names, **labels):
    return profile.sum("wall", *names, **labels) / profile.elapsed


@pytest.mark.alone
@pytest.mark.parametrize(
    "prefix", [[], ["unshare", "--time", "--monotonic=100000"]], ids=["plain", "time-namespace"]
)
def test_each_state_has_its_stack_also_in_a_thread_that_never_wakes(prefix):
    profile = record_wall(start(build("waits.c")).pid, prefix=prefix)
    assert len(profile.threads) == 3
    assert share(profile, "never_wakes", "pause", state="blocked") > 0.97
    assert share(profile, "main", "read", state="blocked") > 0.97
    assert share(profile, "alternates", "spin") == pytest.approx(0.25, abs=0.07)
    assert share(profile, "alternates", "nap") == pytest.approx(0.75, abs=0.07)
    assert share(profile, "spin", state="blocked") == 0
    assert sum(s.values[1] for s in profile.samples if reaches_root(s)) > 0.99 * profile.sum("wall")


def times_blocked(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(line for line in status if line.startswith("voluntary_ctxt_switches"))


@pytest.mark.alone
def test_waiting_for_a_cpu_is_runnable():
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    ours, _ = (start(*one_cpu, "sh", "-c", "echo ready; while :; do :; done") for _ in range(2))
    for _ in range(3):
        before = times_blocked(ours.pid)
        profile = record_wall(ours.pid)
        # The kernel can make even this loop wait, as for a page that it moves. That voids the run.
        if times_blocked(ours.pid) == before:
            break
    assert share(profile, state="runnable") > 0.45 and share(profile, state="running") > 0.2
    assert share(profile, state="blocked") == 0


def assert_python_waits(profile):
    assert share(profile, "wait_forever", thread="idle", state="blocked") > 0.97
    for thread in ("one", "two"):
        assert share(profile, "compute", thread=thread) > 0.95
        assert 0.35 < share(profile, "compute", thread=thread, state="gil") < 0.65
        assert share(profile, thread=thread, state="blocked") < 0.02


@pytest.mark.alone
@pytest.mark.everyday("3.8", "3.14")
@pytest.mark.parametrize("version", ["system", "3.8", "3.12", "3.14"])
def test_two_busy_python_threads_wait_half_the_time_for_the_gil(version):
    python = python_of(version)
    assert_python_waits(record_wall(start(python, WORKLOADS / "python_waits.py").pid))


@pytest.mark.alone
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


def assert_callers_get_their_time(profile, truth, name_format="{}"):
    times = {name: profile.sum("wall", name_format.format(name)) / 1e9 for name in truth}
    assert len(truth) == 4 and times == pytest.approx(truth, abs=0.03 * sum(truth.values()))


@pytest.mark.parametrize("language", ["c", "python", "ruby"])
def test_waits_of_any_length_go_to_their_caller(language):
    command = {
        "c": lambda: [build("wait_mix.c")],
        "python": lambda: [SYSTEM_PYTHON, WORKLOADS / "wait_mix.py"],
        "ruby": lambda: [require("ruby"), WORKLOADS / "wait_mix.rb"],
    }[language]()
    profile = record(command, "-e", "wall", frequency=99)
    naming = "Object#{}" if language == "ruby" else "{}"
    assert_callers_get_their_time(profile, profile.truth, naming)


def test_flask_under_gunicorn():
    with gunicorn("wait_site", workers=1) as (server, fetch):
        fetch()
        attached = Attached("-p", server.pid, "--children", "-e", "wall", "-o", "out.pb.gz")
        answers = [fetch(number) for number in range(100)]
        profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    assert_callers_get_their_time(profile, json.loads(answers[-1]))
    assert all(s.has("Flask.wsgi_app", "page", "handle") for s in profile.having("ask"))


def test_threads_that_only_sleep_have_their_names():
    script = """
import os, threading, time
for number in range(8):
    threading.Thread(target=time.sleep, args=[1], name=f"sleeper-{number}").start()
if not os.fork():
    time.sleep(1)
    os._exit(0)
os.wait()
"""
    run = tracer("-e", "wall", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-Wignore", "-c", script)
    assert run.returncode == 0, run.stderr
    names = {(s.labels["tid"], s.labels.get("thread")) for s in Profile("out.pb.gz").samples}
    assert len(names) == 10 and all(name for _, name in names)
    assert {f"sleeper-{number}" for number in range(8)} <= {name for _, name in names}


def test_periods_add_up_while_other_threads_come_and_go():
    script = """
import threading, time
for _ in range(300):
    threading.Thread(target=time.sleep, args=[100], name="sleeper", daemon=True).start()
print("ready", flush=True)
while True:
    threading.Thread(target=time.sleep, args=[0.002]).start()
"""
    workload = start(SYSTEM_PYTHON, "-c", script)
    flags = ["-e", "wall", "--every", "1s", "-d", 3, "--max-overhead=100", "-o", "out.pb.gz"]
    Attached("-p", workload.pid, *flags).finish()
    periods = [Profile(path) for path in Path().glob("out.*.pb.gz")]
    assert len(periods) >= 3
    assert sum(period.sum("wall", thread="sleeper") for period in periods) == pytest.approx(
        300 * sum(period.raw["duration"] for period in periods), rel=0.01
    )
