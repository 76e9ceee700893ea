"""Go programs, stripped, against Go's own tracebacks and its own profiler."""

import pytest
from go import SHAPES, build
from harness import SYSTEM_PYTHON, WORKLOADS, Profile, assert_most, line_of, record, total

VERSIONS = ["1.18", "system", "1.20", "1.21", "1.22", "1.23", "1.24", "1.25", "1.26"]
THROUGH_C = ["main.outerGo", "runtime.cgocallback", "main.calledBack"]
ROOTS = [f"runtime.{name}" for name in "goexit mcall morestack mstart clone rt0_go".split()]


def each_version(test):
    marks = [pytest.mark.everyday("system", "1.26"), pytest.mark.parametrize("version", VERSIONS)]
    return marks[0](marks[1](test))


def assert_roots(profile):
    """A process that is exiting has only the kernel's frames."""
    assert_most([s for s in profile.samples if not s.has("do_exit")], lambda s: s.names[0] in ROOTS)


def assert_traceback(profile):
    """Names, files and lines, inlined calls included."""
    truth = [tuple(row) for row in profile.truth["traceback"][::-1]]
    leaf = ("main.frameless", str(SHAPES))
    samples = [s for s in profile.having(truth[2][0], "main.worker.method") if s.has(leaf[0])]
    assert_most(
        [s for s in samples if s.frames[2].line == truth[2][2]],
        lambda s: [(f.name, f.file, f.line) for f in s.frames[: len(truth)]] == truth
        and s.frames[len(truth)][:2] == leaf,
        share=1,
    )
    hot = line_of(SHAPES, "// hot")
    assert_most(samples, lambda s: abs(s.frame(leaf[0]).line - hot) <= 1)


@each_version
def test_stacks_across_the_runtimes_switches(version):
    profile = record([build(version), "switches"])
    assert_traceback(profile)
    assert_roots(profile)
    assert not [name for name in profile.names() if name.startswith("go_shapes+")]
    growing = profile.having("runtime.newstack", "runtime.copystack")
    assert_most(growing, lambda s: s.has("runtime.goexit"))
    assert_most(profile.having("runtime.sigpanic"), lambda s: s.has("main.main", "main.faults"))
    in_vdso = [s for s in profile.samples if any(f.binary == "[vdso]" for f in s.frames)]
    assert total(s for s in in_vdso if s.has("main.main", "main.readsClock")) >= 20
    assert_most(in_vdso, lambda s: s.names[0] in ROOTS)
    assert_most(profile.having("runtime.gcDrain"), lambda s: s.labels.get("phase") == "gc", share=1)
    assert_most(profile.having("main.frameless"), lambda s: "phase" not in s.labels, share=1)


@each_version
def test_goroutines_and_their_own_labels(version):
    profile = record([build(version), "labels"])
    wanted = {
        "first": {"route": "/search"},
        "second": {"route": "<b>\n", "go_thread": "its own", "thread": "go_shapes"},
        "many": {f"key{i}": str(i) for i in range(20)},
        "long": {"go_labels": "[truncated]"},
    }
    samples = profile.having("main.frameless")
    assert {s.labels["task"] for s in samples} == set(profile.truth.values())
    for name, labels in wanted.items():
        own = [s for s in samples if s.labels["task"] == profile.truth[name]]
        assert_most(own, lambda s: {**labels, "name": name}.items() <= s.labels.items(), share=1)
        assert all(("go_labels" in s.labels) == (name == "long") for s in own)


@pytest.mark.alone
@pytest.mark.everyday("system")
@pytest.mark.parametrize("version", VERSIONS)
def test_shares_are_those_of_its_own_profiler(version):
    def shares(amount_of):
        amounts = [amount_of(f"main.{name}") for name in ("heavy", "light", "readsClock")]
        return [amount / sum(amounts) for amount in amounts]

    # Go takes only 400 samples. A run in which those miss the kernel's own figures is void.
    for _ in range(5):
        profile = record([build(version), "shares"])
        theirs = shares(Profile("own.pb.gz").share)
        if theirs == pytest.approx(shares(profile.truth.get), abs=0.01):
            break
    assert shares(profile.share) == pytest.approx(theirs, abs=0.02)
    assert_roots(profile)


@pytest.mark.everyday("system-exe")
@pytest.mark.parametrize("mode", ["exe", "pie"])
@pytest.mark.parametrize("version", VERSIONS)
def test_calls_between_go_and_c(version, mode):
    profile = record([build(version, WORKLOADS / "go_calls_c.go", mode)])
    chain = ["runtime.goexit", "main.main", *THROUGH_C]
    assert_most(profile.having("main.innerGo"), lambda s: s.has(*chain) and s.labels["task"] == "1")
    assert_most(profile.having("main._Cfunc_inner_c"), lambda s: s.has(*chain), at_least=200)
    assert_most(profile.samples, lambda s: not s.names[0].startswith("["))


@pytest.mark.matrix
@pytest.mark.parametrize("version", VERSIONS)
def test_a_position_independent_program(version):
    assert_traceback(record([build(version, mode="pie"), "switches"]))


@pytest.mark.everyday("system")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_library_that_another_program_loads(version):
    library = build(version, WORKLOADS / "go_calls_c.go", "c-shared")
    script = f"import ctypes\ndef host(): ctypes.CDLL('{library}').fromLibrary()\nhost()"
    profile = record([SYSTEM_PYTHON, "-c", script])
    chain = ["host", "main.fromLibrary", *THROUGH_C]
    assert_most(profile.having("main.innerGo"), lambda s: s.has(*chain) and "task" in s.labels)
    assert_most(profile.having("main._Cfunc_inner_c"), lambda s: s.has(*chain), at_least=200)
