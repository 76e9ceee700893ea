"""A Native Image, against its own exception trace and its own symbols."""

import os
import re
import signal
from pathlib import Path

import pytest
from graal import (
    READ_INPUT,
    WRITE,
    closure_compiler,
    give_script,
    graalvm,
    wait_for_call,
    waiting_compiler,
)
from harness import Attached, Profile, assert_most, sh, spawn, tracer, wait_until
from memory_truth import category, mapped, totals
from scripts import altered_copy

ENTRY_STUB = "com.oracle.svm.core.code.IsolateEnterStub."
UNKNOWN_FORMAT = "has tables in a format that this tracer does not know"


def is_java(frame):
    return frame.file.endswith(".java") or frame.name.startswith("com.oracle.svm.")


def is_whole_and_named(sample):
    """The C library in this image is stripped, and lies only around the Java frames."""
    java = [index for index, frame in enumerate(sample.frames) if is_java(frame)]
    return (
        java
        and not sample.names[0].startswith("[")
        and sample.names[java[0]].startswith(ENTRY_STUB)
        and not any("+0x" in name for name in sample.names[java[0]:java[-1]])
    )


def record_compilation(program=None, seconds=1.5):
    compiler = waiting_compiler(program=program)
    attached = Attached("-p", compiler.pid, "-F", 999, "-d", seconds, "-o", "out.pb.gz")
    give_script(compiler)
    return Profile("out.pb.gz", attached.finish())


def test_stacks_are_whole_and_named():
    profile = record_compilation()
    assert_most(profile.samples, is_whole_and_named, at_least=300)
    assert any("jscomp.parsing.parser.Parser." in name for name in profile.names())
    assert not any("$$Lambda" in name for name in profile.names())
    assert UNKNOWN_FORMAT not in profile.messages


def test_a_stack_equals_the_exception_trace():
    """The compiler blocks in a write to a FIFO. When that fails, it prints the same stack."""
    os.mkfifo("output")
    compiler = waiting_compiler("-O", "WHITESPACE_ONLY", "--js_output_file", "output")
    give_script(compiler)
    with open("output", "rb"):
        wait_for_call(compiler.pid, WRITE)
        tracer("-p", compiler.pid, "-e", "wall", "-d", "100ms", "-o", "out.pb.gz", check=True)
    trace = re.findall(r"\tat (?:[\w.@]+/)?(\S+)\((\S+):(\d+)\)", compiler.stderr.read())[::-1]
    assert len(trace) > 15

    (sample,) = Profile("out.pb.gz").having("java.io.FileOutputStream.writeBytes")
    frames = sample.frames[sample.names.index(trace[0][0]):]
    frames, (native, *in_c) = frames[: len(trace)], frames[len(trace):]
    assert [(frame.name, frame.file, str(frame.line)) for frame in frames] == trace
    assert native.name == "java.io.FileOutputStream.writeBytes" and in_c
    assert len({frame.binary for frame in sample.frames if frame.binary != "[kernel]"}) == 1


def test_a_shared_library_between_c_frames():
    """GraalVM's compiler is such a library. The JVM calls it, and it calls the JVM."""
    home = graalvm()
    library = str(home / "lib/libjvmcicompiler.so")
    jvm = spawn(home / "bin/java", "-XX:-UsePerfData", "-XX:-TieredCompilation", "-Xcomp", "-help")
    wait_until(lambda: library in Path(f"/proc/{jvm.pid}/maps").read_text())
    result = tracer("-p", jvm.pid, "-F", 999, "-d", 0.8, "-o", "out.pb.gz")
    samples = Profile("out.pb.gz", result.stderr).samples
    samples = [s for s in samples if any(frame.binary == library for frame in s.frames)]
    assert_most(samples, lambda s: s.has("start_thread", "CompileBroker::compiler_thread_loop"))

    def calls_the_jvm(sample):
        binaries = [os.path.basename(frame.binary) for frame in sample.frames]
        return "libjvm.so" in binaries[binaries.index("libjvmcicompiler.so"):]

    assert any(map(calls_the_jvm, samples))
    symbols = set(re.findall(r" [tT] (\S+)_[0-9a-f]{40}", sh("nm", library)))
    innermost = [s for s in samples if s.frames[-1].binary == library and is_java(s.frames[-1])]
    innermost = [s for s in innermost if not s.frames[-1].line]  # one with a line may be inlined

    def as_symbol(sample):
        return "_".join(sample.names[-1].split(".")[-2:])

    plain = [s for s in innermost if re.fullmatch(r"[A-Za-z$]+_[A-Za-z]+", as_symbol(s))]
    assert len(plain) > 50
    assert not {as_symbol(sample) for sample in plain} - symbols


@pytest.mark.parametrize(
    "old, new, is_unwound",
    [(b"image code", b"image kode", False), (b".IsolateEnterStub", b".IsolateEnterStab", True)],
)
def test_an_unknown_format_has_no_names(old, new, is_unwound):
    os.chmod(altered_copy(closure_compiler(), "altered", old, new), 0o755)
    profile = record_compilation("./altered", 0.5)
    assert profile.count > 20 and profile.messages.count(UNKNOWN_FORMAT) == 1
    assert not any(is_java(frame) for sample in profile.samples for frame in sample.frames)
    if is_unwound:
        assert_most(profile.samples, lambda s: not s.names[0].startswith("["))
    compiler = waiting_compiler(program="./altered")
    assert UNKNOWN_FORMAT in tracer("doctor", "-p", compiler.pid).stdout


def test_what_reserved_and_committed_the_heap():
    program = closure_compiler()
    attached = Attached("-e", "vmem", "-o", "out.pb.gz", "--", program)
    pid = int(re.search(r"attached to (\d+)", attached.messages)[1])
    attached.process.stdin.write("function f(a) { return a + 1; }\n" * 100000)
    attached.process.stdin.flush()
    wait_for_call(pid, READ_INPUT)
    expected = mapped(pid)
    attached.process.send_signal(signal.SIGINT)
    attached.read_until(lambda line: "keeps running" in line)
    os.kill(pid, signal.SIGKILL)
    profile = Profile("out.pb.gz", attached.finish())
    assert totals(profile) == expected
    assert profile.sum("peak_committed_space") >= expected[1]

    sections = sh("readelf", "-SW", program)
    size = int(re.search(r"\.svm_heap +PROGBITS +\w+ +\w+ +(\w+)", sections)[1], 16)
    heap = [s for s in profile.samples if "isolate" in s.labels["category"]]
    (isolate,) = {sample.labels["category"] for sample in heap}
    assert category(profile, "image heap") == (size, size)
    assert category(profile, isolate)[0] + size == 32 << 30 and category(profile, isolate)[1] > 3e6
    assert all(map(is_whole_and_named, heap))
    assert profile.sum("reserved_space", "com.oracle.svm.core.Isolates.create") > 31 << 30
    main = "com.google.javascript.jscomp.CommandLineRunner.main"
    assert profile.sum("committed_space", main, category=isolate) > 2e6
