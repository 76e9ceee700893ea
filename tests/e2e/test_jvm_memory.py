"""The categories of -e vmem in a JVM, against its own accounts."""

import re
import signal
from pathlib import Path

import pytest
from harness import Attached, Profile, release, sh, start, wait_until
from java import JDKS, java, jdk
from memory_truth import category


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
