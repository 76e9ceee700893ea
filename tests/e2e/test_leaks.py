"""With default flags, a running service's leak is ranked first, beside garbage and a cache."""

import collections
import re
import signal
import time

import pytest
from harness import MIB, SYSTEM_PYTHON, WORKLOADS, Attached, Profile, build, release, start
from java import java

SECONDS = 6


def ask(service):
    release(service)
    return [float(word) for word in service.stdout.readline().split()]


def record_service(command, events):
    """Returns the summary, and what the service says of the time that was recorded."""
    service = start(*command)
    attached = Attached("-p", service.pid, "-e", events, "-o", "out.pb.gz")
    before = ask(service)
    time.sleep(SECONDS)
    during = ask(service)
    # So that nothing more is leaked while the last reading is taken.
    service.send_signal(signal.SIGSTOP)
    return attached.finish(signal.SIGINT), before, during


def assert_is_first(profile, sample_type, owner_of, culprit, size):
    column = profile.column(sample_type)
    owners = collections.Counter()
    for sample in profile.samples:
        owners[owner_of(sample)] += sample.values[column]
    assert size > 5 * MIB
    assert owners[culprit] == pytest.approx(size, rel=0.3), (owners, profile.messages)
    assert sum(owners.values()) - owners[culprit] < 0.15 * size, (owners, profile.messages)


def variable(sample):
    return sample.names[0]


def one_of(*functions):
    return lambda sample: next((name for name in sample.names if name in functions), None)


@pytest.mark.everyday("small", "numpy", "ctypes")
@pytest.mark.parametrize("leak", ["small", "numpy", "library", "ctypes"])
def test_a_python_service(leak):
    command = [SYSTEM_PYTHON, WORKLOADS / "python_service.py", leak]
    messages, _, (leaked, _) = record_service(command, "objects,heap")
    heap, objects = (Profile(f"out.{event}.pb.gz", messages) for event in ("heap", "objects"))
    assert "detached" not in messages and "the probes were in for" in messages
    ending = messages.split("tracer: growth: resident memory went from")[1]
    if leak != "small":
        function = f"leak_{leak}"
        assert_is_first(heap, "inuse_space", one_of(function), function, leaked)
        assert re.search(f"heap: .* allocated by ({function}|ones) ", ending)
    if leak in ("small", "numpy"):
        assert_is_first(objects, "growth_space", variable, "__main__.KEPT", leaked)
        assert re.search("objects: .* held by __main__.KEPT", ending)
    else:
        assert objects.sum("growth_space") < 0.15 * leaked
    assert heap.sum("inuse_space", "parse") + heap.sum("inuse_space", "remember") < 0.15 * leaked


@pytest.mark.everyday("small-glibc", "large-jemalloc")
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
@pytest.mark.parametrize("leak", ["small", "large", "rare"])
def test_a_native_service(leak, allocator):
    flags = ["-ljemalloc"] if allocator == "jemalloc" else []
    messages, _, during = record_service([build("leaking_service.cpp", *flags), leak], "heap")
    profile = Profile("out.pb.gz", messages)
    leaked, garbage, _ = during
    assert_is_first(profile, "inuse_space", one_of("leak"), "leak", leaked)
    assert re.search(r"margin +total  heap still in use, by function\n.* leak  ", messages)
    # Each window sees a hundredth of the time or less, so this holds only if they are scaled.
    assert garbage / 3 < profile.sum("alloc_space", "parse") < garbage * 3


def test_an_allocator_whose_records_cannot_be_read_shows_no_leak():
    command = [build("leaking_service.cpp", "-ltcmalloc_minimal"), "none"]
    service = start(*command)
    attached = Attached("-p", service.pid, "-e", "heap", "-d", 2, "-o", "out.pb.gz")
    profile = Profile("out.pb.gz", attached.finish())
    assert profile.sum("inuse_space") == 0 < profile.sum("alloc_space", "parse")
    assert profile.raw["default_type"] == "alloc_space"
    assert "only the records of glibc and jemalloc" in profile.messages


def test_a_static_map_in_java():
    messages, (first,), (last,) = record_service([*java("17", "Holds"), "serve"], "objects")
    profile = Profile("out.pb.gz", messages)
    # A node, its key, an order, its array, two lines, and a string with its bytes.
    size = (last - first) * (32 + 16 + 24 + 24 + 2 * 24 + 24 + 32)
    assert_is_first(profile, "growth_space", variable, "Holds.TABLE", size)
