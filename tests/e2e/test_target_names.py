"""-n, and -p with what pgrep prints. Each name is random, so only this test's processes have it."""

import json
import shutil
import signal
import uuid
from pathlib import Path

import pytest
from harness import Attached, Profile, build, sh, spawn, tracer, wait_until


@pytest.fixture
def name():
    return "t" + uuid.uuid4().hex[:13]


def service_at(path):
    return Path(shutil.copy(build("service.c", "-static"), path)).resolve()


def started(program, command_name):
    process = spawn(program, command_name)
    wait_until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == command_name + "\n")
    return process


def test_by_program_or_command_name_now_and_later(name):
    long_name = name + "-longer-than-a-command-name"
    named, other = service_at(long_name), service_at(long_name + "2")
    early = {started(named, "early").pid, started(other, name).pid}
    started(other, "outsider")
    attached = Attached("-n", long_name, "-n", name, "-F", 999, "-o", "out.pb.gz")
    later = [spawn(named, "late", 0.1), spawn(other, name, 0.1)]
    # This shell has the name, and loses it in its child and then in itself.
    shell = shutil.copy("/bin/sh", f"./{name}")
    sh(shell, "-c", f"{other} child 0.2; exec {other} successor 0.2")
    for process in later:
        process.wait()
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    assert {s.labels["pid"] for s in profile.having("serve")} == early | {p.pid for p in later}
    assert profile.missed_seconds < 0.1


def test_with_children(name):
    attached = Attached("-n", name, "--children", "-F", 999, "-o", "out.pb.gz")
    assert "no process yet" in attached.messages
    sh(shutil.copy("/bin/sh", f"./{name}"), "-c", f"{service_at('service')} child 0.1; true")
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    assert {s.labels["thread"] for s in profile.having("serve")} == {"child"}


def test_a_dump_by_name_and_by_the_output_of_pgrep(name):
    nothing = tracer("dump", "-n", name)
    assert nothing.returncode == 1 and f"no process is named {name}" in nothing.stderr
    pids = [started(build("service.c", "-static"), name).pid for _ in range(3)]
    for target in (["-n", name], ["-p", "{}\n{} {}\n".format(*pids)]):
        processes = json.loads(tracer("dump", "--json", *target).stdout)["processes"]
        assert {process["pid"] for process in processes} == set(pids)
