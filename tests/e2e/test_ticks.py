"""Whether ticks add up to the CPU time that was used, and what is said when there are none."""

import contextlib
import ctypes
import fcntl
import os
import re
import signal
from pathlib import Path

import pytest
import timers
from harness import Attached, Profile, build, record, start, tracer


@pytest.mark.parametrize("timer", timers.PERIODS_US)
def test_work_on_a_timer_gets_its_share(timer):
    found = timers.deviations(timers.PERIODS_US[timer], seconds=4, seed=1)
    assert max(map(abs, found.values())) < 4, found


@pytest.mark.alone
def test_short_bursts_add_up():
    """At a higher rate the ticks' own interrupts lengthen the bursts, and so the expected time."""
    profile = record([build("timers.c"), 200, 5, 15, 1], frequency=999)
    seconds, used = profile.seconds() + profile.missed_seconds, profile.truth["main"]
    assert seconds == pytest.approx(used, rel=0.07), profile.messages
    for job in ("first", "second", "third", "fourth"):
        assert profile.seconds(job) / seconds == pytest.approx(profile.truth[job] / used, abs=0.03)


@pytest.mark.alone
@pytest.mark.matrix
def test_ticks_alone_add_up_for_bursts_that_they_can_meet():
    profile = record([build("bursts.c"), 100, 20, 15], frequency=499)
    assert profile.seconds() == pytest.approx(profile.truth["main"], rel=0.07), profile.messages


def test_a_total_that_differs_from_the_kernels_is_said(spinner):
    """The tracer's perf events are turned off behind its back."""
    attached = Attached("-p", spinner.pid, "-F", 999, "-d", 1, "-o", "out.pb.gz")
    assert "sampling noise" not in attached.finish()
    assert not Profile("out.pb.gz").missed_seconds
    attached = Attached("-p", spinner.pid, "-F", 999, "-d", 1, "--instance", "a", "-o", "out.pb.gz")
    disable_perf_events(attached.process.pid)
    profile = Profile("out.pb.gz", attached.finish())
    assert re.search(r"kernel's accounting has .* where the rest went", profile.messages)
    number, unit = re.search(r"kernel's accounting has ([\d.]+) (m?s)", profile.messages).groups()
    accounted = float(number) / (1000 if unit == "ms" else 1)
    assert profile.seconds() + profile.missed_seconds == pytest.approx(accounted, abs=0.01)
    assert all(sample["labels"]["instance"] == "a" for sample in profile.raw["samples"])


def disable_perf_events(pid):
    pidfd_getfd, disable = 438, 0x2401
    attached_by = os.pidfd_open(pid)
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
            if "perf_event" in os.readlink(path):
                event = ctypes.CDLL(None).syscall(pidfd_getfd, attached_by, int(path.name), 0)
                fcntl.ioctl(event, disable)
                os.close(event)
    os.close(attached_by)


def advice_for(script):
    workload = start("sh", "-c", f"echo ready; {script}", start_new_session=True)
    try:
        return tracer("-p", workload.pid, "-d", 0.5, "-o", "out.pb.gz").stderr
    finally:
        os.killpg(workload.pid, signal.SIGKILL)


def test_advice_for_a_target_that_sleeps():
    advice = advice_for("read line")
    assert "its threads slept; -e wall" in advice and "--children" not in advice


def test_advice_for_a_target_whose_children_work():
    advice = advice_for("while :; do :; done & wait")
    assert "add --children" in advice and "-e wall" not in advice


def test_advice_for_a_child_that_outlives_the_command():
    script = "sleep 30 >/dev/null 2>&1 & echo $!"
    run = tracer("-o", "out.pb.gz", "--", "sh", "-c", script)
    os.kill(int(run.stdout), signal.SIGKILL)
    assert f"attach to that with -p {int(run.stdout)}\n" in run.stderr
