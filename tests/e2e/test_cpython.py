"""CPython: every version against the workload's own clock and tracebacks."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import (
    BUILD,
    PYTHONS,
    ROOT,
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    assert_matches_truth,
    assert_most,
    build,
    conda_python,
    line_of,
    number_in,
    python_of,
    reaches_root,
    record,
    sh,
    start,
    total,
    tracer,
)
from scripts import assert_recycled_functions_keep_their_names

SHARES = WORKLOADS / "python_shares.py"
FRAMES = WORKLOADS / "python_frames.py"


@pytest.fixture(params=["system", *PYTHONS])
def python(request):
    return python_of(request.param)


def script_frames(sample):
    return [list(frame[:4]) for frame in sample.frames if frame.first_line and not frame.binary]


def record_shapes(python, *flags, **options):
    plugin = build("plugin.c", "-shared", "-fPIC")
    return record([python, FRAMES, "shapes", plugin], *flags, **options)


def assert_shapes(profile):
    assert len(profile.truth) == 9
    for name, traceback in profile.truth.items():
        assert_most(
            profile.having(name, "witness", "burn"),
            lambda s: script_frames(s)[:-2] == traceback and reaches_root(s),
            1,
        )
    assert_most(
        profile.having("called_from_c"), lambda s: s.has("shapes", "call_back", "called_from_c"), 1
    )
    assert_most(
        profile.having("plugin_a"),
        lambda s: s.has("<module>", "shapes", "without_gil", "run", "plugin_a"),
        1,
    )
    assert not any(s.has("_PyEval_EvalFrameDefault") for s in profile.having("burn"))


@pytest.mark.everyday("3.8", "3.15")
def test_shares_lines_and_threads(python):
    profile = record([python, SHARES, 2.2], frequency=2500)
    assert_matches_truth(profile)
    assert profile.seconds("sleeper") < 0.004  # it sleeps for 0.4 s
    assert_most(profile.samples, reaches_root, 0.995)

    expected = [
        ["main", str(SHARES), line_of(SHARES, "def main"), line_of(SHARES, "call of large")],
        ["large", str(SHARES), line_of(SHARES, "def large"), line_of(SHARES, "line in large")],
    ]
    assert_most(profile.having("large"), lambda s: script_frames(s)[1:] == expected, 0.95)
    assert {s.labels["thread"] for s in profile.having("large")} == {"MainThread"}
    threads = {(s.labels["tid"], s.labels["thread"]) for s in profile.having("late")}
    assert sorted(name for _, name in threads) == ["première", "作業者"]


@pytest.mark.everyday("3.8", "system", "3.12", "3.14t", "3.15")
def test_stacks_equal_pythons_own_tracebacks(python):
    assert_shapes(record_shapes(python))


@pytest.mark.everyday("3.8", "3.12", "3.15")
def test_ticks_that_fall_as_a_call_begins_or_ends(python):
    profile = record([python, FRAMES, "brief_calls"], "--frames", "script", frequency=5000)
    assert_most(profile.samples, lambda s: s.names[0] != "[truncated]", 1)
    assert_most(profile.samples, lambda s: s.names[0] not in ("[unwind failed]", "<lambda>"), 0.995)
    assert_most(profile.having("brief_calls"), lambda s: len(s.names) <= 3, 1)


@pytest.mark.everyday("3.8", "3.14t", "3.15")
def test_functions_that_are_freed_keep_their_own_names(python):
    assert_recycled_functions_keep_their_names([python, FRAMES], "made_{:02}")


@pytest.mark.everyday("3.8", "3.14t")
@pytest.mark.parametrize("version", ["3.8", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"])
def test_the_shared_library(version):
    prefix = conda_python(version).parents[1]
    program = build(
        "embed_python.c",
        "-fno-pic",
        "-no-pie",
        f"-L{prefix}/lib",
        f"-l:libpython{version}.so.1.0",
        f"-Wl,-rpath,{prefix}/lib",
    )
    assert "COPY" in sh("readelf", "-r", program)
    assert_shapes(record_shapes(program, env={**os.environ, "PYTHONHOME": str(prefix)}))


@pytest.mark.everyday("3.8", "3.15")
@pytest.mark.parametrize("version", ["3.8", "3.10", "3.13", "3.15"])
def test_a_stripped_and_renamed_interpreter(version):
    original = conda_python(version)
    sh("strip", original.resolve(), "-o", "service")
    prefix = original.parents[1]
    environment = {**os.environ, "PYTHONHOME": str(prefix), "LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert_shapes(record_shapes("./service", env=environment))


@pytest.mark.everyday("3.9", "3.15")
@pytest.mark.parametrize("version", ["3.9", "3.11", "3.15"])
def test_deep_script_stacks(version):
    python = conda_python(version)
    whole = record([python, FRAMES, "deep", 1200], "--frames", "script", frequency=199)
    assert_most(
        whole.having("burn"),
        lambda s: s.names[0] == "<module>" and s.names.count("recurse") == 1200,
        1,
    )
    cut = record([python, FRAMES, "deep", 3000], frequency=199)
    assert_most(cut.having("burn"), lambda s: s.names[:2] == ["[truncated]", "recurse"], 1)


def test_a_subinterpreter_runs_under_its_caller():
    profile = record([conda_python("3.14"), FRAMES, "subinterpreter"])
    assert_most(profile.having("inside"), lambda s: s.has("subinterpreter", "inside"), 1)


def test_script_frames_alone():
    profile = record_shapes(SYSTEM_PYTHON, "--frames", "script")
    assert profile.share("<module>", "shapes", "without_gil") > 0.05
    assert not any(frame.binary for sample in profile.samples for frame in sample.frames)


def test_native_frames_alone():
    profile = record_shapes(SYSTEM_PYTHON, "--frames", "native")
    assert profile.share("_PyEval_EvalFrameDefault") > 0.9
    assert not any(script_frames(sample) for sample in profile.samples)
    assert "MainThread" in {sample.labels["thread"] for sample in profile.samples}


def test_forked_children_of_a_command():
    script = (
        "import os, time\n"
        "def child():\n"
        "    while time.process_time() < 1: pass\n"
        "os.wait() if os.fork() else child()"
    )
    result = tracer(
        "-F", 999, "-o", "out.pb.gz", "--", "sh", "-c", 'exec "$0" -c "$1"', SYSTEM_PYTHON, script
    )
    profile = Profile("out.pb.gz")
    assert result.returncode == 0 and profile.share("<module>", "child") > 0.85
    assert {s.labels["process"] for s in profile.having("child")} == {"python3"}


def test_an_interpreter_that_comes_after_the_attach():
    script = "import time\ndef late():\n    while time.process_time() < 2: pass\nlate()"
    shell = ["sh", "-c", 'echo ready; read x; exec "$0" -c "$1"', SYSTEM_PYTHON, script]
    profile = record(shell, frequency=999)
    assert 1.9 <= profile.seconds() <= 2.2
    assert profile.share("<module>", "late") > 0.3
    # Until its walker is loaded, samples have native frames only, and are counted.
    without = total(s for s in profile.having("_PyEval_EvalFrameDefault") if not s.has("late"))
    assert 0 < without <= number_in(profile.messages, "N stacks from before the interpreter")


def assert_refused(profile, reason):
    warnings = [line for line in profile.messages.splitlines() if "warning" in line]
    assert len(warnings) == 1 and reason in warnings[0] and "native frames only" in warnings[0]
    assert profile.share("_PyEval_EvalFrameDefault") > 0.9
    assert not any(script_frames(sample) for sample in profile.samples)
    assert_most(profile.samples, reaches_root)


def test_an_old_version_gives_native_stacks_and_one_warning():
    assert_refused(record([conda_python("3.7"), SHARES, 1]), "3.8 to 3.15")


def test_a_future_version_gives_native_stacks_and_one_warning():
    original = conda_python("3.12")
    shutil.copy(original, "python")
    address = int(re.search(r"(\w+) \w Py_Version", sh("nm", "-D", "python"))[1], 16)
    start, offset = (
        int(number, 16)
        for number in re.search(
            r"\.rodata +\w+ +(\w+) (\w+)", sh("readelf", "-SW", "python")
        ).groups()
    )
    image = bytearray(Path("python").read_bytes())
    image[address - start + offset + 2] = 42
    Path("python").write_bytes(image)
    prefix = original.parents[1]
    environment = {**os.environ, "PYTHONHOME": str(prefix), "LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert_refused(record(["./python", SHARES, 1], env=environment), "CPython 3.42")


@pytest.mark.parametrize("version", [*PYTHONS, "3.15t"])
def test_offsets_equal_those_of_the_headers(version):
    # Any build's headers also describe its free-threaded twin.
    prefix = conda_python(version.replace("3.15t", "3.15")).parents[1]
    free_threaded = version.endswith("t")
    sh(
        "gcc",
        "-w",
        f"-I{next(prefix.glob('include/python3*'))}",
        "-o",
        "headers",
        *["-DPy_GIL_DISABLED=1"] * free_threaded,
        ROOT / "tests/e2e/cpython_layout.c",
    )
    theirs = dict(line.split() for line in sh("./headers").splitlines())
    minor = version.split(".")[1].rstrip("t")
    ours = dict(
        line.split()
        for line in sh(
            BUILD / "tests/unit/print_cpython_layout", minor, int(free_threaded)
        ).splitlines()
    )
    if int(minor) >= 13:  # these come from the binary's own table
        for name in (
            "runtime_interpreters",
            "interpreter_next",
            "interpreter_threads",
            "interpreter_modules",
            "thread_frame",
            "thread_id",
        ):
            del theirs[name]
    assert len(theirs) > 30 and theirs == {name: ours[name] for name in theirs}


@pytest.mark.parametrize("version", ["3.8", "system", "3.14t"])
def test_each_of_many_sleeping_threads_has_its_name_and_its_stack(version):
    python = python_of(version)
    workload = start(python, WORKLOADS / "python_threads.py", 400)
    Attached("-p", workload.pid, "-e", "wall", "-d", "100ms", "-o", "out.pb.gz").finish()
    waiting = Profile("out.pb.gz").having("work")
    numbers = {s.labels["tid"]: s.labels["thread"].split()[0] for s in waiting}
    assert set(numbers.values()) == {f"Thread-{number}" for number in range(1, 401)}
