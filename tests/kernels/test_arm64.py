"""The short set for arm64: native stacks through a signal, probes, CPython and Lua."""

import json

import arm64
import test_cpython
import test_lua
from guest import STEADY_CLOCK, messages_of
from harness import WORKLOADS, Profile, assert_most
from memory_truth import heap_counts
from test_arm64_runtimes import ATTACHING, recorded

KERNELS = ["6.1"]
MATRIX_KERNELS = ["6.12"]
MACHINE = STEADY_CLOCK
RUNNER = arm64

SCRIPT = f"""
step native tracer -F 499 -o native.pb.gz -- frames signal
attach python "" python3.11 -S -B {test_cpython.FRAMES} shapes /plugin.so
attach lua "" lua5.4 {test_lua.SCRIPT} shapes
step heap tracer -e heap --heap-sample 0 -o heap.pb.gz -- heap pool
"""


def prepare_guest(kernel, scratch):
    return ATTACHING + SCRIPT, {
        "/": arm64.root("programs"),
        "/bin/tracer": arm64.tracer(),
        "/bin/frames": arm64.build("frames.c"),
        "/bin/heap": arm64.build("heap.c"),
        "/plugin.so": arm64.build("plugin.c", "-shared", "-fPIC"),
        **{path: path for path in (test_cpython.FRAMES, WORKLOADS / "script.lua")},
    }


def test_native_stacks_with_signed_return_addresses(results):
    samples = Profile(results / "native.pb.gz", messages_of(results, "native")).having("leaf")
    assert_most(samples, lambda s: s.has("_start", "main", "run_signal", "handler", "leaf"), 1)


def test_python(results):
    test_cpython.assert_shapes(recorded(results, "python"))


def test_lua_scripts(results):
    test_lua.assert_shapes(recorded(results, "lua"))


def test_the_heap(results):
    truth = json.loads((results / "heap.out").read_text().splitlines()[1])
    counts = heap_counts(Profile(results / "heap.pb.gz"), ["by_calloc"])
    assert counts["by_calloc"] == truth["by_calloc"]
