"""Starlark in a running Bazel server, against Bazel's own profile of the same command."""

import os
import signal

import pytest
from bazel import Bazel
from harness import WORKLOADS, Attached, Profile, assert_most, line_of, reaches_root, total
from stats import Stats

SOURCE = WORKLOADS / "bazel/work.bzl"
FUNCTIONS = ["work", "_large", "_count", "_join", "sorted"]
TURNS = 2_000_000


def starlark_frames(sample):
    return [f for f in sample.frames if f.file == "<builtin>" or f.file.endswith((".bzl", "BUILD"))]


def record_loading(bazel, *flags):
    """Attaches to a server that has run no Starlark yet."""
    for name in ("first", "second"):
        bazel.add_package(name, f"work({TURNS})")
    attached = Attached("-p", bazel.pid, "-F", 1000, "-o", "out.pb.gz", *flags)
    bazel.run("query", "//first:* + //second:*", f"--starlark_cpu_profile={os.getcwd()}/own.gz")
    return Profile("out.pb.gz", attached.finish(signal.SIGINT))


@pytest.mark.parametrize("version", ["4", "7", "9"])
def test_the_loading_phase(version):
    with Bazel(version) as bazel:
        profile = record_loading(bazel, "--stats", "stats.json")
    own, working = Profile("own.gz"), profile.having("work")
    for name in FUNCTIONS:
        share = total(profile.having("work", name) if name != "work" else working) / total(working)
        assert share == pytest.approx(
            total(own.having(name)) / total(own.having("work")), abs=0.03
        ), name
        if version == "9":
            ours = total(s for s in working if starlark_frames(s)[-1].name == name) / total(working)
            theirs = total(s for s in own.having("work") if s.names[-1] == name) / total(
                own.having("work")
            )
            assert ours == pytest.approx(theirs, abs=0.05), name

    # A tick in the evaluator that has no Starlark stack keeps the evaluator's Java frames.
    missed = [
        s
        for s in profile.samples
        if any(n.startswith("net.starlark.java.eval.Eval.") for n in s.names)
    ]
    assert total(missed) <= 0.01 * total(working)
    assert_most(
        working, lambda s: reaches_root(s) and s.labels["thread"].startswith("skyframe"), 0.98
    )

    # Each package is evaluated by one thread, which does nothing else meanwhile.
    for name in ("first", "second"):
        build_file = str(bazel.workspace / name / "BUILD")
        assert len({s.labels["tid"] for s in profile.having(build_file, "work")}) == 1
        assert {s.labels["context"] for s in profile.having(build_file)} == {build_file}
        assert sum(c["cpu_ns"] for c in Stats().reports() if c["name"] == build_file) > 0

    source = str(bazel.workspace / "work.bzl")
    large = ("_large", source, line_of(SOURCE, "def _large"), line_of(SOURCE, "the call of _count"))
    assert_most(profile.having("_large", "_count"), lambda s: s.frame("_large")[:4] == large)


def test_the_analysis_phase_with_starlark_alone():
    with Bazel("9", "-XX:+UseCompactObjectHeaders") as bazel:
        bazel.add_package("rules", f'analysed(name = "target", turns = {TURNS})')
        bazel.run("query", "//rules:target")
        attached = Attached("-p", bazel.pid, "-F", 1000, "-o", "out.pb.gz", "--frames", "script")
        bazel.run(
            "build", "//rules:target", "--nobuild", "--platforms=//:here", "--host_platform=//:here"
        )
        profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    assert_most(
        profile.having("_count"), lambda s: s.names[:3] == ["_analysed", "_large", "_count"], 1, 100
    )
    assert not any(frame.file.endswith(".java") for s in profile.samples for frame in s.frames)


def test_a_collector_that_cannot_be_read_gives_java_stacks():
    with Bazel("4", "-XX:-UseParallelGC", "-XX:+UseShenandoahGC") as bazel:
        profile = record_loading(bazel)
    assert profile.messages.count("Starlark's stacks cannot be read under ZGC or Shenandoah") == 1
    assert (
        not profile.having("work")
        and total(profile.having("net.starlark.java.eval.Eval.execFor")) > 500
    )
