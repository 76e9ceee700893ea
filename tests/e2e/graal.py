"""Closure Compiler, which is a stripped Native Image, and GraalPy, which runs on HotSpot."""

import subprocess
from pathlib import Path

from harness import installed, spawn, wait_until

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
