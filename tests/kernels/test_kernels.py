"""The oldest supported kernel and a newer one, in QEMU: the programs load and give true stacks."""

import json

import pytest
from containers import python_files
from guest import messages_of, profile_of
from harness import TRACER, WORKLOADS, Profile, assert_most, build, number_in, reaches_root, require
from memory_truth import assert_equals_proc, assert_growth_is_charged, heap_counts
from probing import FRAMES, call_counts
from stats import Stats

KERNELS = ["6.1"]
MATRIX_KERNELS = ["6.12"]

SCRIPT = """
step doctor tracer doctor -v
step native tracer -F 199 -o native.pb.gz -- frames signal
step kernel tracer -F 199 -o kernel.pb.gz -- frames kernel
step plugins tracer -F 199 -o plugins.pb.gz -- plugin_host /a.so /b.so
step python tracer -F 199 -o python.pb.gz -- /usr/bin/python3 -S -B /python_shares.py 2
step namespace unshare -p -f --mount-proc tracer -F 199 -o namespace.pb.gz -- frames deep 3
step probes tracer -F 199 -e cpu,calls --probes /calc.ini --func calc_leave -o probes.pb.gz \\
    -o probes.trace.json -- calc_events jumps
step lua tracer -F 199 --every 1s -e cpu,heap -o lua.pb.gz -- lua /script.lua shares 3
step jit tracer -F 499 -o jit.pb.gz -- jit 0.05
step header tracer -F 199 -o header.pb.gz -- calc_contexts
step vmem tracer -e vmem -o vmem.pb.gz -- mappings random 1 20000
step stack tracer -e vmem -o stack.pb.gz -- mappings steps
echo madvise >/sys/kernel/mm/transparent_hugepage/enabled
step rss tracer -e rss -o rss.pb.gz -- touch_pages
step heap tracer -e heap,vmem --heap-sample 0 -o memory.pb.gz -- heap pool
step stats tracer --stats stats.json --exact -o stats.pb.gz -- instances
step share tracer --share-stats -o share.pb.gz -- own_counters
sleep 1d | waits >ready &
until [ -s ready ]; do sleep 0.1; done
step wall tracer -e wall -d 2s -o wall.pb.gz -o wall.trace.json -p $!
kill $!
sleep 1d | python3 -S -B /python_waits.py >python_ready &
until [ -s python_ready ]; do sleep 0.1; done
step attached tracer -F 199 -d 2s -o attached.pb.gz -p $!
step dump tracer dump --json -p $!
kill $!
sleep 1d | leaking_service small >service_ready &
until [ -s service_ready ]; do sleep 0.1; done
step windows tracer -e heap -d 4s -o windows.pb.gz -p $!
kill $!
"""


def prepare_guest(kernel, scratch):
    probe_file = scratch / "calc.ini"
    probe_file.write_text(FRAMES["usdt-auto"])
    files = {
        "/bin/tracer": TRACER,
        "/bin/frames": build("frames.c"),
        "/bin/plugin_host": build("plugin_host.c"),
        "/bin/calc_events": build("calc_events.c"),
        "/bin/calc_contexts": build("calc_contexts.c", "-DWITH_HEADER"),
        "/bin/mappings": build("mappings.c"),
        "/bin/touch_pages": build("touch.c"),
        "/bin/heap": build("heap.c"),
        "/bin/instances": build("instances.c", "-DWITH_HEADER"),
        "/bin/own_counters": build("own_counters.c"),
        "/bin/waits": build("waits.c"),
        "/bin/leaking_service": build("leaking_service.cpp"),
        "/bin/lua": require("lua5.4"),
        "/bin/jit": build("jit.c"),
        "/script.lua": WORKLOADS / "script.lua",
        "/calc.ini": probe_file,
        "/python_shares.py": WORKLOADS / "python_shares.py",
        "/python_waits.py": WORKLOADS / "python_waits.py",
        **{f"/{x}.so": build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{x}") for x in "ab"},
        **python_files(),
    }
    return SCRIPT, files


def test_the_programs_load(results):
    assert messages_of(results, "doctor") == ""
    assert "the programs load" in (results / "doctor.out").read_text()


def test_native_stacks(results):
    assert_most(
        profile_of(results, "native").having("leaf"),
        lambda s: s.has("_start", "main", "run_signal", "handler", "leaf"),
        1,
    )


def test_kernel_frames(results):
    assert profile_of(results, "kernel").share("main", "run_kernel", "vfs_read") > 0.4


def test_libraries_that_come_and_go(results):
    profile = profile_of(results, "plugins")
    assert (
        profile.share("main", "run", "plugin_a") > 2 * profile.share("main", "run", "plugin_b") > 0
    )


def test_python_stacks(results):
    profile = profile_of(results, "python")
    assert_most(
        profile.having("large"),
        lambda s: s.has("<module>", "main", "large") and reaches_root(s),
        0.98,
    )


def test_python_thread_names(results):
    """These threads never end. In a busy guest, a short one can end before its name is read."""
    computing = profile_of(results, "attached").having("compute")
    assert {s.labels["thread"] for s in computing} == {"one", "two"}


def test_a_dump(results):
    assert messages_of(results, "dump") == ""
    threads = json.loads((results / "dump.out").read_text())["processes"][0]["threads"]
    functions = {one["name"]: [frame["function"] for frame in one["frames"]] for one in threads}
    assert "compute" in functions["one"] and "compute" in functions["two"]


@pytest.mark.parametrize(
    "path, name", [("wall", "[state: blocked]"), ("probes.calls", "calc_leave")]
)
def test_waits_and_calls_are_slices(results, path, name):
    events = json.loads((results / f"{path}.trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == name for event in events) > 1


def test_with_only_the_walkers_that_a_running_process_needs(results):
    assert profile_of(results, "attached").share("Thread.run", "compute") > 0.8


def test_lua_stacks_in_periods(results):
    messages_of(results, "lua")
    periods = [Profile(path) for path in results.glob("lua.cpu.*.pb.gz")]
    burning = [sample for profile in periods for sample in profile.having("burn")]
    assert len(periods) >= 3
    assert_most(burning, lambda s: s.has("main chunk", "large", "burn") and reaches_root(s), 0.98)


def test_a_perf_map(results):
    profile = profile_of(results, "jit")
    assert sum(bool(profile.having(f"made {number:02}", "work")) for number in range(40)) >= 15


def test_probes(results):
    assert (
        number_in(messages_of(results, "probes"), "N enters with no return: left by longjmp") == 150
    )
    assert call_counts(Profile(results / "probes.calls.pb.gz")) == {
        "jumps": 1,
        "inner": 100,
        "middle": 50,
        "after": 2,
        "calc_leave": 3,
    }
    assert Profile(results / "probes.cpu.pb.gz").having("main", "jumps", "after", "work")


def test_the_header(results):
    samples = profile_of(results, "header").having("green_life", "behave", "work")
    assert {sample.labels["context"] for sample in samples} == {"green"}


def truth_of(results, step):
    return json.loads((results / f"{step}.out").read_text().splitlines()[1])


@pytest.mark.parametrize("step", ["vmem", "stack"])
def test_mappings(results, step):
    profile = profile_of(results, step)
    assert_equals_proc(profile, truth_of(results, step))
    assert "resynchronised" not in profile.messages


def test_resident_growth(results):
    assert_growth_is_charged(profile_of(results, "rss"), truth_of(results, "rss"))


def test_the_heap(results):
    assert "resynchronised" not in messages_of(results, "heap")
    counts = heap_counts(Profile(results / "memory.heap.pb.gz"), ["by_calloc"])
    assert counts["by_calloc"] == truth_of(results, "heap")["by_calloc"]


def test_a_leak_is_found_in_windows(results):
    profile = profile_of(results, "windows")
    assert "the probes were in for" in messages_of(results, "windows")
    # An emulator affords one or two windows, which may leave some of the growth without a stack.
    leaked = profile.sum("inuse_space", "leak")
    assert sum(profile.sum("inuse_space", name) for name in ("parse", "remember")) < 0.15 * leaked


def test_statistics(results):
    counters = Stats(messages_of(results, "stats"), results / "stats.json").types["request"][
        "counters"
    ]
    assert counters == {"allocs": 3, "alloc_bytes": 300, "frees": 3, "messages": 5}
    shared = truth_of(results, "share")
    assert (shared["context"], shared["wrong"], shared["can_write"]) == ([3, 120, 3, 4], 0, 0)


def test_wall_time(results):
    profile = profile_of(results, "wall")
    elapsed = profile.sum("wall", "never_wakes", "pause", state="blocked")
    assert profile.raw["duration"] >= 2e9
    assert elapsed == pytest.approx(profile.raw["duration"], rel=0.01)
    assert profile.sum("wall") == pytest.approx(3 * elapsed, rel=0.03)


def test_a_pid_namespace(results):
    assert {s.labels["pid"] for s in profile_of(results, "namespace").having("leaf")} == {2}
