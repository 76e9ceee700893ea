"""`tracer report` on what other profilers really write."""

import collections
import re
from pathlib import Path

from harness import (
    CACHE,
    SYSTEM_PYTHON,
    Profile,
    build,
    read_folded,
    require,
    require_root,
    sh,
    start,
    unavailable,
)
from reporting import contents, folded_counts, report

MACRO = """
def heavy():
    for number in range(1000000):
        str(number)

def macro():
    heavy()
    native.filegroup(name = "all_files")
"""

SPINNER = """def spin():
    print("ready", flush=True)
    while True:
        sum(range(1000))
spin()
"""


def test_go():
    sh(build("self_profiled.go"))
    for name in ("cpu.pb.gz", "heap.pb.gz"):
        summary = report(name, name, "-o", "twice.pb.gz").stdout
        original, twice = Profile(name), Profile("twice.pb.gz")
        assert contents(twice) == contents(original, original) != {}
        for key in ("types", "period", "period_type"):
            assert twice.raw[key] == original.raw[key]
    assert re.search(r"12\.5 MiB .*  main\.hoard", summary)
    report("cpu.pb.gz", "--group-by", "route", "-o", "out.folded")
    assert max(read_folded("out.folded"), key=lambda row: row[1])[0][0] == "[route: /search]"


def test_bazel(tmp_path):
    require_root()
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "WORKSPACE").touch()
    (workspace / "macro.bzl").write_text(MACRO)
    (workspace / "BUILD").write_text('load(":macro.bzl", "macro")\nmacro()\n')
    sh(
        *("unshare", "--net", require("/usr/bin/bazel"), "--batch"),
        *("--nohome_rc", "--noworkspace_rc", f"--output_user_root={tmp_path}/root"),
        *("query", "//:all_files", "--experimental_repository_disable_download"),
        f"--starlark_cpu_profile={tmp_path}/starlark.gz",
        cwd=workspace,
    )
    summary = report("starlark.gz", "-o", "out.pb.gz").stdout
    original = contents(Profile("starlark.gz"))
    converted = Profile("out.pb.gz")
    assert contents(converted) == {key: 1000 * value for key, value in original.items()}
    assert converted.raw["types"] == [{"Type": "CPU", "Unit": "nanoseconds"}]
    assert converted.having("macro", "heavy", "str") and "%  str  <builtin>" in summary


def test_py_spy():
    require_root()
    py_spy = CACHE / "py-spy/bin/py-spy"
    if not py_spy.exists():
        unavailable("py-spy is not installed; tests/setup.sh needs micromamba for it")
    Path("app.py").write_text(SPINNER)
    workload = start(SYSTEM_PYTHON, "app.py")
    sh(py_spy, "record", "--format=raw", "--duration=1", "--output=raw.txt", "--pid", workload.pid)
    expected = collections.Counter()
    for names, count in read_folded("raw.txt"):
        expected[tuple(name.split(" (")[0] or "[no stack]" for name in names)] += count
    report("raw.txt", "-o", "out.folded", "-o", "out.pb.gz")
    assert folded_counts("out.folded") == expected
    frames = {sample.frame("spin") for sample in Profile("out.pb.gz").having("<module>", "spin")}
    assert ("app.py", 4) in {(Path(frame.file).name, frame.line) for frame in frames}


def test_perfs_stack_collapser():
    require_root()
    perf, program = require("perf"), build("shares.c", "-fno-omit-frame-pointer")
    recording = ["record", "--no-buildid-cache", "--no-bpf-event", "-e", "cpu-clock", "-g"]
    sh(perf, *recording, "-o", "perf.data", "--", program, 0.2, input="\n")
    Path("perf.txt").write_text(sh(perf, "script", "report", "stackcollapse", "--", "--kernel"))
    report("perf.txt", "-o", "out.folded")
    assert sorted(read_folded("out.folded")) == sorted(read_folded("perf.txt"))
    assert any("main" in names for names, _ in read_folded("out.folded"))
