"""-e heap, against the counts that the workloads keep."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from harness import (
    SYSTEM_PYTHON,
    TIMEOUT,
    WORKLOADS,
    Attached,
    Profile,
    build,
    conda_python,
    number_in,
    reaches_root,
    record,
    release,
    require,
    start,
    tracer,
)
from java import java
from memory_truth import HEAP_TYPES, heap_counts
from probing import probe_file

EXACT = ["-e", "heap", "--heap-sample", "0", "--max-overhead", "100%"]
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
LEAK = WORKLOADS / "python_leak.py"

ALLOCATORS = {
    "glibc": ("heap_new.cpp",),
    "glibc-static": ("heap_new.cpp", "-static"),
    "jemalloc": ("heap_new.cpp", "-ljemalloc"),
    "jemalloc-static": ("heap_new.cpp", f"{LIBRARIES}/libjemalloc_pic.a"),
    "tcmalloc": ("heap_new.cpp", "-ltcmalloc_minimal"),
    "tcmalloc-static": ("heap_new.cpp", f"{LIBRARIES}/libtcmalloc_minimal.a"),
}


def counts(profile):
    return heap_counts(profile, profile.truth)


@pytest.mark.everyday("glibc", "glibc-static", "jemalloc", "tcmalloc-static")
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_exact_mode_equals_the_workloads_counts(allocator):
    profile = record([build(*ALLOCATORS[allocator])], *EXACT)
    assert [kind["Type"] for kind in profile.raw["types"]] == HEAP_TYPES
    assert counts(profile) == profile.truth
    assert profile.sum("alloc_space", "by_throwing") < 10_000
    assert all(reaches_root(sample) for sample in profile.having("by_malloc"))


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["shared", "static"])
def test_musl(flags):
    profile = record([build("heap.c", *flags, compiler="musl-gcc")], *EXACT)
    assert counts(profile) == profile.truth
    assert "no return was seen" not in profile.messages


def test_a_preloaded_allocator_in_a_launched_command():
    preloading = {**os.environ, "LD_PRELOAD": f"{LIBRARIES}/libjemalloc.so.2"}
    run = tracer(*EXACT, "-o", "out.pb.gz", "--", build("heap.c"), env=preloading)
    profile = Profile("out.pb.gz")
    profile.truth = json.loads(run.stdout.splitlines()[1])
    assert counts(profile) == profile.truth
    assert "jemalloc" in profile.having("by_malloc")[0].frames[-1].binary


def test_a_short_program_whose_allocator_a_wrapper_preloads():
    wrapper = ["env", f"LD_PRELOAD={LIBRARIES}/libtcmalloc_minimal.so.4"]
    for _ in range(5):
        run = tracer("-e", "heap", "-o", "out.pb.gz", "--", *wrapper, build("brief_leak.cpp"))
        assert run.returncode == 0, run.stderr
        leaked = Profile("out.pb.gz").sum("inuse_space", "leak")
        assert leaked == 10 << 20 or "partial" in run.stderr, run.stderr


def test_it_says_what_a_runtime_keeps_to_itself():
    virtual_machine = start(*java("17", "Shapes"), "deep", 10)
    run = tracer("-p", virtual_machine.pid, "-e", "heap", "-d", 0.3, "-o", "out.pb.gz")
    assert "inuse_* leaves out Java's objects" in run.stderr
    assert any("Java's objects" in comment for comment in Profile("out.pb.gz").raw["comments"])
    assert "leaves out" not in record([build("heap.c")], *EXACT).messages


def test_sampling_has_no_bias():
    flags = ["-e", "heap", "--heap-sample", "2k", "--max-overhead", "100%"]
    profile = record([build("heap.c"), "periodic"], *flags)
    assert 2000 < number_in(profile.messages, "N sampled") < 30_000
    assert number_in(profile.messages, "heap: N allocations") >= 322_500
    for name, values in counts(profile).items():
        assert values == pytest.approx(profile.truth[name], rel=0.05), name


def test_allocations_only():
    profile = record([build("heap.c")], *EXACT, "--heap-allocs-only")
    assert counts(profile) == {name: own[:2] + [0, 0] for name, own in profile.truth.items()}
    assert profile.raw["default_type"] == "alloc_space"


def test_no_block_is_a_leak_because_the_probes_were_detached():
    profile = record([build("heap.c"), "fill"], "-e", "heap", "--heap-sample", "0")
    assert 0 < profile.sum("alloc_objects") < 1_000_000
    assert profile.sum("inuse_space") == 0
    assert "were detached" in profile.messages and "probe overhead" in profile.messages
    assert any("what is in use is not known" in comment for comment in profile.raw["comments"])


def test_tables_say_how_little_they_cover_after_a_detach():
    workload = start(build("memory_cost.c"), "allocate", 10**10)
    attached = Attached("-p", workload.pid, *EXACT[:4], "-d", 2, "-o", "out.pb.gz")
    release(workload)
    profile = Profile("out.pb.gz", attached.finish())
    assert re.search(r"heap allocated in the first [\d.]+ ms only, by function", profile.messages)
    assert profile.raw["duration"] < 1e9


FREE = "[free]\nat = uprobe:pool_give\naddress = arg1\n"
BY_RESULT = "[alloc]\nat = uprobe:pool_take\nsize = arg1\naddress = retval\n"


@pytest.mark.parametrize(
    "allocation",
    [
        BY_RESULT,
        BY_RESULT.replace("retval", "retval + 0 * retval"),
        "[alloc]\nat = usdt:pool:take\nsize = arg1\naddress = arg0\n",
    ],
    ids=["result", "expression", "usdt"],
)
def test_an_allocator_in_a_probe_file(allocation):
    profile = record([build("heap.c"), "pool"], *EXACT, *probe_file(allocation + FREE))
    assert counts(profile) == profile.truth


def test_without_a_free_nothing_of_it_is_in_use():
    profile = record([build("heap.c"), "pool"], *EXACT, *probe_file(BY_RESULT))
    assert counts(profile)["by_pool"] == profile.truth["by_pool"][:2] + [0, 0]
    assert "there is no [free]" in profile.messages


def test_a_child_that_is_not_followed_is_freed_of_the_breakpoints():
    workload = start(build("heap.c"), "fork")
    attached = Attached("-p", workload.pid, *EXACT, "-o", "out.pb.gz")
    assert workload.communicate("\n", TIMEOUT)[0] == "the child's malloc is as it was\n"
    attached.finish()


def test_a_program_with_no_allocator_says_so():
    run = tracer("-e", "heap", "-o", "out.pb.gz", "--", build("heap.c", "-static", "-s"))
    assert "no allocator was found" in run.stderr


def test_a_python_leak_is_named_by_all_events_at_once():
    workload = start(SYSTEM_PYTHON, LEAK, 200_000, 500)
    flags = ["-e", "cpu,heap,rss,vmem", "-F", 5000, "--max-overhead", "100%", "-o", "out.pb.gz"]
    attached = Attached("-p", workload.pid, *flags)
    workload.communicate("\n")
    messages = attached.finish()
    cpu, heap, rss, vmem = (Profile(f"out.{event}.pb.gz") for event in flags[1].split(","))
    leaked = pytest.approx(100e6, rel=0.25)
    assert heap.sum("inuse_space", "main", "leak") == leaked
    assert heap.sum("inuse_space", "churn") == 0 < heap.sum("alloc_space", "churn")
    assert {s.frame("leak").line for s in heap.having("leak")} == {10}
    assert {s.labels["thread"] for s in heap.having("leak")} == {"MainThread"}
    assert rss.sum("resident_growth", "main", "leak") == leaked
    assert vmem.sum("committed_space", "main", "leak") == leaked
    assert cpu.having("main", "churn")
    assert re.search(r"still in use, by function\n.* leak  python_leak.py, from line 9", messages)
    assert "resynchronised" not in messages


def test_python_objects_by_probes():
    profile = record([require("python3d"), LEAK, 100, 2000], *EXACT, "--heap-objects")
    assert profile.sum("inuse_objects", "leak", "_PyObject_Malloc") == 2000
    assert profile.sum("alloc_objects", "churn") >= 6000
    assert profile.sum("inuse_objects", "churn") <= 1


def test_python_objects_where_the_allocator_is_inlined():
    of_debians = "stripped" if sys.version_info < (3, 13) else "inlined"
    for python, cause in [(SYSTEM_PYTHON, of_debians), (conda_python("3.12"), "inlined")]:
        refused = tracer("-p", start(python, LEAK, 100, 1).pid, *EXACT, "--heap-objects")
        assert refused.returncode == 1
        assert cause in refused.stderr and "start it with PYTHONMALLOC=malloc" in refused.stderr
    run = tracer(
        *EXACT, "--heap-objects", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-S", LEAK, 100, 2000
    )
    assert "it runs with PYTHONMALLOC=malloc" in run.stderr
    assert 2000 <= Profile("out.pb.gz").sum("inuse_objects", "leak") <= 2002


@pytest.mark.parametrize("line", ["env {}", "env -S {} -u", "env -S NAME=value {}"])
def test_a_scripts_interpreter_is_known_before_it_starts(line):
    script = Path("script")
    script.write_text(f"#!/usr/bin/{line.format(SYSTEM_PYTHON)}\n")
    script.chmod(0o755)
    run = tracer("-e", "heap", "--heap-objects", "-o", "out.pb.gz", "--", "./script")
    assert run.returncode == 0 and "it runs with PYTHONMALLOC=malloc" in run.stderr, run.stderr


@pytest.mark.parametrize(
    "flags, message",
    [
        (["-e", "heap", "--heap-sample", "1.5"], "is not a size"),
        (["-e", "heap", "--heap-sample", "2GiB"], "up to 1GiB"),
        (["-e", "rss", "--heap-sample", "1k"], "add -e heap"),
    ],
)
def test_wrong_usage(flags, message):
    run = tracer(*flags, "--", "true")
    assert run.returncode == 2 and message in run.stderr
