"""Runtimes that the tracer does not read: each is named, and its own flag gives its code names."""

import json
import os
from pathlib import Path

import pytest
from harness import Profile, installed, require, sh, start, total, tracer

FIBONACCI_IN_JS = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } fib(39);"
FIBONACCI_IN_CSHARP = """class Spin {
    static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    static void Main() { fib(40); }
}"""


def assert_flag_gives_names(command, advice, variables):
    command = ["-F", 500, "-o", "out.pb.gz", "--", *command]
    assert advice in tracer(*command).stderr
    named = tracer(*command, env={**os.environ, **variables})
    profile = Profile("out.pb.gz", named.stderr)
    for pid in {sample.labels["pid"] for sample in profile.samples}:
        for name in (f"perf-{pid}.map", f"perfinfo-{pid}.map"):
            Path("/tmp", name).unlink(missing_ok=True)
    assert total(s for s in profile.samples if "fib" in s.names[-1]) >= 20, named.stderr


def test_erlang():
    Path("spin.erl").write_text(
        "#!/usr/bin/env escript\n-mode(compile).\n"
        "fib(N) when N < 2 -> N; fib(N) -> fib(N - 1) + fib(N - 2).\nmain(_) -> fib(38).\n"
    )
    command = [require("escript"), "spin.erl"]
    assert_flag_gives_names(command, "Erlang with `+JPperf map`", {"ERL_FLAGS": "+JPperf map"})


@pytest.mark.matrix
def test_dotnet(monkeypatch):
    monkeypatch.setenv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
    home = installed("dotnet/lib/dotnet")
    (library,) = home.glob("shared/Microsoft.NETCore.App/*")
    Path("spin.cs").write_text(FIBONACCI_IN_CSHARP)
    framework = {"name": library.parent.name, "version": library.name}
    settings = {"runtimeOptions": {"framework": framework}}
    Path("spin.runtimeconfig.json").write_text(json.dumps(settings))
    compiler = [home / "dotnet", *home.glob("sdk/*/Roslyn/bincore/csc.dll")]
    sh(*compiler, f"-r:{library}/System.Private.CoreLib.dll", "-out:spin.dll", "spin.cs")
    variables = {"DOTNET_PerfMapEnabled": "3"}
    assert_flag_gives_names([home / "dotnet", "spin.dll"], "DOTNET_PerfMapEnabled=3", variables)


@pytest.mark.matrix
def test_deno(monkeypatch):
    monkeypatch.setenv("DENO_NO_UPDATE_CHECK", "1")
    flags = "--perf-basic-prof,--interpreted-frames-native-stack"
    command = [installed("deno/bin/deno"), "eval", FIBONACCI_IN_JS]
    assert_flag_gives_names(command, f"DENO_V8_FLAGS={flags}", {"DENO_V8_FLAGS": flags})


@pytest.mark.matrix
def test_bun_has_no_such_flag(monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    bun = installed("bun/node_modules/@oven/bun-linux-x64/bin/bun")
    workload = start(bun, "-e", "console.log('ready'); process.stdin.resume()")
    assert "Bun has no perf map" in tracer("doctor", "-p", workload.pid).stdout


@pytest.mark.matrix
def test_luajit():
    workload = start(require("luajit"), "-e", "print('ready') io.flush() io.read()")
    assert "-DLUAJIT_USE_PERFTOOLS" in tracer("doctor", "-p", workload.pid).stdout
