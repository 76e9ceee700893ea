"""Stacks in files that the tracer meets for the first time while it records."""

from pathlib import Path

from harness import Profile, assert_most, reaches_root, require, sh, tracer


def record_command(*command, frequency):
    result = tracer("-F", frequency, "-o", "out.pb.gz", "--", *command)
    assert result.returncode == 0, result.stderr
    return Profile("out.pb.gz", result.stderr)


def is_whole(sample):
    """A process that is exiting has only the kernel's frames."""
    return reaches_root(sample) or all(frame.binary == "[kernel]" for frame in sample.frames)


def test_a_process_that_comes_and_goes_while_a_large_file_is_loaded():
    compiler = sh(require("g++"), "-print-prog-name=cc1plus").strip()
    script = f"""{compiler} -quiet -o /dev/null </dev/null &
        sleep 0.01; {require("mawk")} 'BEGIN {{ for (i = 0; i < 1000000; i++); }}'; wait"""
    profile = record_command("sh", "-c", script, frequency=4000)
    brief = [sample for sample in profile.samples if sample.labels["process"] == "mawk"]
    assert_most(brief, is_whole, share=0.95)


def test_a_build_of_two_seconds(monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    function = "int f{0}(int n) {{ return n > {0} ? f{0}(n - 1) * f{0}(n - 2) : n * {0}; }}\n"
    objects = [f"part{number}.o" for number in range(12)]
    for name in objects:
        Path(name).with_suffix(".c").write_text("".join(map(function.format, range(4))))
    profile = record_command(require("make"), "-sj2", "CFLAGS=-O2", *objects, frequency=999)
    assert len({s.labels["pid"] for s in profile.samples if s.labels["process"] == "cc1"}) == 12
    assert_most(profile.samples, is_whole, share=0.995, at_least=500)
