"""The categories of -e vmem in a JVM and in a Native Image, against their own accounts."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import Attached, Profile, installed, release, sh, spawn, start, tracer, wait_until
from java import JDKS, java, jdk
from memory_truth import totals


def tracked(detail, *kinds):
    """Native memory tracking's reserved and committed bytes."""
    reserved = committed = 0
    for part in re.split(r"\n\[(?=\w+ - )", detail.partition("Virtual memory map:")[2])[1:]:
        whole, size, kind = re.match(
            r".*?\] reserved (and committed )?(\d+) for (.*?)(?: from|\n)", part
        ).groups()
        if kind in kinds:
            reserved += int(size)
            committed += (
                int(size) if whole else sum(map(int, re.findall(r"\] committed (\d+)", part)))
            )
    return reserved, committed


def mapped(pid):
    areas = re.findall(
        r"^(\w+)-(\w+) (...)(?!.*vsyscall)", Path(f"/proc/{pid}/maps").read_text(), re.M
    )
    sizes = [(int(end, 16) - int(start, 16), access != "---") for start, end, access in areas]
    return sum(size for size, _ in sizes), sum(size for size, is_open in sizes if is_open)


def category(profile, name, prefix=""):
    return tuple(
        profile.sum(f"{prefix}{kind}_space", category=name) for kind in ("reserved", "committed")
    )


@pytest.mark.everyday("17-True", "25-False")
@pytest.mark.parametrize("version, is_launched", [("17", True), *((v, False) for v in JDKS[1:])])
def test_a_jvms_regions(version, is_launched):
    flags = ["-XX:NativeMemoryTracking=detail", "-Xms16m", "-Xmx1g", "-Xshare:off", "-Xint"]
    command = java(version, "GrowAndShrink", *flags)
    if is_launched:
        attached = Attached("-e", "vmem", "-o", "out.pb.gz", "--", *command)
        workload, pid = attached.process, re.search(r"attached to (\d+)", attached.messages)[1]
        assert workload.stdout.readline() == "ready\n"
    else:
        workload = start(*command)
        attached, pid = Attached("-e", "vmem", "-o", "out.pb.gz", "-p", workload.pid), workload.pid
    release(workload)
    assert workload.stdout.readline() == "done\n"
    for _ in range(2):  # the first loads classes
        detail = sh(jdk(version) / "bin/jcmd", pid, "VM.native_memory", "detail", "scale=1")
    attached.process.send_signal(signal.SIGINT)
    wait_until(Path("out.pb.gz").exists)
    workload.stdin.close()
    profile = Profile("out.pb.gz", attached.finish())
    assert category(profile, "Java heap") == tracked(detail, "Java Heap")
    assert category(profile, "class metadata") == tracked(detail, "Class", "Metaspace")
    assert category(profile, "code cache") == pytest.approx(tracked(detail, "Code"), rel=0.02)
    assert category(profile, "thread stack")[0] > 8 << 20
    assert category(profile, "Java heap", "peak_")[1] > 300e6
    assert category(profile, "anonymous", "peak_")[0] < category(profile, "anonymous")[0] + (
        200 << 20
    )


def test_a_native_image():
    program = installed("native-image/node_modules/google-closure-compiler-linux/compiler")
    workload = spawn(program, stderr=subprocess.PIPE)
    assert "waiting for input" in workload.stderr.readline()
    attached = Attached(
        "-p", workload.pid, "-e", "vmem,cpu", "-o", "out.pb.gz", "--stats", "stats.json"
    )
    workload.stdin.write("function f(a) { return a + 1; }\n" * 100000)
    workload.stdin.flush()
    calls = list(Path(f"/proc/{workload.pid}/task").glob("*/syscall"))
    wait_until(lambda: any(call.read_text().startswith("0 0x0 ") for call in calls))  # read(0, ...)
    expected = mapped(workload.pid)
    profile = Profile("out.vmem.pb.gz", attached.finish(signal.SIGINT))
    assert totals(profile) == expected
    assert profile.sum("peak_committed_space") >= expected[1]

    size = int(
        re.search(r"\.svm_heap +PROGBITS +\w+ +\w+ +(\w+)", sh("readelf", "-SW", program))[1], 16
    )
    (isolate,) = {
        s.labels["category"] for s in profile.samples if "isolate" in s.labels["category"]
    }
    assert category(profile, "image heap") == (size, size)
    assert category(profile, isolate)[0] + size == 32 << 30 and category(profile, isolate)[1] > 3e6
    for messages in (profile.messages, tracer("doctor", "-p", workload.pid).stdout):
        assert "Native Image" in messages and "has no unwind tables for its Java code" in messages
