"""Walks that BPF leaves to the tracer."""

import shutil
import signal
import time
from pathlib import Path

from harness import (
    Attached,
    Profile,
    assert_most,
    build,
    installed,
    reaches_root,
    record,
    release,
    start,
)
from java import jdk
from stepping import STEPS, compiled


def assert_whole_in_new_libraries(command, *callers):
    """The first tick in each library is finished by the tracer, as BPF has no table for it."""
    library = build("steps/slow_to_load.c", "-shared", "-fPIC")
    copies = [shutil.copy(library, Path.cwd() / f"copy{number}.so") for number in range(20)]
    profile = record([*command, *copies], frequency=1000)
    assert_most(
        profile.having("work_at_load"),
        lambda sample: sample.has(*callers, "work_at_load") and reaches_root(sample),
        at_least=50,
    )


def test_through_hotspots_frames():
    java = [jdk("17") / "bin/java", "-XX:-UsePerfData", "-cp", compiled("Loads", jdk("17"))]
    assert_whole_in_new_libraries([*java, "Loads"], "JavaMain", "Loads.main", "Loads.load")


def test_through_yjits_frames():
    ruby = [installed("ruby-3.4/bin/ruby"), "--disable-gems", "--yjit", "--yjit-call-threshold=1"]
    assert_whole_in_new_libraries([*ruby, STEPS / "loads.rb"], "<main>", "Object#load_library")


def test_a_wait_that_never_ends_has_the_frames_that_probes_keep():
    probes = "[frame]\nenter = uprobe:call\nreturn = auto\nname = str(arg0)\n"
    Path("call.ini").write_text(probes)
    workload = start(build("steps/parks.c"))
    flags = "-e", "wall", "--probes", "call.ini", "--max-overhead=100"
    attached = Attached("-p", workload.pid, *flags, "-o", "out.pb.gz")
    release(workload)
    assert workload.stdout.readline() == "inner\n"
    time.sleep(0.3)
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    assert profile.sum("wall", "main", "outer", *["inner"] * 40, "pause") > 0.25e9
