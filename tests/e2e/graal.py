"""Closure Compiler, which is a stripped Native Image, and GraalPy, which runs on HotSpot."""

import json
import subprocess
from pathlib import Path

from harness import WORKLOADS, installed, spawn, start, wait_until
from java import compiled

GUEST_SCRIPT = WORKLOADS / "guest.py"
EXPORTS = [
    f"--add-exports=org.graalvm.truffle/com.oracle.truffle.{package}=ALL-UNNAMED"
    for package in ("api", "api.frame", "api.nodes")
]
# How /proc shows these system calls.
READ_INPUT, WRITE = "0 0x0 ", "1 "


def closure_compiler():
    return installed("native-image/node_modules/google-closure-compiler-linux/compiler")


def large_script():
    return next(installed("speedscope/node_modules/speedscope/dist/release").glob("speeds*.js"))


def graalvm():
    return installed("graalpy/lib/jvm")


def wait_for_call(pid, start):
    """Until a thread sleeps in this system call."""
    calls = Path(f"/proc/{pid}/task")
    wait_until(lambda: any(call.read_text().startswith(start) for call in calls.glob("*/syscall")))


def waiting_compiler(*flags, program=None):
    compiler = spawn(program or closure_compiler(), "-W", "QUIET", *flags, stderr=subprocess.PIPE)
    assert "waiting for input" in compiler.stderr.readline()
    wait_for_call(compiler.pid, READ_INPUT)
    return compiler


def give_script(compiler):
    compiler.stdin.write(large_script().read_text())
    compiler.stdin.close()


def start_guests(*flags):
    """Its young generation is small, so that it collects often."""
    program = compiled("Guests", graalvm(), "--add-modules=org.graalvm.truffle", *EXPORTS)
    flags = ["-XX:-UsePerfData", "-Xmn32m", "-Dfile.encoding=UTF-8", *EXPORTS, *flags]
    return start(graalvm() / "bin/java", *flags, *program, GUEST_SCRIPT)


def ask(guests, command):
    print(command, file=guests.stdin, flush=True)
    return json.loads(guests.stdout.readline())
