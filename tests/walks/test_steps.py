"""At each instruction of a call, a return and an exception, a walk gives the runtime's own stack or
a marker, and never a wrong frame."""

import re
import zipfile
from pathlib import Path

import pytest
from graal import waiting_compiler
from harness import (
    BUILD,
    PYTHONS,
    build,
    conda_python,
    installed,
    lua_of,
    made_once,
    php_of,
    python_of,
    require,
    ruby_of,
)
from java import JDKS, jdk
from node import VERSIONS as NODES
from node import node
from stepping import (
    STEPS,
    Script,
    assert_native_stacks,
    compiled,
    describe,
    step_through,
    steps_of,
)

RUBIES = ["system", "3.2", "3.3", "3.4", "4.0"]
PHP_JIT = ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=8M"]
PHP_JIT += ["-dopcache.file_update_protection=0"]
LANDING_STEPS = 60
LEAN_JVM = ["-XX:-UsePerfData", "-XX:+UseSerialGC", "-Xbatch"]
JVM_TIERS = {
    "interpreted": ["-Xint"],
    "c1": ["-XX:TieredStopAtLevel=1", "-XX:-Inline"],
    "c2": ["-XX:-TieredCompilation", "-XX:CompileThreshold=500", "-XX:-Inline"],
    # Calls go from compiled code to the interpreter and back, through adapters.
    "mixed": [
        "-XX:TieredStopAtLevel=1",
        "-XX:-Inline",
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=exclude,Steps::middle",
    ],
}
NODE_TIERS = {
    "interpreted": ["--no-opt", "--no-sparkplug", "--no-maglev"],
    "baseline": ["--no-opt", "--sparkplug", "--always-sparkplug", "--no-maglev"],
    "maglev": ["--maglev", "--no-opt", "--no-sparkplug", "--no-concurrent-recompilation"],
    "turbofan": ["--no-maglev", "--no-sparkplug", "--no-concurrent-recompilation"],
}


def assert_exact(script, *command):
    noted, runs = step_through(*command)
    assert_native_stacks(runs)
    script.assert_stacks(noted, runs)
    return runs


def is_in_generated_code(run):
    return not Path(run["file"]).is_file() and run["file"] != "[vdso]"


@pytest.mark.everyday("g++")
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_native_code_and_the_header(compiler):
    noted, runs = step_through(build("steps/steps.cpp", compiler=compiler))
    Script("steps.cpp").assert_stacks(noted, runs)
    # To land an exception, libgcc overwrites the registers and the return address that its frame
    # has saved, and its tables do not tell. It does that three times here.
    landing = [run for run in runs if run["native"] == "wrong" and "/libgcc_s" in run["file"]]
    assert sum(run["steps"] for run in landing) <= 3 * LANDING_STEPS
    assert_native_stacks([run for run in runs if run not in landing])


@pytest.mark.parametrize("version", ["system", *PYTHONS])
def test_cpython(version):
    python = python_of(version)
    assert_exact(Script("steps.py"), python, "-S", STEPS / "steps.py")


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_cpythons_compiled_code(version, monkeypatch):
    monkeypatch.setenv("PYTHON_JIT", "1")
    script = Script("steps_hot.py")
    noted, runs = step_through(conda_python(version), script.path)
    assert_native_stacks(runs)
    script.assert_any_order(noted, runs)
    assert any(map(is_in_generated_code, runs))


@pytest.mark.parametrize("version", ["5.1", "5.3", "5.4", "5.5"])
def test_lua(version):
    lua = lua_of(version)
    assert_exact(Script("steps.lua", lambda frame: frame[2]), lua, STEPS / "steps.lua")


@pytest.mark.parametrize("variant", RUBIES + ["system+yjit", "3.3+yjit", "3.4+yjit", "4.0+yjit"])
def test_ruby(variant):
    version, _, jit = variant.partition("+")
    ruby = ruby_of(version)
    flags = ["--yjit", "--yjit-call-threshold=1"] if jit else []
    script = Script("steps.rb", lambda frame: re.sub(r"\w+#", "", frame[0]), "#===$")
    assert_exact(script, ruby, "--disable-gems", *flags, script.path)


@pytest.mark.parametrize("jit", ["interpreted", "jit"])
@pytest.mark.parametrize("version", ["system", "8.5"])
def test_php(version, jit):
    php = php_of(version)
    flags = PHP_JIT + ["-dzend_extension=opcache"] * (version == "system") if jit == "jit" else []
    runs = assert_exact(Script("steps.php"), php, "-n", *flags, STEPS / "steps.php")
    assert any(map(is_in_generated_code, runs)) == (jit == "jit")


@pytest.mark.parametrize("tier", JVM_TIERS)
@pytest.mark.parametrize("version", JDKS)
def test_hotspot(version, tier):
    """Its interpreter calls without call instructions, so only Java's own stacks can judge."""
    java = [jdk(version) / "bin/java", *LEAN_JVM, *JVM_TIERS[tier]]
    noted, runs = step_through(*java, "-cp", compiled("Steps", jdk("11")), "Steps", 3000)
    Script("Steps.java", lambda frame: frame[0].split(".")[-1]).assert_stacks(noted, runs)


@pytest.mark.everyday("21-mixed-0", "25-c2-200")
@pytest.mark.parametrize("depth", [0, 200])
@pytest.mark.parametrize("tier", JVM_TIERS)
@pytest.mark.parametrize("version", ["21", "25"])
def test_hotspots_frames_in_the_heap(version, tier, depth):
    exports = ["--add-exports=java.base/jdk.internal.vm=ALL-UNNAMED"]
    flags = [flag.replace("Steps", "Yields") for flag in JVM_TIERS[tier]]
    path = compiled("Yields", jdk("21"), flags=exports)
    java = [jdk(version) / "bin/java", *exports, *LEAN_JVM, *flags]
    noted, runs = step_through(*java, "-cp", path, "Yields", 3000, depth)
    Script("Yields.java", lambda frame: frame[0].split(".")[-1]).assert_any_order(noted, runs)


@pytest.mark.everyday("18-baseline", "22-turbofan", "24-interpreted", "26-maglev")
@pytest.mark.parametrize("tier", NODE_TIERS)
@pytest.mark.parametrize("version", NODES)
def test_node(version, tier):
    """An optimising compiler moves instructions between the calls that it has inlined."""
    script = Script("steps.js", implied=r"^(\w*Sync|\w*[Vv]alidat\w*|wrapped|hidden)$")
    flags = [flag for flag in NODE_TIERS[tier] if version != "18" or "maglev" not in flag]
    if version in ("22", "24"):
        flags.append("--no-maglev-inlining")  # These tell what is inlined only at calls.
    is_optimized = tier in ("maglev", "turbofan")
    noted, runs = step_through(node(version), *flags, script.path, 30000 if is_optimized else 100)
    for run in runs:
        run["frames"] = [f for f in run["frames"] if not f or f[0] != "(anonymous) steps.js:1"]
    (script.assert_any_order if is_optimized else script.assert_stacks)(noted, runs)


def bazel_jar(version):
    def extract(path):
        with zipfile.ZipFile(installed(f"bazel-{version}/bin/bazel-real")) as archive:
            path.write_bytes(archive.read("A-server.jar"))

    if version == "4":
        return Path(require("/usr/bin/bazel")).parents[1] / "share/bazel/A-server.jar"
    return made_once(BUILD / f"workloads/steps/bazel-{version}.jar", extract)


@pytest.mark.everyday("9")
@pytest.mark.parametrize("version", ["4", "7", "9"])
def test_starlark(version):
    home = jdk("17") if version == "4" else installed(f"bazel-{version}/lib/jvm")
    path = compiled("StarlarkSteps", home, str(bazel_jar(version)))
    script = Script("steps.star")
    java = [home / "bin/java", *LEAN_JVM, "-XX:TieredStopAtLevel=1", "-XX:MaxJavaStackTraceDepth=4"]
    noted, runs = step_through(*java, "-cp", path, "StarlarkSteps", script.path, 3000)
    inside = [index for index, run in enumerate(runs) if any(run["frames"])]
    script.assert_stacks(noted, runs[inside[0]:inside[-1] + 1])


def test_a_native_image():
    """Reading goes from Java to C, and from there back into Java."""
    runs = steps_of(waiting_compiler())
    assert sum(run["steps"] for run in runs) > 500 and max(run["depth"] for run in runs) > 20
    assert_native_stacks(runs)


def test_the_model_of_pony():
    noted, runs = step_through(build("steps/steps_pony.c"))
    phases = []
    for run in runs:
        names = [frame[0] for frame in run["frames"]]
        assert names == [] or len(names) == 2 and names[0] == "Worker", describe(run)
        if names[1:] not in ([], ["[misc]"], phases[-1:]):
            phases.append(names[1])
    assert phases == [stack[1][0] for stack in noted] and len(phases) == 4
