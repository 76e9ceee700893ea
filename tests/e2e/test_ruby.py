"""Ruby: every version against its own backtraces and clocks, with and without YJIT."""

import os

import pytest
from backtraces import assert_stacks_are_rubys
from harness import WORKLOADS, Profile, assert_most, installed, line_of, record, ruby_of, sh, tracer
from scripts import (
    assert_native_with_one_warning,
    assert_recycled_functions_keep_their_names,
    assert_shares,
    record_midway,
)
from stats import watch

SCRIPT = WORKLOADS / "script.rb"
VERSIONS = ["system", "3.2", "3.3", "3.4", "4.0"]
YJIT = ["--yjit", "--yjit-call-threshold=1"]


def command(variant):
    version, _, jit = variant.partition("+")
    return [ruby_of(version), *(YJIT if jit else []), SCRIPT]


@pytest.mark.everyday("system", "4.0", "system+yjit", "4.0+yjit")
@pytest.mark.parametrize("variant", VERSIONS + ["system+yjit", "3.3+yjit", "3.4+yjit", "4.0+yjit"])
def test_stacks_equal_rubys_own_backtraces(variant):
    profile = record([*command(variant), "shapes"])
    assert_stacks_are_rubys(profile, variant)
    assert_most(profile.having("Object#burn"), lambda s: not s.has("[unwind failed]"))
    for names in (
        ["Shop::Cart#blocks", "Array#each", "block in Shop::Cart#blocks", "Enumerable#each_slice"],
        ["Shop::Cart.on_class"],
        ["Greeting.on_module"],
        ["Greeting#mixed_in"],
        ["anonymous"],
    ):
        assert profile.having("<main>", *names, "Object#witness"), names
    assert {s.labels["thread"] for s in profile.having("Object#burn")} == {
        "main",
        "a worker with a long name",
    }


@pytest.mark.everyday("system", "4.0+yjit")
@pytest.mark.parametrize("variant", ["system", "4.0", "4.0+yjit"])
def test_shares_and_the_current_line(variant):
    profile = assert_shares(command(variant), "<main>")
    spinning = profile.having("Object#spin")
    assert_most(
        spinning, lambda s: s.frame("Object#spin").first_line == line_of(SCRIPT, "def spin"), 1
    )
    assert_most(spinning, lambda s: s.names[-1] == "Object#spin", 0.5)
    lines = [line_of(SCRIPT, "hot line"), *([0] if "yjit" in variant else [])]
    assert_most(spinning, lambda s: s.frame("Object#spin").line in lines, 0.95)
    tier = "optimized" if "yjit" in variant else "interpreted"
    assert_most(spinning, lambda s: s.labels["tier"] == tier)
    assert ("tier of the scripts" in profile.messages) == ("yjit" in variant)


@pytest.mark.parametrize("version", ["system", "4.0"])
def test_methods_that_are_collected_keep_their_own_names(version):
    assert_recycled_functions_keep_their_names(command(version), "made_{:02}")


@pytest.mark.everyday("system", "4.0")
@pytest.mark.parametrize("version", ["system", "3.3", "4.0"])
def test_the_collectors_phases(version):
    profile = record([*command(version), "collect"])
    mark, sweep = (profile.sum("cpu", phase=phase) / 1e9 for phase in ("gc_mark", "gc_sweep"))
    assert mark + sweep == pytest.approx(profile.truth["time"], rel=0.1)
    assert min(mark, sweep) > 0.01
    if version != "system":
        assert mark == pytest.approx(profile.truth["marking_time"], rel=0.15)


@pytest.mark.everyday("system", "4.0")
@pytest.mark.parametrize("version", ["system", "3.3", "4.0"])
def test_ractors_are_contexts(version):
    stats = watch([*command(version), "ractors"], "-F", 2000)
    for name, seconds in (("first", 0.6), ("second", 0.3)):
        assert stats.context(name)["kind"] == "ractor"
        stats.assert_share(stats.context(name)["cpu_ns"], seconds)
    assert_most(
        Profile("out.pb.gz").having("Object#burn"),
        lambda s: s.labels["context"] in ("first", "second"),
        1,
    )


@pytest.mark.everyday("system", "4.0")
@pytest.mark.parametrize("version", ["system", "3.2", "4.0"])
def test_waiting_for_the_global_lock(version):
    profile = record([*command(version), "contend"], "-e", "wall")
    assert profile.sum("wall", "Object#burn", state="gil") / 1e9 > 0.4
    assert profile.sum("wall", "Thread#join", state="blocked") / 1e9 > 0.7


def test_a_launched_command():
    result = tracer("-F", 1000, "-o", "out.pb.gz", "--", *command("system"), "shares", 0.3)
    assert result.returncode == 0, result.stderr
    assert Profile("out.pb.gz").seconds("<main>", "Object#large") > 0.13


def test_a_library_with_no_symbols():
    real = installed("ruby-4.0/lib")
    os.mkdir("lib")
    os.symlink(real / "ruby", "lib/ruby")  # it looks for its own files beside its library
    sh("strip", "-o", "lib/libruby.so", real / "libruby.so")
    variables = [f"LD_PRELOAD={os.path.abspath('lib/libruby.so')}", f"LD_LIBRARY_PATH={real}"]
    profile = record_midway(["env", *variables, *command("4.0"), "deep", 40])
    assert not any("ruby-4.0/lib" in f.binary for s in profile.samples for f in s.frames)
    assert_most(profile.samples, lambda s: s.names.count("Object#down") == 40, 1)
    assert_most(profile.samples, lambda s: s.names[-1] == "Object#spin", 0.5)


def test_an_unknown_version_gives_native_stacks():
    profile = record_midway([ruby_of("2.7"), "-e", "puts 'ready'; $stdout.flush; loop {}"])
    assert_native_with_one_warning(profile, "is not a version that this tracer knows")
