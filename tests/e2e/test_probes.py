"""Interpreters that a probe file or tracer.h describes."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import (
    ROOT,
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    build,
    line_of,
    record,
    release,
    require,
    sh,
    start,
    total,
    tracer,
    unavailable,
)
from probing import CONTEXTS, FRAMES, call_counts, noted, probe, probe_file, script

EXAMPLES = ROOT / "docs/probes"
ACTORS = (
    FRAMES["hooks"]
    + CONTEXTS
    + """
[counter results]
at = uprobe:calc_send
add = retval
"""
)


def assert_actors(profile, truth, messages):
    def share(key, value):
        return total(s for s in profile.samples if s.labels.get(key) == value) / in_contexts

    # Both sides are shares, as the two clocks disagree about time that a hypervisor takes.
    in_contexts = total(s for s in profile.samples if s.labels.get("context") in truth)
    used = sum(truth.values()) - truth["gc"]

    for name, seconds in truth.items():
        key = "phase" if name == "gc" else "context"
        assert share(key, name) == pytest.approx(seconds / used, abs=0.02)
    for name in ("red", "green", "blue", "nested"):
        samples = [s for s in profile.having("work") if s.labels.get("context") == name]
        assert len({s.labels["tid"] for s in samples}) == 6
        assert_most(
            samples,
            lambda s: s.has(f"{name}_life", "calc_collect", "work")
            if s.labels.get("phase")
            else script(s) == [f"{name}_life", "behave"],
            1,
        )
    assert_most(
        profile.having("outside", "work"),
        lambda s: script(s) == [] and not {"context", "phase"} & set(s.labels),
        1,
    )
    assert re.search(r"red, heap seen up to 9\.0 MiB", messages)
    assert re.search(r"^ +120  messages", messages, re.M)


def test_contexts_phases_and_counters_from_a_probe_file():
    result = probe([build("calc_contexts.c")], *probe_file(ACTORS), same_output=False)
    assert_actors(result.cpu, result.truth, result.messages)
    assert re.search(r"^ +240  results", result.messages, re.M)
    assert noted(result.messages, "context closed") == 1
    by_context = call_counts(result.calls, by=lambda s: (s.labels.get("context"), s.names[-1]))
    assert by_context[("green", "behave")] == by_context[("nested", "behave")] == 10


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("clang", ("-flto", "-fuse-ld=lld", "-Wl,--gc-sections")),
        ("gcc", ("-static", "-flto")),
    ],
)
def test_contexts_phases_and_counters_from_the_header(compiler, flags):
    profile = record([build("calc_contexts.c", "-DWITH_HEADER", *flags, compiler=compiler)])
    assert_actors(profile, profile.truth, profile.messages)
    frame = profile.having("behave", "work")[0].frame("behave")
    assert (frame.file, frame.first_line, frame.line) == (
        "script.calc",
        line_of(WORKLOADS / "calc_contexts.c", "FUNCTION(behave)"),
        77,
    )


@pytest.mark.parametrize("style", FRAMES)
def test_coroutines_take_their_frames_from_thread_to_thread(style):
    flags = probe_file(
        FRAMES[style] + "[context]\nenter = uprobe:calc_resume\nreturn = uprobe:calc_suspend\n"
        "close = uprobe:calc_destroy\nid = arg0\nname = str(u64(arg0))\n"
    )
    result = probe([build("calc_coroutines.c")], *flags)
    assert call_counts(result.calls, by=lambda s: (s.labels.get("context"), *s.names)) == {
        **{(name, "life"): 1 for name in ("first", "second")},
        **{(name, "life", "step"): 5 for name in ("first", "second")},
        (None, "after"): 1,
    }
    steps = result.cpu.having("step_body", "work")
    assert_most(steps, lambda s: script(s) == ["life", "step"] and "context" in s.labels, 1)
    assert len({sample.labels["tid"] for sample in steps}) == 3
    assert_most(result.cpu.having("outside"), lambda s: "context" not in s.labels, 1)
    assert not noted(result.messages, "with no (enter|return)")


def test_script_frames_lie_among_the_native_ones():
    profile = probe([build("calc_events.c"), "jumps"], *probe_file(FRAMES["auto"])).cpu
    assert_most(
        profile.having("jumps", "work"),
        lambda s: s.has("_start", "main", "jumps", "after", "after_body", "work")
        and not s.has("calc_call"),
        1,
    )
    frame = profile.having("after")[0].frame("after")
    assert (frame.file, frame.line) == (
        "script.calc",
        line_of(WORKLOADS / "calc.h", "FUNCTION(after)"),
    )


def test_a_context_with_no_name_and_no_return():
    flags = probe_file(FRAMES["auto"] + "[context]\nenter = uprobe:calc_resume\nid = arg0\n")
    result = probe([build("calc_contexts.c")], *flags, same_output=False)
    # A tick inside the probe that switches contexts may fall between the two.
    labels = {sample.labels["context"] for sample in result.cpu.having("behave", "work")}
    assert len(labels) == 4 and all(re.fullmatch("0x[0-9a-f]+", label) for label in labels)


@pytest.mark.parametrize("is_findable", [True, False])
def test_a_library_that_is_loaded_later(is_findable):
    folder = Path("." if is_findable else "hidden")
    folder.mkdir(exist_ok=True)
    library = shutil.copy(
        build("calc_library.c", "-shared", "-fPIC"), folder.resolve() / "libcalc.so"
    )
    flags = probe_file("[runtime]\nbinary = libcalc.so\n" + FRAMES["usdt"])
    result = probe([build("plugin_host.c"), library, library], *flags, same_output=False)
    assert result.cpu.share("main", "in_library", "work") > 0.85
    assert ("partial" in result.messages) != is_findable
    assert call_counts(result.calls)["in_library"] >= (20 if is_findable else 17)


@pytest.mark.parametrize("layout", ["noseparate-code", "separate-loadable-segments"])
def test_a_semaphore_that_the_kernel_cannot_raise_at_a_launch_is_reported(layout):
    command = ["--", build("calc_events.c", "-fuse-ld=lld", f"-Wl,-z,{layout}"), "inner"]
    result = tracer(*probe_file(FRAMES["usdt"]), "-e", "calls", "-o", "out.pb.gz", *command)
    has_fired = bool(Profile("out.pb.gz").samples)
    assert has_fired == (layout == "separate-loadable-segments")
    assert ("with a semaphore" in result.stderr) != has_fired


def test_a_library_that_never_comes_is_reported():
    result = tracer(*probe_file("[runtime]\nbinary = libnever.so\n" + FRAMES["auto"]), "--", "true")
    assert "calc_call was never probed" in result.stderr and "libnever.so" in result.stderr


def test_the_header_in_a_stripped_binary_shows_a_late_attach_the_whole_stack():
    sh("strip", build("calc_events.c", "-DWITH_HEADER"), "-o", "program")
    workload = start("./program", "mid_call")
    attached = Attached("-p", workload.pid, "-F", 1999, "-o", "out.pb.gz")
    release(workload)
    profile = Profile("out.pb.gz", attached.finish())
    assert "tracer.h" in profile.messages and "probe" not in profile.messages
    assert profile.share("mid_call", "after") == pytest.approx(1 / 3, abs=0.1)


def test_the_header_1000_deep_and_after_threads_that_exit():
    program = build("calc_events.c", "-DWITH_HEADER")
    deep = record([program, "recursion"], frequency=499)
    assert_most(deep.having("recursion", "work"), lambda s: script(s) == ["recursion"] * 1000, 1)
    assert_most(
        record([program, "thread_exits"]).having("after_body"),
        lambda s: script(s) in (["after"], ["thread_exits", "after"]),
        1,
    )


@pytest.mark.parametrize("frames", ["mixed", "script"])
def test_the_header_in_a_stripped_library_under_python(frames):
    sh("strip", build("calc_library.c", "-shared", "-fPIC", "-DWITH_HEADER"), "-o", "libcalc.so")
    code = (
        "import ctypes; print('ready', flush=True); input()\n"
        "def caller(): ctypes.CDLL('./libcalc.so').run(ctypes.c_double(.4))\ncaller()"
    )
    profile = record([SYSTEM_PYTHON, "-c", code], "--frames", frames)
    assert profile.share("<module>", "caller", "in_library") > 0.9
    assert bool(profile.having("calc_call")) == (frames == "mixed")


def test_a_child_can_use_the_header_whatever_its_parents_threads_were_doing():
    sh(build("forks_beside_contexts.c"))


@pytest.mark.parametrize(
    "command",
    [
        "gcc -x c -std=c99",
        "clang -x c -std=c11",
        "g++ -x c++ -std=c++11",
        "clang++ -x c++ -std=c++17",
        "musl-gcc -x c",
    ],
)
def test_the_header_compiles_cleanly_in_two_files_of_one_program(command):
    Path("a").write_text(
        '#include "tracer.h"\nvoid b(void);\n'
        "int main(void) { b(); return (int)tracer_depth() - 1; }\n"
    )
    Path("b").write_text('#include "tracer.h"\nvoid b(void) { tracer_push("b", NULL, 0); }\n')
    compiler, *flags = command.split()
    sh(
        require(compiler),
        *flags,
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Wshadow",
        "-Wconversion",
        "-Werror",
        f"-I{ROOT / 'include'}",
        "a",
        "b",
        "-o",
        "program",
    )
    sh("./program")


def test_a_newer_layout_is_refused_with_a_warning():
    image = build("calc_events.c", "-DWITH_HEADER").read_bytes()
    Path("program").write_bytes(image.replace(b"\1\0\0\0tracer\0", b"\x63\0\0\0tracer\0"))
    os.chmod("program", 0o755)
    profile = record(["./program", "recursion"])
    assert "newer layout" in profile.messages and "recursion" not in profile.names()


@pytest.mark.parametrize(
    "example, interpreter, source, others",
    [
        ("tcl", "tclsh8.6", "script.tcl", {"main fails": 10}),
        (
            "perl",
            "/usr/bin/perl",
            "script.pl",
            {"main fails": 10, "main fails thrower": 10, "main compare": 10},
        ),
        ("bash", "/bin/bash", "script.bash", {"main fails": 10}),
    ],
)
def test_the_documented_probe_files(example, interpreter, source, others):
    if example == "perl" and "v5.36" not in sh(interpreter, "-v"):
        unavailable("the example has the offsets of Perl 5.36")
    result = probe(
        [require(interpreter), WORKLOADS / source], "--probes", EXAMPLES / f"{example}.ini"
    )
    assert call_counts(result.calls, by=lambda s: " ".join(s.names)) == {
        "main": 1,
        "main large": 10,
        "main large burn": 10,
        "main small": 10,
        "main small burn": 10,
        **others,
    }
    assert result.cpu.share("main", "large", "burn") == pytest.approx(0.75, abs=0.12)
    assert result.cpu.share("main", "burn") > 0.9
    assert not noted(result.messages, "with no enter|could not be read")


def test_cpython_through_its_tracepoints_agrees_with_the_walker():
    if "function__entry" not in sh("readelf", "-n", SYSTEM_PYTHON):
        unavailable("this python3 has no function tracepoints")
    # The profile function is what makes 3.11 fire its entry tracepoint.
    command = [
        SYSTEM_PYTHON,
        "-c",
        "import runpy, sys, threading; del sys.argv[0];"
        "sys.setprofile(slice); threading.setprofile(slice); runpy.run_path(sys.argv[0])",
        WORKLOADS / "python_shares.py",
        1.5,
    ]
    walked = record(command)
    probed = probe(command, "--probes", EXAMPLES / "cpython.ini", same_output=False)
    for names in (["main", "large"], ["main", "small"], ["run", "late"]):
        assert probed.cpu.share(*names) == pytest.approx(walked.share(names[-1]), abs=0.03)
    assert_most(probed.cpu.having("large"), lambda s: script(s) == ["main", "large"], 1)
    assert call_counts(probed.calls)["sleeper"] == 4
    assert "première" in {sample.labels["thread"] for sample in probed.cpu.samples}


def test_the_tutorial_works_by_both_routes():
    page = (ROOT / "docs/your-interpreter.md").read_text()
    shutil.copy(ROOT / "docs/probes/calc.c", ".")
    shutil.copy(ROOT / "docs/probes/calc.ini", ".")
    assert Path("calc.ini").read_text() in page
    for route, flags in (("probes", []), ("header", ["-DUSE_TRACER_H", f"-I{ROOT / 'include'}"])):
        sh("gcc", "-O2", "-Wall", "-Wextra", "-Werror", *flags, "calc.c", "-o", "calc")
        result = tracer(
            "-F", 999, "-o", "out.pb.gz", *["--probes", "calc.ini"] * (not flags), "--", "./calc"
        )
        profile = Profile("out.pb.gz")
        assert result.returncode == 0, route
        assert profile.share("program", "report", "crunch") == pytest.approx(0.25, abs=0.1)
        assert profile.share("program", "simulate", "crunch") == pytest.approx(0.75, abs=0.1)
