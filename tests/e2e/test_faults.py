"""Whatever happens to the tracer, the target's output stays the same, and losses are reported."""

import hashlib
import json
import os
import random
import resource
import signal
import subprocess
import time

import pytest
from harness import (
    EVERYTHING,
    SYSTEM_PYTHON,
    TIMEOUT,
    TRACER,
    Attached,
    Profile,
    assert_most,
    build,
    dropped_ticks,
    number_in,
    require_root,
    spawn,
    start,
    total,
    tracer,
    wait_until,
)
from stats import Stats

# Each round allocates, maps memory and calls a probed function. It prints a hash of all rounds.
STEADY = """
import hashlib, mmap, os, select, sys
print("ready", flush=True)
digest, rounds = hashlib.sha256(), 0
while not select.select([sys.stdin], [], [], 0)[0]:
    with mmap.mmap(-1, 1 << 16) as page:
        page.write(bytes([rounds % 256]) * 5000)
        digest.update(page[:5000])
    os.getppid()
    rounds += 1
print(rounds, digest.hexdigest())
"""


def assert_unharmed(workload):
    rounds, digest = workload.communicate("\n", TIMEOUT)[0].split()
    expected = hashlib.sha256()
    for number in range(int(rounds)):
        expected.update(bytes([number % 256]) * 5000)
    assert (workload.returncode, digest) == (0, expected.hexdigest())


@pytest.mark.early
def test_the_tracer_is_killed_at_random_moments():
    require_root()
    workload, generator = start(SYSTEM_PYTHON, "-c", STEADY), random.Random(1)
    flags = ["-p", workload.pid, *EVERYTHING, "-F", 2000, "-o", "out.pb.gz"]
    started = time.monotonic()
    attached = Attached(*flags)
    to_attach = time.monotonic() - started
    attached.finish(signal.SIGKILL, -signal.SIGKILL)
    for _ in range(4):
        victim = spawn(TRACER, *flags, stderr=subprocess.DEVNULL)
        time.sleep(generator.uniform(0.7, 1.2) * to_attach)
        victim.kill()
        assert victim.wait() == -signal.SIGKILL
    assert_unharmed(workload)


@pytest.mark.parametrize("delay", [0.02, 0.08, 0.14])
def test_the_target_is_killed_during_the_attach(delay):
    require_root()
    workload = start(SYSTEM_PYTHON, "-c", STEADY)
    attaching = spawn(TRACER, "-p", workload.pid, "-o", "out.pb.gz", stderr=subprocess.PIPE)
    time.sleep(delay)
    workload.kill()
    workload.wait()
    messages = attaching.communicate(None, TIMEOUT)[1]
    if attaching.returncode == 0:
        assert Profile("out.pb.gz").count == number_in(messages, "N sample")
    else:
        assert attaching.returncode == 1 and str(workload.pid) in messages, messages


def test_two_tracers_on_one_target():
    workload = start(SYSTEM_PYTHON, "-c", STEADY)
    flags = ["-p", workload.pid, "-e", "cpu", "--func", "libc.so.6:getppid", "--max-overhead=100"]
    outer = Attached(*flags, "-o", "outer.pb.gz")
    inner = Attached(*flags, "-o", "inner.pb.gz", "-d", "500ms")
    inner.finish()
    outer.finish(signal.SIGINT)
    assert_unharmed(workload)
    calls = [Profile(f"{name}.calls.pb.gz").sum("calls", "<module>") for name in ("inner", "outer")]
    assert 100 < calls[0] < calls[1]
    assert Profile("inner.cpu.pb.gz").share("<module>") > 0.8


def test_the_tracer_is_stopped_until_its_ring_overflows():
    workload = start(SYSTEM_PYTHON, "-c", STEADY)
    flags = ["-p", workload.pid, *EVERYTHING, "-F", 5000, "--stats", "stats.jsonl"]
    attached = Attached(*flags, "-o", "out.pb.gz")
    attached.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: dropped_ticks(attached.process.pid) > 100)
    attached.process.send_signal(signal.SIGCONT)
    messages = attached.finish(signal.SIGINT)
    assert_unharmed(workload)
    final = Stats(path="stats.jsonl").last
    lost, ticks = final["lost"]["samples"], final["processes"][0]["cpu_ns"] // (10**9 // 5000)
    assert lost == number_in(messages, "N samples lost because the tracer fell behind") > 100
    assert Profile("out.cpu.pb.gz").count + lost == ticks
    assert "mapping calls lost" in messages and "resynchronised" in messages


def open_descriptors(pid):
    return {int(name) for name in os.listdir(f"/proc/{pid}/fd")}


def test_too_few_descriptors_to_start():
    workload = start(SYSTEM_PYTHON, "-c", STEADY)
    flags = ["-p", workload.pid, "-F", 2000, "-o", "out.pb.gz"]
    attached = Attached(*flags)
    needed = len(open_descriptors(attached.process.pid))
    attached.finish(signal.SIGINT)
    is_whole = set()
    for limit in (needed + extra for extra in (*range(-20, 2), 20, 60)):
        result = tracer(*flags, "-d", "100ms", prefix=["prlimit", f"--nofile={limit}:{limit}"])
        is_whole.add("ulimit -n" not in result.stderr)
        if "ulimit -n" not in result.stderr:
            assert result.returncode == 0, result.stderr
            assert_most(Profile("out.pb.gz").samples, lambda s: s.has("<module>"), 0.9, 1)
        assert result.returncode in (0, 1)
    assert is_whole == {False, True}
    assert_unharmed(workload)


def test_descriptors_run_out_while_recording():
    plugins = [build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{x}") for x in "ab"]
    workload = start(build("plugin_host.c"), *plugins)
    attached = Attached("-p", workload.pid, "-F", 500, "-o", "out.pb.gz")
    first_free = min(set(range(1000)) - open_descriptors(attached.process.pid))
    resource.prlimit(attached.process.pid, resource.RLIMIT_NOFILE, (first_free, first_free))
    assert json.loads(workload.communicate("\n", TIMEOUT)[0])["plugin_a"] > 0
    messages, profile = attached.finish(), Profile("out.pb.gz")
    assert "could not be opened" in messages and "ulimit -n" in messages
    assert total(profile.having("[unwind failed]")) == number_in(messages, "N incomplete") > 100


def test_a_file_with_more_mappings_than_there_are_descriptors():
    workload = start(build("scale.c"), "mappings", 4000)
    limit = ["prlimit", f"--nofile={500 + 2 * os.cpu_count()}"]
    attached = Attached("-p", workload.pid, "-F", 2000, "-o", "out.pb.gz", prefix=limit)
    workload.communicate("\n", TIMEOUT)
    assert "ulimit" not in attached.finish()
    assert_most(Profile("out.pb.gz").samples, lambda s: s.has("__libc_start_main", "main"), 0.8)
