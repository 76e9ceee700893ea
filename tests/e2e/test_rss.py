"""-e rss, against the growth that the workload reads from /proc."""

import pytest
from harness import MIB, build, record
from memory_truth import GROWTH, assert_growth_is_charged


def test_growth_goes_to_the_stack_that_touched_the_pages():
    profile = record([build("touch.c")], "-e", "rss")
    assert [kind["Type"] for kind in profile.raw["types"]] == ["faults", GROWTH]
    assert_growth_is_charged(profile, profile.truth)
    assert profile.sum("faults", "small_pages") == pytest.approx(16384, abs=300)
    small_part = profile.truth["huge_pages"] - profile.truth["in_huge_pages"]
    assert profile.sum("faults", "huge_pages") == pytest.approx(
        profile.truth["in_huge_pages"] / (2 * MIB) + small_part / 4096, abs=300
    )
    assert "probe" not in profile.messages


def test_sampling_does_not_fall_in_step_with_a_loop():
    profile = record([build("touch.c")], "-e", "rss")
    first, second = profile.sum(GROWTH, "first_turn"), profile.sum(GROWTH, "second_turn")
    assert first + second == pytest.approx(256 * MIB, rel=0.01)
    assert second / (first + second) == pytest.approx(0.25, abs=0.08)
