"""Generated code, named by a perf map: a small compiler of our own, and a Node.js of a version
that the tracer does not know."""

import os
import signal
from pathlib import Path

import harness
import pytest
from containers import make_image, record_contained, start_contained
from harness import (
    TIMEOUT,
    Attached,
    Profile,
    assert_most,
    build,
    number_in,
    reaches_root,
    record,
    release,
    start,
    total,
    tracer,
    wait_until,
)
from node import SCRIPT, unknown_version
from scripts import (
    assert_recycled_functions_keep_their_names,
    assert_stacks_are,
    record_midway,
    script_frames,
)

FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]


@pytest.fixture
def node():
    yield unknown_version()
    for child in harness._children:
        Path(f"/tmp/perf-{child.pid}.map").unlink(missing_ok=True)


def assert_each_has_its_own_ticks(profile):
    counts = [total(profile.having("main", f"made {number:02}", "work")) for number in range(40)]
    assert min(counts) > 5 and max(counts) < 35, counts  # 20 ticks each


def test_entries_that_are_replaced():
    profile = record([build("jit.c")])
    assert_each_has_its_own_ticks(profile)
    assert_most(profile.samples, reaches_root)
    assert number_in(profile.messages, "N lines? of a perf map skipped") == 1


def test_entries_that_are_replaced_before_the_tracer_has_seen_the_map():
    workload = start(build("jit.c"), 0.02)
    path = Path(f"/tmp/perf-{workload.pid}.map")
    hidden = path.rename(path.with_suffix(".hidden"))
    attached = Attached("-p", workload.pid, "-F", 1000, "-o", "out.pb.gz")
    attached.process.send_signal(signal.SIGSTOP)
    release(workload)
    wait_until(lambda: "made 10" in hidden.read_text())
    hidden.rename(path)
    attached.process.send_signal(signal.SIGCONT)
    workload.communicate("", TIMEOUT)
    profile = Profile("out.pb.gz", attached.finish())
    counts = [total(profile.having("main", f"made {number:02}", "work")) for number in range(40)]
    assert not any(counts[:10]) and max(counts) < 35 and min(counts[30:]) > 5, counts
    assert total(profile.having("main", "[anonymous code]", "work")) > 150


def test_a_map_in_a_container():
    image = make_image({"/jit": build("jit.c")})
    (image / "tmp").mkdir()
    assert_each_has_its_own_ticks(record_contained(start_contained(image, "/jit"), frequency=2000))


@pytest.mark.parametrize("fault", ["another user's", "older than the process"])
def test_a_map_that_is_not_the_processs_own(fault):
    workload = start(build("jit.c"))
    path = f"/tmp/perf-{workload.pid}.map"
    if fault == "another user's":
        os.chown(path, 12345, 12345)
    else:
        code = next(
            m for m in Path(f"/proc/{workload.pid}/maps").read_text().splitlines() if "rwxp" in m
        )
        os.unlink(path)
        Path(path).write_text(f"{code.split('-')[0]} 8 left over\n")
        os.utime(path, (0, 0))
    attached = Attached("-p", workload.pid, "-F", 1000, "-o", "out.pb.gz")
    workload.communicate("\n", TIMEOUT)
    profile = Profile("out.pb.gz", attached.finish())
    assert_most(profile.having("work"), lambda s: s.has("main", "[anonymous code]", "work"), 1)
    assert ("belongs to another user" in profile.messages) == (fault == "another user's")
    assert "have its compiler list it in /tmp/perf-PID.map" in profile.messages


def test_stacks_equal_nodes_own(node):
    profile = record([node, *FLAGS, SCRIPT, "shapes", 1])
    assert len(profile.truth) == 3

    # V8 makes up other names for its map where a function has none of its own.
    def entry(name, file, line):
        return (
            name if file == str(SCRIPT) and name and "anonymous" not in name else "",
            file,
            line,
        )

    assert_stacks_are(
        profile,
        [[entry(*call[:3]) for call in stack if call[1]] for stack in profile.truth],
        lambda frames: [entry(*frame[:3]) for frame in frames[:-1] if frame.file],
        "burn",
    )


def test_shares_in_node(node):
    profile = record(
        [node, *FLAGS, "--no-turbo-inlining", "--no-maglev-inlining", SCRIPT, "shares", 2.2],
        frequency=2500,
    )
    script = profile.share("measured")  # The rest is warm-up, V8's compilers and the exit.
    assert script > 0.9
    for name, seconds in profile.truth.items():
        assert profile.share("measured", name) / script == pytest.approx(
            seconds / sum(profile.truth.values()), abs=0.02
        )
    assert_most(profile.having("large"), lambda s: reaches_root(s) and s.has("shares"))


def test_functions_that_node_collects_keep_their_own_names(node):
    assert_recycled_functions_keep_their_names([node, *FLAGS, "--expose-gc", SCRIPT], "made_{:02}")


def test_scripts_alone(node):
    profile = record_midway([node, *FLAGS, SCRIPT, "deep", 40], "--frames", "script")
    assert_most(
        profile.samples,
        lambda s: s.has("level_39", "level_0") and s.frames == script_frames(s),
        0.9,
    )


def test_without_the_flag_both_doctor_and_the_summary_say_what_to_pass(node):
    advice = "start Node.js with " + " ".join(FLAGS)
    profile = record_midway([node, SCRIPT, "deep", 3])
    assert advice in profile.messages
    assert profile.messages.count("is not a version that this tracer knows") == 1
    assert not profile.having("burn") and profile.share("[anonymous code]") > 0.9
    assert advice in tracer("doctor", "-p", start(node, SCRIPT, "shapes").pid).stdout
    assert advice not in tracer("doctor", "-p", start(node, *FLAGS, SCRIPT, "shapes").pid).stdout
