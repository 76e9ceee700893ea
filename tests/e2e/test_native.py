"""Native stacks: shares, threads, and the frames that are hard to unwind."""

import os
import re
import shutil
import signal

import pytest
from harness import (
    MIB,
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    assert_matches_truth,
    assert_most,
    build,
    number_in,
    reaches_root,
    record,
    release,
    require,
    start,
    total,
    tracer,
)


def test_shares_and_total_match_the_workloads_own_clock():
    profile = record([build("shares.c"), 2.2], frequency=2500)
    assert_matches_truth(profile)
    assert profile.seconds("sleeper") < 0.004  # it sleeps for 0.4 s
    assert_most(profile.samples, reaches_root, 0.995)
    assert_most(profile.having("large"), lambda s: s.has("_start", "main", "large"), 1)
    assert {s.labels["thread"] for s in profile.having("late")} == {"latecomer"}
    assert {s.labels["tid"] for s in profile.having("large")} == {profile.pid}
    assert {(s.labels["pid"], s.labels["process"]) for s in profile.samples} == {
        (profile.pid, "shares")
    }


def test_threads_that_live_less_than_a_period_get_their_cpu():
    profile = record([build("frames.c"), "brief", 4000], frequency=997)
    threads = [s for s in profile.samples if s.labels["tid"] != profile.pid]
    assert len({s.labels["tid"] for s in threads}) > 1024  # so ended ones had to be swept
    assert profile.seconds("brief") == pytest.approx(profile.truth["brief"], rel=0.15)
    assert number_in(profile.messages, "N lost") == 0
    assert_most(profile.having("kernel_clone"), lambda s: s.has("main", "pthread_create"), 1, 3)


def test_a_process_whose_main_thread_has_exited():
    profile = record([build("frames.c"), "orphan"])
    assert_most(profile.samples, lambda s: s.has("survivor", "leaf") and reaches_root(s), 0.95)


def test_a_deep_stack_is_whole():
    profile = record([build("frames.c"), "deep", 1000], frequency=499)
    assert_most(
        profile.having("leaf"), lambda s: s.names.count("recurse") == 1000 and reaches_root(s), 1
    )


def test_a_deeper_stack_is_marked_and_counted():
    profile = record([build("frames.c"), "deep", 5000], frequency=499)
    assert_most(profile.having("leaf"), lambda s: s.names[:2] == ["[truncated]", "recurse"], 1)
    assert number_in(profile.messages, "N stacks cut") == total(profile.having("[truncated]"))
    assert any("[truncated]" in comment for comment in profile.raw["comments"])


def test_ticks_too_costly_for_the_rate_share_a_stack_and_are_counted():
    profile = record([build("frames.c"), "deep", 1000], frequency=10000)
    assert 0 < number_in(profile.messages, "N samples took the stack of") < profile.count
    assert profile.share("leaf") > 0.95


@pytest.mark.parametrize("on_own_stack", [0, 1])
def test_signal_frames(on_own_stack):
    profile = record([build("frames.c"), "signal", on_own_stack])
    assert_most(
        profile.having("leaf"),
        lambda s: s.has("_start", "main", "run_signal", "handler", "leaf"),
        1,
    )


def test_signal_frames_in_musl():
    program = build("frames.c", "-static", "-fno-omit-frame-pointer", compiler="musl-gcc")
    profile = record([program, "signal"])
    assert_most(profile.having("leaf"), lambda s: s.has("handler", "leaf"), 0.95)
    assert profile.share("raise", "handler") + profile.share("__restore_sigs", "handler") > 0.9


def test_the_vdso():
    profile = record([build("frames.c"), "vdso"])
    inside = [s for s in profile.samples if s.frames[-1].binary == "[vdso]"]
    assert total(inside) > profile.count / 3
    assert_most(inside, lambda s: s.has("_start", "main", "run_vdso"), 1)


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-fuse-ld=lld",),
        ("-fcf-protection", "-Wl,-z,ibtplt"),
    ],
    ids=["ld", "lld", "ibt"],
)
def test_the_plt(flags):
    profile = record([build("frames.c", *flags), "plt"], frequency=5000)
    assert_most(profile.having("labs@plt"), lambda s: s.has("_start", "run_plt", "labs@plt"), 1, 5)
    assert_most(profile.samples, reaches_root, 0.995)


def test_a_realigned_frame():
    profile = record([build("frames.c"), "realigned"], frequency=5000)
    assert_most(
        profile.having("realigned"),
        lambda s: s.has("_start", "main", "run_realigned", "realigned"),
        1,
    )


def test_kernel_frames_lie_on_top():
    profile = record([build("frames.c"), "kernel"], "-o", "out.folded")
    assert profile.share("main", "run_kernel", "do_syscall_64", "vfs_read") > 0.8
    assert ";vfs_read_[k]" in open("out.folded").read()


def test_frame_pointers_serve_where_there_is_no_eh_frame():
    program = build("frames.c", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")
    profile = record([program, "deep", 30])
    assert_most(
        profile.having("leaf"),
        lambda s: s.names.count("recurse") == 30 and s.has("_start", "main"),
        1,
    )


def test_a_stack_that_cannot_be_unwound_says_so():
    profile = record([build("odd_code.c"), "hidden-stack"])
    assert_most(profile.having("hides_its_stack"), lambda s: s.names[0] == "[unwind failed]", 1)
    assert "no .eh_frame and no frame pointer" in profile.messages


def test_libraries_loaded_after_attach_that_share_an_address():
    plugins = [build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{x}") for x in "ab"]
    profile = record([build("plugin_host.c"), *plugins], frequency=5000)
    assert profile.truth.pop("same_address")
    for name, seconds in profile.truth.items():
        assert 0.95 * seconds <= profile.seconds(name) <= 1.05 * seconds
        assert_most(profile.having(name), lambda s: s.has("_start", "main", "run", name), 1)


def test_a_binary_that_was_deleted_and_replaced():
    shutil.copy(build("frames.c"), "program")
    workload = start("./program", "deep", 3)
    os.unlink("program")
    shutil.copy(build("shares.c"), "program")
    attached = Attached("-p", workload.pid, "-F", 2000, "-o", "out.pb.gz")
    release(workload)
    assert Profile("out.pb.gz", attached.finish()).share("main", "recurse", "leaf") > 0.95


@pytest.mark.parametrize("size", [MIB, 5 * MIB], ids=["small", "too-large-to-copy"])
def test_a_library_that_is_emptied_before_it_is_named(size):
    shutil.copy(build("plugin.c", "-shared", "-fPIC"), "plugin.so")
    os.truncate("plugin.so", size)
    script = (
        "import ctypes, os; ctypes.CDLL('./plugin.so').run(ctypes.c_double(.3));"
        "os.truncate('plugin.so', 0); os._exit(0)"
    )
    result = tracer("-F", 999, "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-c", script)
    assert result.returncode == 0 and ("plugin.so was overwritten" in result.stderr) == (size > MIB)
    expected = "plugin.so+0x" if size > MIB else "plugin_a"
    assert any(name.startswith(expected) for name in Profile("out.pb.gz").names())


def test_samples_lost_to_a_full_ring_are_counted():
    workload = start(build("frames.c"), "deep", 200)
    attached = Attached("-p", workload.pid, "-F", 5000, "-o", "out.pb.gz")
    attached.process.send_signal(signal.SIGSTOP)
    workload.communicate("\n")
    messages = attached.finish(signal.SIGCONT)
    lost, written = number_in(messages, "N lost"), Profile("out.pb.gz").count
    assert lost > 0 and written == number_in(messages, "N samples,")
    assert (lost + written) / 5000 == pytest.approx(0.4, rel=0.1)


SQL = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 4000000)
select count(distinct hex(i * 7919 % 100003)), sum(length(printf('%d', i))) from n"""


@pytest.mark.everyday("python3", "xz")
@pytest.mark.parametrize("program", ["python3", "xz", "sqlite3"])
def test_stacks_of_system_programs_reach_their_root(program):
    with open("input", "wb") as file:
        file.write(open(SYSTEM_PYTHON, "rb").read())
    command = {
        "python3": [SYSTEM_PYTHON, WORKLOADS / "demo.py"],
        "xz": [require("/usr/bin/xz"), "-6", "-T2", "--block-size=2MiB", "input"],
        "sqlite3": [require("/usr/bin/sqlite3"), ":memory:", SQL],
    }[program]
    result = tracer("-F", 3999, "-o", "out.pb.gz", "--", *command)
    profile = Profile("out.pb.gz")
    assert result.returncode == 0
    assert "[unknown script]" not in profile.names()
    # How long an idle CPU takes to wake is the machine's doing, and no stack is taken then.
    # A thread that is exiting has no stack of its own any more.
    walked = [s for s in profile.samples if s.names != ["[waking up]"] and not s.has("do_exit")]
    assert_most(walked, reaches_root, 0.995, at_least=2000)
    print(re.search(r"\S+ samples, .*", result.stderr)[0])


def test_only_the_target_is_sampled():
    target, bystander = (start(build("frames.c"), "spin") for _ in range(2))
    release(target), release(bystander)
    assert tracer("-p", target.pid, "-d", "500ms", "-F", 999, "-o", "out.pb.gz").returncode == 0
    assert {s.labels["pid"] for s in Profile("out.pb.gz").samples} == {target.pid}
    tracer("-p", f"{target.pid},{bystander.pid}", "-d", 0.5, "-F", 999, "-o", "out.pb.gz")
    assert {s.labels["pid"] for s in Profile("out.pb.gz").samples} == {target.pid, bystander.pid}
