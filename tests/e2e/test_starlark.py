"""Starlark in a running Bazel server, against Bazel's own profile of the same command."""

import os
import signal

import pytest
from bazel import PERIOD_US, Bazel, share_errors
from harness import WORKLOADS, Attached, Profile, assert_most, line_of, reaches_root, total
from stats import Stats

SOURCE = WORKLOADS / "bazel/work.bzl"

TURNS = 2_000_000


def is_under_the_package_loader(sample):
    """On the wrong thread, the Java frames would be those of something else."""
    below = sample.names[: sample.names.index("work")]
    loaders = "PackageFactory.executeBuildFile", "PackageFactory.buildPackage"
    return any(name.endswith(loaders) for name in below)


def record_loading(bazel, *flags, turns=TURNS):
    """Attaches to a server that has run no Starlark yet."""
    bazel.add_package("first", f"work({turns // 2})")
    bazel.add_package("second", f"work({turns * 2})")
    attached = Attached("-p", bazel.pid, "-F", 1000, "-o", "out.pb.gz", *flags)
    # All threads share Bazel's profiling timer, so the first query lets the JIT compiler finish.
    bazel.run("query", "//first:*")
    bazel.run("query", "//second:*", f"--starlark_cpu_profile={os.getcwd()}/own.gz")
    return Profile("out.pb.gz", attached.finish(signal.SIGINT))


@pytest.mark.everyday("4")
@pytest.mark.early
@pytest.mark.parametrize("version", ["4", "7", "9"])
def test_the_loading_phase(version):
    with Bazel(version) as bazel:
        profile = record_loading(bazel, "--stats", "stats.json")
    own = Profile("own.gz")
    working = profile.having(str(bazel.workspace / "second/BUILD"), "work")
    # Bazel takes a few hundred samples here, and its own error is added. `make bench` takes more.
    noise = (total(own.having("work")) / PERIOD_US) ** -0.5
    for name, (cumulative, by_itself) in share_errors(own, working).items():
        assert cumulative <= 0.03 + noise, name
        assert by_itself <= 0.05 + noise or version != "9", name

    # A tick in the evaluator that has no Starlark stack keeps the evaluator's Java frames.
    missed = [
        s
        for s in profile.samples
        if any(n.startswith("net.starlark.java.eval.Eval.") for n in s.names)
    ]
    assert total(missed) <= 0.01 * total(profile.having("work"))
    assert_most(
        working, lambda s: reaches_root(s) and s.labels["thread"].startswith("skyframe"), 0.98
    )

    for name in ("first", "second"):
        build_file = str(bazel.workspace / name / "BUILD")
        whole = [s for s in profile.having(build_file, "work") if reaches_root(s)]
        assert_most(whole, is_under_the_package_loader, 1)
        assert {s.labels["context"] for s in profile.having(build_file)} == {build_file}
        assert sum(c["cpu_ns"] for c in Stats().reports() if c["name"] == build_file) > 0

    source = str(bazel.workspace / "work.bzl")
    large = ("_large", source, line_of(SOURCE, "def _large"), line_of(SOURCE, "the call of _count"))
    assert_most(profile.having("_large", "_count"), lambda s: s.frame("_large")[:4] == large)


@pytest.mark.early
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


@pytest.mark.matrix
@pytest.mark.early
def test_a_collector_that_cannot_be_read_gives_java_stacks():
    with Bazel("4", "-XX:-UseParallelGC", "-XX:+UseShenandoahGC") as bazel:
        profile = record_loading(bazel, turns=TURNS // 4)
    assert profile.messages.count("Starlark's stacks cannot be read under ZGC or Shenandoah") == 1
    assert (
        not profile.having("work")
        and total(profile.having("net.starlark.java.eval.Eval.execFor")) > 500
    )
