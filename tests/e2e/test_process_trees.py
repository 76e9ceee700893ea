"""Descendants, however short their lives, and real services under load."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from containers import children_of, tree_seconds
from harness import (
    IS_SANITIZED,
    ROOT,
    TIMEOUT,
    Attached,
    Profile,
    assert_most,
    build,
    free_port,
    reaches_root,
    record,
    release,
    sh,
    start,
    tracer,
    unavailable,
    wait_until,
)
from servers import gunicorn, serving


def assert_children_are_named(profile):
    for function, process in (("forked", "forked"), ("executed", "family")):
        assert 0.45 <= profile.seconds(function) <= 0.55
        assert_most(
            profile.having(function), lambda s: reaches_root(s) and s.labels["thread"] == process
        )


def test_processes_that_live_50_ms():
    profile = record([build("family.c")], "--children")
    assert_children_are_named(profile)
    assert (
        len({s.labels["pid"] for s in profile.having("forked") + profile.having("executed")}) == 20
    )


def test_without_the_flag_children_are_left_out():
    assert not {"forked", "executed"} & record([build("family.c")]).names()


def test_a_reused_pid_is_a_new_process():
    inside = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    run = tracer("-F", 2000, "-o", "out.pb.gz", "--", build("family.c"), "reuse", prefix=inside)
    assert run.returncode == 0, run.stderr
    profile = Profile("out.pb.gz")
    assert_children_are_named(profile)
    assert {s.labels["pid"] for s in profile.having("forked") + profile.having("executed")} == {500}


def test_a_child_whose_main_thread_has_exited():
    shell = start("sh", "-c", f"{build('family.c')} orphan; true")
    (child,) = children_of(shell.pid)
    wait_until(lambda: "zombie" in Path(f"/proc/{child}/status").read_text())
    attached = Attached("-p", shell.pid, "--children", "-F", 999, "-o", "out.pb.gz")
    shell.communicate("\n", TIMEOUT)
    assert_most(Profile("out.pb.gz", attached.finish()).having("survivor"), reaches_root, 1, 400)


def is_outside_programs(sample):
    """A process that is being made or taken apart has kernel frames alone."""
    is_waking = sample.names == ["[waking up]"]
    return is_waking or all("kernel" in frame.binary for frame in sample.frames)


def record_service(pid, load):
    attached = Attached("-p", pid, "--children", "-F", 999, "-o", "out.pb.gz")
    before = tree_seconds(pid)
    load()
    time.sleep(0.3)
    seconds = tree_seconds(pid) - before
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    print(f"{profile.seconds():.2f} s of {seconds:.2f} s", profile.messages)
    # Under the sanitizers, unwind tables take several times as long to build.
    share = 0.97 if IS_SANITIZED else 0.99
    assert_most(profile.samples, lambda s: reaches_root(s) or is_outside_programs(s), share, 1000)
    assert 0.95 * seconds <= profile.seconds() <= 1.05 * seconds
    assert "more than sampling noise" not in profile.messages
    return profile


def test_gunicorn_with_a_worker_that_is_restarted():
    with gunicorn("python_site", workers=4) as (server, fetch):
        answered = set()

        def ask(times):
            with ThreadPoolExecutor(6) as pool:
                answered.update(pool.map(lambda _: int(fetch()), range(times)))

        def load():
            ask(150)
            os.kill(children_of(server.pid)[0], signal.SIGTERM)
            wait_until(lambda: ask(50) or len(answered) == 5)

        wait_until(lambda: ask(10) or len(answered) == 4)
        profile = record_service(server.pid, load)
    samples = profile.having("render")
    assert {s.labels["pid"] for s in samples} == answered
    assert_most(samples, lambda s: s.has("Arbiter.spawn_worker", "application", "render"))


@pytest.mark.alone
def test_postgresql_under_pgbench():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    programs = programs or unavailable("PostgreSQL is not installed; see tests/setup.sh")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "nobody")
        as_nobody = {"user": "nobody", "cwd": folder}
        sh(programs / "initdb", "--no-sync", "-A", "trust", "data", **as_nobody)
        postgres = [programs / "postgres", "-F", "-D", "data", "-k", folder, "-h", "127.0.0.1"]
        client = ["-h", "127.0.0.1", "-p", str(port), "-U", "nobody"]
        with serving(*postgres, "-p", port, stop=signal.SIGINT, **as_nobody) as server:
            wait_until(lambda: not subprocess.call([programs / "pg_isready", "-q", *client]))
            pgbench = [programs / "pgbench", *client, "postgres"]
            sh(*pgbench, "-i")
            profile = record_service(server.pid, lambda: sh(*pgbench, "-c4", "-T4"))
    assert profile.share("PostmasterMain", "PostgresMain") > 0.9


def some_objects(build):
    """Some BPF objects and some C ones. None is of user/kernel, which needs all the BPF code."""
    user = [path for path in sorted(ROOT.glob("user/*/*.c")) if path.parent.name != "kernel"]
    sources = sorted(ROOT.glob("bpf/*/*.bpf.c"))[::8] + user[::2]
    return " ".join(str(build / path.relative_to(ROOT).with_suffix(".o")) for path in sources)


@pytest.mark.everyday("part")
@pytest.mark.parametrize("extent", ["part", "whole"])
def test_a_parallel_build(monkeypatch, extent):
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    goals = "all" if extent == "whole" else some_objects(Path.cwd() / "build")
    make = f"make -sj2 -C {ROOT} BUILD={Path.cwd()}/build {goals} >&2"
    shell = start("sh", "-c", f"echo ready; read x; {make}; echo $?; read x")

    def load():
        release(shell)
        assert shell.stdout.readline() == "0\n"

    profile = record_service(shell.pid, load)
    compilers = {s.labels["pid"] for s in profile.samples if s.labels["process"] == "cc1"}
    assert len(compilers) >= len(list(Path("build/user").rglob("*.o"))) > 50
