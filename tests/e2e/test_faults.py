"""Whatever happens to the tracer, the target's output stays the same, and losses are reported."""

import hashlib
import random
import signal
import subprocess
import time

import pytest
from harness import (
    SYSTEM_PYTHON,
    TIMEOUT,
    TRACER,
    Attached,
    Profile,
    number_in,
    require_root,
    spawn,
    start,
)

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
EVERYTHING = ["-e", "cpu,wall,heap,rss,vmem", "--func", "libc.so.6:getppid", "--max-overhead=100"]


def assert_unharmed(workload):
    rounds, digest = workload.communicate("\n", TIMEOUT)[0].split()
    expected = hashlib.sha256()
    for number in range(int(rounds)):
        expected.update(bytes([number % 256]) * 5000)
    assert (workload.returncode, digest) == (0, expected.hexdigest())


def test_the_tracer_is_killed_at_random_moments():
    require_root()
    workload, generator = start(SYSTEM_PYTHON, "-c", STEADY), random.Random(1)
    flags = ["-p", workload.pid, *EVERYTHING, "-F", 2000, "-o", "out.pb.gz"]
    started = time.monotonic()
    attached = Attached(*flags)
    to_attach = time.monotonic() - started
    attached.finish(signal.SIGKILL, -signal.SIGKILL)
    for _ in range(4):
        tracer = spawn(TRACER, *flags, stderr=subprocess.DEVNULL)
        time.sleep(generator.uniform(0.7, 1.2) * to_attach)
        tracer.kill()
        assert tracer.wait() == -signal.SIGKILL
    assert_unharmed(workload)


@pytest.mark.parametrize("delay", [0.02, 0.08, 0.14])
def test_the_target_is_killed_during_the_attach(delay):
    require_root()
    workload = start(SYSTEM_PYTHON, "-c", STEADY)
    tracer = spawn(TRACER, "-p", workload.pid, "-o", "out.pb.gz", stderr=subprocess.PIPE)
    time.sleep(delay)
    workload.kill()
    workload.wait()
    messages = tracer.communicate(None, TIMEOUT)[1]
    if tracer.returncode == 0:
        assert Profile("out.pb.gz").count == number_in(messages, "N sample")
    else:
        assert tracer.returncode == 1 and str(workload.pid) in messages, messages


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
