"""Code that shares an address, a path or a name with other code keeps its own name."""

import os
import re
import shutil
import sysconfig

import pytest
from harness import (
    SYSTEM_PYTHON,
    WORKLOADS,
    Profile,
    assert_most,
    build,
    installed,
    python_of,
    record,
    require,
    sh,
    start,
    tracer,
)
from java import java, jdk

LIBPYTHON = os.path.join(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))


@pytest.mark.everyday("3.8", "3.14")
@pytest.mark.parametrize("version", ["system", "3.8", "3.10", "3.12", "3.14"])
def test_python_code_in_reused_memory(version):
    python = python_of(version)
    profile = record([python, WORKLOADS / "python_reuse.py"])
    seen = set()
    for sample in profile.having("work"):
        number = int("".join(name[-1] for name in sample.names if name.startswith("bit_")), 2)
        (name,) = (n for n in sample.names if n.startswith(("made_", "[unknown function")))
        assert name in (f"made_{number:02}", "[unknown function]")
        seen.add(name)
    assert len(seen - {"[unknown function]"}) == 40
    assert profile.share("[unknown function]") < 0.02


def run_overwritten(*flags):
    plugins = [build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{x}", *flags) for x in "ab"]
    script = f"""
import _ctypes, ctypes, shutil
def use(source):
    library = ctypes.CDLL(shutil.copyfile(source, "./plugin.so"))
    library.run(ctypes.c_double(0.15))
    _ctypes.dlclose(library._handle)
def use_a(): use("{plugins[0]}")
def use_b(): use("{plugins[1]}")
for _ in range(3): use_a(), use_b()
"""
    run = tracer("-F", 999, "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-c", script)
    assert run.returncode == 0, run.stderr
    return Profile("out.pb.gz", run.stderr)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_library_that_is_overwritten_in_place(build_id):
    profile = run_overwritten(f"-Wl,--build-id={build_id}")
    for own, other in ("ab", "ba"):
        assert_most(profile.having(f"use_{own}"), lambda s: s.has(f"plugin_{own}"), 0.9, 300)
        assert not profile.having(f"use_{own}", f"plugin_{other}")


@pytest.mark.parametrize("choice", [0, 1])
def test_the_one_of_two_libpythons_that_runs(choice):
    script = "def inner(): sum(range(200_000_000))\ndef outer(): inner()\nouter()"
    copies = [LIBPYTHON, shutil.copy(LIBPYTHON, "./second.so")]
    command = [build("two_pythons.c"), *copies, choice, script]
    run = tracer("-F", 999, "-o", "out.pb.gz", "--", *command)
    assert run.returncode == 0, run.stderr
    assert Profile("out.pb.gz").share("<module>", "outer", "inner") > 0.9


def test_a_native_thread_in_a_jvm_is_no_collector_whatever_its_name():
    library = build("named_thread.c", "-shared", "-fPIC")
    flags = [f"-agentpath:{library}=ZooKeeper-IO"]
    workload = start(*java("17", "Shapes", *flags), "deep", 10)
    run = tracer("-p", workload.pid, "-F", 999, "-d", 0.5, "-o", "out.pb.gz")
    assert run.returncode == 0, run.stderr
    ours = [s for s in Profile("out.pb.gz").samples if s.labels["thread"] == "ZooKeeper-IO"]
    assert_most(ours, lambda s: "phase" not in s.labels, 1)


def doctor(workload):
    return tracer("doctor", "-p", workload.pid).stdout


def test_doctor_names_java_8():
    home = installed("openjdk-8")
    sh(jdk("17") / "bin/javac", "--release", 8, "-d", ".", WORKLOADS / "Waits.java")
    findings = doctor(start(home / "bin/java", "Waits"))
    assert re.search(r"runtime +HotSpot 8\b.*native stacks only", findings)


def test_doctor_tells_node_from_what_only_runs_its_addons():
    node = start(require("node"), "-e", "console.log('ready'); process.stdin.resume()")
    assert "Node.js" in doctor(node)
    exports = ["node_module_register", "napi_module_register", "_ZN2v87Isolate10GetCurrentEv"]
    flags = [f"-Wl,--defsym={name}=main" for name in exports]
    assert "no known interpreter" in doctor(start(build("frames.c", "-rdynamic", *flags), "spin"))


def test_doctor_promises_inlined_calls_only_where_they_can_be_read():
    whole = start(build("frames.c", "-g"), "spin")
    assert re.search(r"frames: functions.* lines and inlined calls", doctor(whole))
    split = start(build("frames.c", "-g", "-gsplit-dwarf"), "spin")
    assert re.search(r"frames: functions.* lines and inlined calls", doctor(split))
    flags = ["-gline-tables-only", "-fno-inline"]
    only_lines = start(build("frames.c", *flags, compiler="clang"), "spin")
    assert "frames: functions and lines, but no inlined calls" in doctor(only_lines)
