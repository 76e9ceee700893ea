"""Enters and returns that do not pair, with each way of describing a frame."""

import pytest
from harness import assert_most, build
from probing import FRAMES, call_counts, noted, probe, probe_file, script


@pytest.fixture(params=[*FRAMES, "auto, no jump", "hooks, no jump"])
def run(request):
    style, _, no_jump = request.param.partition(", ")

    def run_case(case, source="calc_events.c", *flags):
        program = build(source, *["-DNO_JUMP"] * bool(no_jump), *flags)
        return probe([program, case], *probe_file(FRAMES[style]))

    run_case.is_auto = "auto" in style
    return run_case


def stacks(profile):
    return call_counts(profile, by=lambda sample: " ".join(sample.names))


def assert_nothing_sticks(result, *allowed):
    assert_most(result.cpu.having("outside", "work"), lambda s: script(s) == [], 1)
    assert_most(
        result.cpu.having("after_body"), lambda s: " ".join(script(s)) in ("after", *allowed), 1
    )


@pytest.mark.everyday("auto-plain", "hooks-fortified", "auto, no jump-fortified")
@pytest.mark.parametrize("flags", [(), ("-D_FORTIFY_SOURCE=2",)], ids=["plain", "fortified"])
def test_longjmp(run, flags):
    result = run("jumps", "calc_events.c", *flags)
    assert call_counts(result.calls) == result.truth
    assert stacks(result.calls) == {
        "jumps": 1,
        "jumps inner": 50,
        "jumps middle": 50,
        "jumps middle inner": 50,
        "jumps after": 1,
        "after": 1,
    }
    assert noted(result.messages, "longjmp or an exception") == 150
    assert_nothing_sticks(result, "jumps after")


@pytest.mark.everyday("usdt-auto", "hooks, no jump")
def test_a_jump_that_no_probe_sees(run):
    result = run("unseen_jumps")
    assert stacks(result.calls) == {
        "unseen_jumps": 1,
        "unseen_jumps middle": 100,
        "after": 1,
        "unseen_jumps middle inner": 100,
        "unseen_jumps after": 1,
    }
    assert noted(result.messages, "found to be over") == 200
    assert_nothing_sticks(result, "unseen_jumps after")


@pytest.mark.everyday("auto", "usdt")
def test_cpp_exceptions(run):
    result = run("", "calc_throw.cpp")
    assert call_counts(result.calls) == result.truth
    assert stacks(result.calls)["throws middle inner"] == stacks(result.calls)["throws inner"] == 50
    assert noted(result.messages, "longjmp or an exception") == 150
    assert_nothing_sticks(result, "throws after")


@pytest.mark.everyday("hooks", "auto, no jump")
def test_thread_exit(run):
    result = run("thread_exits")
    assert call_counts(result.calls) == result.truth
    assert stacks(result.calls)["middle inner"] == 20
    assert noted(result.messages, "thread exited") == 40
    assert_nothing_sticks(result, "thread_exits after")


@pytest.mark.everyday("auto", "hooks, no jump")
def test_swapcontext(run):
    result = run("swaps")
    assert stacks(result.calls) == {
        "swaps": 1,
        "swaps after": 6,
        "middle": 1,
        "middle inner": 1,
        "after": 1,
    }
    assert noted(result.messages, "swapcontext") == 12
    assert not noted(result.messages, "no (enter|return)")
    assert_most(result.cpu.having("yield", "work"), lambda s: script(s) == ["middle", "inner"], 1)
    assert_nothing_sticks(result, "swaps after")
    # It is suspended for 0.25 s and works for 0.05.
    assert result.calls.seconds("inner") < result.calls.seconds("swaps", "after") / 2


@pytest.mark.everyday("usdt", "auto, no jump")
def test_recursion_1000_deep(run):
    result = run("recursion")
    assert call_counts(result.calls) == result.truth
    assert max(len(sample.names) for sample in result.calls.samples) == 1000
    assert_most(
        result.cpu.having("recursion", "work"), lambda s: script(s) == ["recursion"] * 1000, 1, 5
    )
    assert_nothing_sticks(result)


@pytest.mark.everyday("hooks", "usdt-auto")
def test_attach_in_the_middle_of_a_call(run):
    result = run("mid_call")
    assert stacks(result.calls) == {"after": 2}
    assert noted(result.messages, "with no enter") == 3
    assert_nothing_sticks(result)


@pytest.mark.everyday("auto", "usdt")
def test_a_return_with_no_enter(run):
    result = run("stray_return")
    assert stacks(result.calls) == {"stray_return": 1, "stray_return after": 2, "after": 1}
    assert noted(result.messages, "with no enter") == (0 if run.is_auto else 1)
    assert_nothing_sticks(result, "stray_return after")


@pytest.mark.everyday("hooks", "usdt-auto")
def test_an_unreadable_name(run):
    result = run("unreadable")
    assert stacks(result.calls)["unreadable [unreadable]"] == 3
    assert noted(result.messages, "could not be read") == 3
    assert result.cpu.share("unreadable", "[unreadable]", "work") > 0.4


@pytest.mark.parametrize("pairing, found, is_noted", [("order", 0.95, False), ("stack", 0.8, True)])
def test_frames_that_outlive_the_native_frame_that_enters_them(pairing, found, is_noted):
    flags = probe_file(FRAMES["hooks"] + f"pairing = {pairing}\n")
    result = probe([build("calc_events.c"), "flat"], *flags)
    assert stacks(result.calls) == {"flat": 1, "flat inner": 10, "after": 1}
    assert_most(result.cpu.having("flat_body"), lambda s: script(s) == ["flat", "inner"], found)
    assert ("pairing = order" in result.messages) == is_noted


def test_the_thread_that_the_probes_are_tied_to_exits():
    result = probe([build("calc_events.c"), "main_thread_exits"], *probe_file(FRAMES["auto"]))
    assert stacks(result.calls) == {"main_thread_exits": 1, "after": 1}
    assert "counts are partial" in result.messages


def test_go_with_moving_stacks_and_panics():
    result = probe([build("goroutines.go")], "--func", "main.descend", "--func", "main.explode")
    del result.truth["sum"]
    assert call_counts(result.calls) == result.truth
    assert noted(result.messages, "with no return") == result.truth["main.explode"]
    assert not noted(result.messages, "with no enter")
    assert max(sample.names.count("main.descend") for sample in result.calls.samples) == 201


def test_go_through_a_probe_file():
    flags = probe_file("[frame down]\nenter = uprobe:main.descend\nreturn = auto\nline = arg0\n")
    result = probe([build("goroutines.go")], *flags)
    assert stacks(result.calls) == {" ".join(["down"] * depth): 40 for depth in range(1, 202)}
