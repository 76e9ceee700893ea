"""-e rss, against the growth that the workload reads from /proc."""

import re

import pytest
from harness import MIB, SYSTEM_PYTHON, Profile, build, number_in, python_of, record, tracer
from memory_truth import AT_ANY_COST, GROWTH, RESIDENT, assert_growth_is_charged


def test_growth_goes_to_the_stack_that_touched_the_pages():
    profile = record([build("touch.c")], "-e", "rss", *AT_ANY_COST)
    assert [kind["Type"] for kind in profile.raw["types"]] == ["faults", GROWTH, RESIDENT]
    assert profile.raw["default_type"] == RESIDENT
    assert_growth_is_charged(profile, profile.truth)
    assert profile.sum("faults", "small_pages") == pytest.approx(16384, abs=300)
    small_part = profile.truth["huge_pages"] - profile.truth["in_huge_pages"]
    assert profile.sum("faults", "huge_pages") == pytest.approx(
        profile.truth["in_huge_pages"] / (2 * MIB) + small_part / 4096, abs=300
    )
    assert "probe" not in profile.messages


def test_sampling_does_not_fall_in_step_with_a_loop():
    profile = record([build("touch.c")], "-e", "rss", *AT_ANY_COST)
    first, second = profile.sum(GROWTH, "first_turn"), profile.sum(GROWTH, "second_turn")
    assert first + second == pytest.approx(256 * MIB, rel=0.01)
    assert second / (first + second) == pytest.approx(0.25, abs=0.08)


@pytest.mark.everyday("3.10", "3.13")
@pytest.mark.parametrize("version", ["system", "3.10", "3.13"])
def test_pythons_frames_are_there_for_all_the_growth(version):
    script = """
def keep(): return [str(number) * 3 for number in range(1_500_000)]
def grow():
    text = b""
    for _ in range(64): text += bytes(1 << 20)
kept = keep(); grow()
"""
    python = python_of(version)
    run = tracer("-e", "rss", "-o", "out.pb.gz", "--", python, "-c", script)
    profile = Profile("out.pb.gz", run.stderr)
    in_script = profile.sum(GROWTH, "<module>")
    assert in_script > 100 * MIB and in_script > profile.sum(GROWTH) - 10 * MIB
    assert profile.sum(GROWTH, "_PyEval_EvalFrameDefault") < MIB


def test_growth_from_before_the_interpreter_was_found_is_marked():
    """Behind a wrapper the tracer cannot know the program ahead, and here it is held up."""
    script = "import os; text = b'x' * (30 << 20); os.kill(os.getppid(), 18)"
    wrapper = f'kill -STOP $PPID; exec {SYSTEM_PYTHON} -c "{script}; import time; time.sleep(1)"'
    run = tracer("-e", "rss", "-o", "out.pb.gz", "--", "sh", "-c", wrapper)
    profile = Profile("out.pb.gz", run.stderr)
    whole = [s for s in profile.samples if not s.names[0].startswith("[")]
    assert profile.sum(GROWTH) - sum(s.values[1] for s in whole) > 30 * MIB
    assert profile.having("[unknown script]")
    assert not any(s.has("_PyEval_EvalFrameDefault") for s in whole)


def test_a_peak_between_two_readings_is_seen():
    script = "import time; time.sleep(0.5); b'x' * (40 << 20); time.sleep(0.5)"
    script += "; print(open('/proc/self/status').read())"
    run = tracer("-e", "rss", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-c", script)
    seen = float(re.search(r"resident was seen up to ([\d.]+) MiB", run.stderr)[1])
    assert seen == pytest.approx(number_in(run.stdout, r"VmHWM:\s+N") / 1024, rel=0.02)
