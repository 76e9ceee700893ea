"""GraalPy's stacks, contexts and tiers, against its tracebacks, Java's clocks and Truffle's log.

Python takes long to start there, so one process serves all the checks, from cold to warm."""

import re
import signal
from pathlib import Path

import pytest
from graal import GUEST_SCRIPT, ask, start_guests
from harness import Profile, assert_most, line_of, total
from java import thermometer
from scripts import script_frames
from stats import Stats, attach

FUNCTIONS = ["nested", "generated", "recursive", "größe"]
INTERPRETER = re.compile("bytecodeLoop|executeRootNode|PBytecodeRootNode|OptimizedCallTarget")


class Recording:
    def __init__(self, workload, *commands, flags=()):
        attached = attach(workload, "-F", 999, *flags)
        self.answers = [ask(workload, command) for command in commands]
        self.stats = Stats(attached.finish(signal.SIGINT))
        self.profile = Profile("out.pb.gz")
        self.guests = [sample for sample in self.profile.samples if python_frames(sample)]
        self.contexts = sorted(self.stats.process["contexts"], key=lambda c: -c["cpu_ns"])


def python_frames(sample):
    return [frame for frame in sample.frames if frame.file == str(GUEST_SCRIPT)]


def assert_stacks_are(recording, tracebacks):
    """A tick may also come on the way to the function that took the traceback."""

    def without_last_line(calls):
        return (*map(tuple, calls[:-1]), tuple(calls[-1][:2]))

    def stack_of(sample):
        frames = python_frames(sample)
        return without_last_line([(f.name.split(".")[-1], f.first_line, f.line) for f in frames])

    whole = {without_last_line(calls) for calls in tracebacks}
    parts = {without_last_line(c[:depth]) for c in tracebacks for depth in range(1, len(c) + 1)}
    assert whole <= set(map(stack_of, recording.guests))
    assert_most(recording.guests, lambda s: stack_of(s) in parts and s.has("Guests.main"))
    for sample in recording.guests:
        assert stack_of(sample) in parts or any(name.startswith("[un") for name in sample.names)
        assert not any(map(INTERPRETER.search, sample.names))


def assert_shares(recording):
    by_function, by_context, _ = recording.answers[0]
    for name, used in zip(FUNCTIONS, by_function):
        share = total(recording.profile.having(name)) / total(recording.guests)
        assert share == pytest.approx(used / sum(by_function), abs=0.03), name
    told = [context["cpu_ns"] for context in recording.contexts]
    for cpu, used in zip(told, sorted(by_context, reverse=True), strict=True):
        assert cpu / sum(told) == pytest.approx(used / sum(by_context), abs=0.03)
    assert sum(told) == pytest.approx(sum(by_context), rel=0.1)
    for context in recording.contexts:
        assert recording.profile.sum("cpu", context=context["name"]) == context["cpu_ns"]


def compiled_tiers(log):
    """The highest of each function, without loops that were compiled alone."""
    found = re.findall(r"opt done .*<bytecode (\w+) at \w+> .*Tier (\d)", Path(log).read_text())
    return dict(sorted(found))


def is_warm():
    return all(
        compiled_tiers(log).get(name) == tier
        for log, tier in (("first.log", "2"), ("second.log", "1"))
        for name in FUNCTIONS
    )


def check_cold(workload):
    assert not compiled_tiers("first.log")
    cold = Recording(workload, "work 3")
    assert_shares(cold)
    assert thermometer(cold.stats.messages)["interpreted"][0] > 20, cold.stats.messages
    return cold


def check_warm(workload):
    for _ in range(60):
        collections = ask(workload, "work 0.5")[2]
        if is_warm():
            break
    assert is_warm() and "Tier 2" not in Path("second.log").read_text()
    warm = Recording(workload, "work 3", flags=["--stats-interval", "200ms"])
    assert_shares(warm)
    assert warm.answers[0][2] > collections + 5
    assert len({(c["id"], c["serial"]) for c in warm.stats.reports()}) == 2
    assert all(context["heap"]["used_bytes"] > 1e5 for context in warm.contexts)
    tiers = set()
    for context in warm.contexts:
        tier = max(context["tiers"], key=context["tiers"].get)
        own = [s for s in warm.guests if s.labels["context"] == context["name"]]
        assert_most([s for s in own if s.has("burn")], lambda s: s.labels["tier"] == tier)
        # In the last tier the calls are inlined, and cost nothing.
        assert_most(own, lambda s: s.has("burn"), 0.95 if tier == "optimized" else 0.7)
        tiers.add(tier)
    assert tiers == {"baseline", "optimized"}
    return warm


def check_a_loop_that_is_compiled_while_it_runs(workload):
    recording = Recording(workload, "burn_once 1500000", flags=["--frames", "script"])
    assert re.search(r"opt done .*<bytecode burn_once .*<OSR", Path("first.log").read_text())
    optimized = [s for s in recording.guests if s.labels["tier"] == "optimized"]
    assert_most(optimized, lambda s: s.names[0] == "burn_once" and s.names.count("burn_once") == 1)
    calling = recording.profile.having("burn_once", "step")
    assert total(calling) > 0.5 * total(optimized)
    assert_most(calling, lambda s: s.frames[0].line == line_of(GUEST_SCRIPT, "= step("))
    assert not any(f.file.endswith(".java") for s in recording.profile.samples for f in s.frames)


def check_another_language(workload):
    """It runs outside any context."""
    recording = Recording(workload, "other 0.3")
    summing = recording.profile.having("[Guests$Summing]")
    assert_most(summing, lambda s: s.has("Guests.main", "calls <b>", "[Guests$Summing]"))
    assert_most(summing, lambda s: script_frames(s)[-1].name == "[Guests$Summing]")
    unknown = recording.profile.sum("samples", context="[unknown]")
    assert recording.stats.process["counters"]["ticks_in_unknown_context"] == unknown >= 200


def check_a_context_that_takes_anothers_place(workload):
    commands = "work 0.3", "replace 0", "work 0.3"
    recording = Recording(workload, *commands, flags=["--stats-interval", "1m"])
    contexts = {context["id"]: context for context in recording.stats.reports()}.values()
    assert sorted(context["closed"] for context in contexts) == [False, False, True]
    (closed,) = (context for context in contexts if context["closed"])
    working, closing = recording.answers[0][1][1], recording.answers[1]
    assert 0.7 * working < closed["cpu_ns"] < 1.3 * (working + closing)


@pytest.mark.alone
def test_from_cold_to_warm():
    workload = start_guests()
    recordings = check_cold(workload), check_warm(workload)
    check_a_loop_that_is_compiled_while_it_runs(workload)
    check_another_language(workload)
    check_a_context_that_takes_anothers_place(workload)
    tracebacks = ask(workload, "tracebacks 0")
    assert len(tracebacks) == 5
    for recording in recordings:
        assert_stacks_are(recording, tracebacks)
