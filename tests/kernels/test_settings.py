"""Kernel settings and CPUs that change, which a test may do only in QEMU."""

import json

import pytest
from guest import messages_of, profile_of
from harness import TRACER, build, number_in

KERNELS = []
MATRIX_KERNELS = ["6.1", "6.12"]

# Ticks are lost while a guest waits for a core, and these tests count them.
pytestmark = pytest.mark.alone

SCRIPT = """
echo 0 >/sys/devices/system/cpu/cpu1/online
cat >on_second_cpu <<END
for turn in 1 2; do
    echo 1 >/sys/devices/system/cpu/cpu1/online
    sleep 1
    taskset 2 shares 2
    echo 0 >/sys/devices/system/cpu/cpu1/online
done
END
step online tracer -F 199 -o online.pb.gz -- sh on_second_cpu
echo 1 >/sys/devices/system/cpu/cpu1/online
step kernel_thread tracer -p 2
echo 2 >/proc/sys/kernel/kptr_restrict
step restricted tracer -F 199 -o restricted.pb.gz -- frames kernel
echo 1000 >/proc/sys/kernel/perf_event_max_sample_rate
step rate tracer -F 2000 -o rate.pb.gz -- true
step throttled tracer -F 1000 -o throttled.pb.gz -- \\
    sh -c 'echo 100 >/proc/sys/kernel/perf_event_max_sample_rate; shares 2'
until echo 2 >/proc/sys/kernel/perf_event_max_stack; do sleep 0.1; done
step shallow tracer -o shallow.pb.gz -- frames kernel
"""


def prepare_guest(kernel, scratch):
    programs = {f"/bin/{name}": build(f"{name}.c") for name in ("frames", "shares")}
    return SCRIPT, {"/bin/tracer": TRACER, **programs}


def test_kernel_frames_when_addresses_are_hidden(results):
    assert profile_of(results, "restricted").share("main", "run_kernel", "vfs_read") > 0.4


def used_by_shares(results, step):
    lines = (results / f"{step}.out").read_text().splitlines()
    return sum(sum(json.loads(line).values()) for line in lines if line != "ready")


def test_a_lower_limit_on_kernel_stacks_is_marked(results):
    profile = profile_of(results, "shallow")
    cut = number_in(profile.messages, "N kernel stacks reached the depth limit")
    assert cut == sum(s.count for s in profile.having("[truncated]")) > 10


def test_a_cpu_that_comes_online_is_sampled(results):
    profile = profile_of(results, "online")
    sampled = sum(map(profile.seconds, ("large", "small", "late")))
    assert sampled == pytest.approx(used_by_shares(results, "online"), rel=0.1)


def test_ticks_that_the_kernel_throttles_are_counted(results):
    profile = profile_of(results, "throttled")
    skipped = number_in(profile.messages, "N ticks throttled or skipped")
    assert skipped > profile.count / 2 and "where the rest went is unknown" in profile.messages
    used = used_by_shares(results, "throttled")
    assert (profile.count + skipped) / 1000 == pytest.approx(used, rel=0.15)


def test_a_kernel_thread_is_refused(results):
    messages = messages_of(results, "kernel_thread", 1)
    assert messages.count("\n") == 1 and "is a kernel thread" in messages


def test_a_rate_above_the_kernels_limit_is_refused(results):
    assert "perf_event_max_sample_rate" in messages_of(results, "rate", 1)
