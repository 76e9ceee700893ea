"""Targets in their own namespaces and root, and files that such a target may have made."""

import os
import random
import shutil
from pathlib import Path

import pytest
from containers import make_image, python_files, record_contained, start_contained
from harness import (
    SYSTEM_PYTHON,
    TIMEOUT,
    TRACER,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    build,
    reaches_root,
    record,
    release,
    sh,
    start,
    tracer,
)
from memory_truth import AT_ANY_COST, assert_equals_proc, assert_growth_is_charged, heap_counts
from probing import call_counts
from stats import ROUTES, Stats, instances

MUSL_LOADER = "/lib/ld-musl-x86_64.so.1"


def assert_named(profile):
    assert_most(profile.having("large"), lambda s: s.has("main", "large"))
    assert profile.share("large") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("own_users", [False, True])
def test_python_in_an_image_with_no_shell(own_users):
    image = make_image({"/app.py": WORKLOADS / "python_shares.py", **python_files()})
    workload = start_contained(image, SYSTEM_PYTHON, "-SB", "/app.py", 1, own_users=own_users)
    profile = record_contained(workload)
    assert_most(profile.having("large"), lambda s: s.has("<module>", "main") and reaches_root(s))
    assert {s.labels["pid"] for s in profile.samples} == {workload.host_pid}
    assert {s.labels["thread"] for s in profile.having("late")} == {"première", "作業者"}


def test_a_musl_image():
    files = {"/app": build("shares.c", compiler="musl-gcc"), MUSL_LOADER: MUSL_LOADER}
    assert_named(record_contained(start_contained(make_image(files), "/app")))


@pytest.mark.parametrize(
    "event, source, arguments",
    [("vmem", "mappings.c", ["steps"]), ("rss", "touch.c", []), ("heap", "heap.c", ["pool"])],
)
def test_memory_events(event, source, arguments):
    Path("zero").write_bytes(bytes(256 << 20 if event == "rss" else 0))
    image = make_image({"/app": build(source), "/dev/zero": "zero"})
    flags = [*AT_ANY_COST, *["--heap-sample", 0] * (event == "heap")]
    workload = start_contained(image, "/app", *arguments, own_users=True)
    profile = record_contained(workload, "-e", event, *flags)
    if event == "vmem":
        assert_equals_proc(profile, {**profile.truth, "pid": workload.host_pid})
    elif event == "rss":
        assert_growth_is_charged(profile, profile.truth)
    else:
        assert heap_counts(profile, ["by_calloc"])["by_calloc"] == profile.truth["by_calloc"]


@ROUTES
def test_contexts_and_their_counters(route):
    program, flags = instances(route)
    workload = start_contained(make_image({"/app": program}), "/app", own_users=True)
    exact = ["--stats", "stats.json", "--exact", "--max-overhead", "100%"]
    attached = Attached("-p", workload.host_pid, "-o", "out.pb.gz", *exact, *flags)
    workload.communicate("\n", TIMEOUT)
    counters = Stats(attached.finish()).types["request"]["counters"]
    assert counters == {"allocs": 3, "alloc_bytes": 300, "frees": 3, "messages": 5}


def test_the_model_of_pony():
    workload = start_contained(make_image({"/app": build("pony_model.c")}), "/app")
    attached = Attached("-p", workload.host_pid, "-F", 999, "-o", "out.pb.gz")
    workload.communicate("\n", TIMEOUT)
    assert Profile("out.pb.gz", attached.finish()).share("Worker", "[app]", "spin") > 0.1


def test_two_containers_from_one_image_do_not_mix():
    image = make_image({"/app": build("shares.c")})
    ours, other = (start_contained(image, "/app") for _ in range(2))
    flags = ["-e", "cpu,calls", "--func", "large", "-o", "out.pb.gz"]
    attached = Attached("-p", ours.host_pid, *flags)
    release(other)
    ours.communicate("\n", TIMEOUT)
    attached.finish()
    assert call_counts(Profile("out.calls.pb.gz")) == {"large": 4}
    assert {s.labels["pid"] for s in Profile("out.cpu.pb.gz").samples} == {ours.host_pid}


@pytest.mark.parametrize("successor", ["none", "program", "fifo", "link"])
def test_a_binary_that_was_deleted_or_replaced(successor):
    workload = start_contained(make_image({"/app": build("shares.c")}), "/app")
    path = workload.root / "app"
    path.unlink()
    if successor == "program":
        shutil.copy(build("frames.c"), path)
    elif successor == "fifo":
        os.mkfifo(path)
    elif successor == "link":
        path.symlink_to(build("frames.c"))
    assert_named(record_contained(workload))


@pytest.mark.parametrize("kind", ["own", "absolute link", "climbing link", "fifo", "huge"])
def test_a_debug_file_counts_only_if_it_is_a_sane_file_inside_the_root(kind):
    debug = Path("app.debug").resolve()
    sh("objcopy", "--only-keep-debug", build("shares.c", "-g"), debug)
    sh("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", build("shares.c", "-g"), "app")
    image = make_image({"/app": "app"})
    inside = image / "app.debug"
    if kind == "fifo":
        os.mkfifo(inside)
    elif kind.endswith("link"):
        inside.symlink_to(debug if kind == "absolute link" else "../" * 30 + str(debug))
    else:
        shutil.copy(debug, inside)
    if kind == "huge":
        os.truncate(inside, 1 << 40)
    profile = record_contained(start_contained(image, "/app", 0.3))
    assert_most(profile.samples, reaches_root, 0.98)
    assert ("large" in profile.names()) == (kind == "own")


@pytest.mark.everyday("0", "5")
@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_binary_costs_frames_and_not_the_run(seed):
    """Only parts that the program does not need in order to run."""
    program = build("shares.c", "-g")
    content, chance = bytearray(program.read_bytes()), random.Random(seed)
    rows = [line.split("]")[-1].split() for line in sh("readelf", "-SW", program).splitlines()]
    spans = [
        (int(row[3], 16), int(row[4], 16))
        for row in rows
        if row and row[0].startswith((".eh_frame", ".debug", ".symtab", ".strtab"))
    ]
    section_headers = int.from_bytes(content[40:48], "little")
    for offset, size in [*spans, (section_headers, len(content) - section_headers)]:
        for _ in range(1 + seed):
            content[offset + chance.randrange(size)] = chance.randrange(256)
    image = make_image({"/app": program})
    (image / "app").write_bytes(content)
    profile = record_contained(start_contained(image, "/app", 0.3))
    assert profile.seconds() > 0.85 * sum(profile.truth.values())


def test_a_damaged_runtime_structure_costs_a_frame():
    profile = record([SYSTEM_PYTHON, WORKLOADS / "python_damaged.py"])
    assert_most(profile.having("work"), lambda s: s.has("main", "[unknown function]", "work"))


def test_the_tracer_in_a_pid_namespace_with_its_target_in_another():
    script = f"""
        unshare -pf {build("shares.c")} 1 < go > output &
        exec 3> go
        until [ -s output ]; do sleep 0.05; done
        target=$(cat /proc/$!/task/$!/children); echo $target
        {TRACER} -p $target -F 999 -o out.pb.gz 2> messages 3>&- &
        until grep -q tracer: messages; do sleep 0.05; done
        echo >&3; wait $!
    """
    os.mkfifo("go")
    pid = int(sh("unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script))
    profile = Profile("out.pb.gz")
    assert_most(profile.having("large"), lambda s: s.has("main") and s.labels["pid"] == pid, 1)


def with_only(*capabilities):
    kept = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return ["setpriv", f"--bounding-set={kept}", f"--inh-caps={kept}"]


LEAST = ["bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore"]


def another_users_program(seconds):
    """Deleted, so that only /proc leads to it."""
    program = shutil.copy(build("shares.c"), "app")
    with open(program) as file:
        descriptor = file.fileno()
        os.unlink(program)
        return start(f"/proc/self/fd/{descriptor}", seconds, pass_fds=[descriptor], user=65534)


@pytest.mark.parametrize("event", ["cpu", "wall", "rss,vmem,cpu"])
def test_the_least_capabilities(event):
    workload = another_users_program(1)
    flags = ["-e", event, "-F", 999, "-o", "out.pb.gz"]
    attached = Attached("-p", workload.pid, *flags, prefix=with_only(*LEAST))
    workload.communicate("\n", TIMEOUT)
    attached.finish()
    profile = Profile("out.cpu.pb.gz" if "," in event else "out.pb.gz")
    assert_most(profile.having("large"), lambda s: s.has("main") and reaches_root(s))


@pytest.mark.parametrize("missing", LEAST)
def test_each_of_them_is_needed(missing):
    workload = another_users_program(100)
    release(workload)
    prefix = with_only(*set(LEAST) - {missing})
    run = tracer("-p", workload.pid, "-d", "500ms", "-o", "out.pb.gz", prefix=prefix)
    assert run.returncode == 1 or "late" not in Profile("out.pb.gz").names()
    assert "error" in run.stderr or "warning" in run.stderr


def test_no_such_container_or_cgroup():
    for flags, text in ((["-c", "no-such"], "'no-such'"), (["--cgroup", "/etc"], "not a cgroup")):
        run = tracer(*flags)
        assert run.returncode == 1 and text in run.stderr and run.stderr.count("\n") == 1
