"""Names and inlined calls from debug data in other forms, other places, and after the run."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import (
    SYSTEM_PYTHON,
    WORKLOADS,
    Profile,
    assert_most,
    free_port,
    record,
    require,
    sh,
    spawn,
    tracer,
    wait_until,
)

SOURCE = """#include "workload.h"
static inline __attribute__((always_inline)) void folded_in(void) { burn(0.15); }
KEEP static void hidden(void) { folded_in(); }
int main(void) { wait_for_start(); hidden(); return 0; }
"""
CYTHON = """
cdef class Parser:
    def read_all(self):
        return crunch()

cdef long crunch():
    cdef long i, n = 0
    for i in range(50000000):
        n = n * 31 + i
    return n

def first():
    return Parser().read_all()

def fast_zip():
    return first()
"""


def compile_with(*flags, compiler="gcc"):
    Path("program.c").write_text(SOURCE)
    sh(compiler, "-O2", "-g", f"-I{WORKLOADS}", *flags, "-c", "program.c")
    sh(compiler, *flags, "-Wl,--build-id", "program.o", "-o", "program")


def split_off(how="objcopy"):
    Path("symbols/deeper").mkdir(parents=True)
    if how == "objcopy":
        sh("objcopy", "--only-keep-debug", "program", "symbols/deeper/any-name")
    elif how == "eu-strip":
        sh(require("eu-strip"), "-f", "symbols/deeper/any-name", "program")
    else:
        sh("cp", "program", "symbols/deeper/any-name")
    sh("objcopy", "--strip-all", "-R", ".gnu_debuglink", "program")


def assert_inlined_calls(profile):
    assert_most(profile.samples, lambda s: s.has("main", "hidden", "folded_in", "burn"), share=0.9)
    for frame in (sample.frame("folded_in") for sample in profile.having("folded_in", "burn")):
        assert (os.path.basename(frame.file), frame.line) == ("program.c", 2)


@pytest.mark.parametrize("version", ["4", "5"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf(compiler, version):
    compile_with("-gsplit-dwarf", f"-gdwarf-{version}", compiler=compiler)
    assert_inlined_calls(record(["./program"]))


def test_a_pipe_in_place_of_split_dwarf_is_not_opened():
    compile_with("-gsplit-dwarf")
    os.remove("program.dwo")
    os.mkfifo("program.dwo")
    assert record(["./program"]).having("main", "hidden")


@pytest.mark.parametrize("group, is_read", [(0, True), (1, False)])
def test_split_dwarf_that_a_group_could_replace(group, is_read):
    compile_with("-gsplit-dwarf")
    os.chown(".", 0, group)
    os.chmod(".", 0o770)
    assert bool(record(["./program"]).having("folded_in")) == is_read


def test_sections_that_zstd_has_compressed():
    compile_with()
    sh("objcopy", "--compress-debug-sections=zstd", "program")
    assert "ZSTD" in sh("readelf", "-t", "program")
    assert_inlined_calls(record(["./program"]))


@pytest.mark.parametrize("how", ["objcopy", "eu-strip", "unstripped"])
@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-fuse-ld=lld"])
def test_report_names_frames_afterwards(flags, how):
    compile_with(flags)
    split_off(how)
    before = record(["./program"])
    assert "hidden" not in before.names()
    assert "that have no names; give its debug file to `tracer report --symbols`" in before.messages
    result = tracer("report", "out.pb.gz", "--symbols", "symbols", "-o", "named.pb.gz")
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    after = Profile("named.pb.gz")
    assert after.count == before.count
    assert_inlined_calls(after)


def test_report_takes_no_names_from_another_build():
    compile_with()
    split_off()
    compile_with("-O1", "-s")
    record(["./program"])
    result = tracer("report", "out.pb.gz", "--symbols", "symbols", "-o", "named.pb.gz")
    assert "no frame has got a name" in result.stderr
    assert "hidden" not in Profile("named.pb.gz").names()
    missing = tracer("report", "out.pb.gz", "--symbols", "nowhere")
    assert missing.returncode == 1 and "cannot read nowhere" in missing.stderr


def test_debuginfod_is_asked_only_with_the_flag(monkeypatch):
    compile_with()
    split_off()
    # The server listens on every address, so it gets a network of its own.
    port = free_port()
    holder = spawn("unshare", "-n", "sh", "-c", "ip link set lo up && echo && exec cat")
    holder.stdout.readline()
    inside = ["nsenter", "-t", holder.pid, "-n"]
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    server = [require("debuginfod"), "-F", "-p", port, "-d", ":memory:", "symbols"]
    spawn(*inside, *server, stderr=subprocess.DEVNULL)
    refused = tracer("--debuginfod", "--", "true")
    assert refused.returncode == 2 and "DEBUGINFOD_URLS" in refused.stderr
    monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path.cwd() / "probe-cache"))
    Path("probe-cache").mkdir()
    Path("probe-cache/cache_miss_s").write_text("0")
    ask = [*map(str, inside), "debuginfod-find", "debuginfo", "./program"]
    wait_until(lambda: not subprocess.run(ask, capture_output=True).returncode)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path.cwd() / "cache"))

    def run(*arguments):
        result = tracer(*arguments, prefix=inside, input="\n")
        assert result.returncode == 0, result.stderr
        return Profile(arguments[arguments.index("-o") + 1])

    assert "hidden" not in run("-F", 2000, "-o", "bare.pb.gz", "--", "./program").names()
    assert not Path("cache").exists()
    assert_inlined_calls(run("-F", 2000, "-o", "out.pb.gz", "--debuginfod", "--", "./program"))
    assert_inlined_calls(run("report", "bare.pb.gz", "--debuginfod", "-o", "named.pb.gz"))


def test_the_package_that_would_name_hot_frames():
    Path("noise").write_bytes(os.urandom(1 << 20))
    result = tracer("-F", 1000, "-o", "out.folded", "--", require("xz"), "-9", "noise")
    assert "that have no names; install liblzma5-dbgsym or liblzma5-dbg" in result.stderr


@pytest.mark.parametrize("flags", ["-O0", "-O2 -g -fno-ipa-icf"])
def test_cython_functions_have_their_python_names(flags):
    Path("core.pyx").write_text(CYTHON)
    sh(require("cython3"), "-3", "core.pyx")
    include = sh(SYSTEM_PYTHON, "-c", "import sysconfig as s; print(s.get_path('include'), end='')")
    sh("gcc", *flags.split(), "-shared", "-fPIC", f"-I{include}", "core.c", "-o", "core.so")
    script = "import core; print('ready', flush=True); input(); core.fast_zip()"
    samples = record([SYSTEM_PYTHON, "-c", script]).having("crunch")
    wanted = ["fast_zip", "first", "Parser.read_all", "crunch"]
    assert_most(samples, lambda s: [name for name in s.names if name in wanted] == wanted, share=1)
    assert not [name for s in samples for name in s.names if name.startswith("__pyx_p")]
