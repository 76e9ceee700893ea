"""Walks that BPF leaves to the tracer."""

import shutil
from pathlib import Path

from harness import assert_most, build, installed, reaches_root, record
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
