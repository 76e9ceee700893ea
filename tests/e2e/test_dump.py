"""`tracer dump`, against each runtime's own dump."""

import re
import signal
import time
from pathlib import Path

import go
import pytest
from dumping import by_name, dump, places
from harness import (
    SYSTEM_PYTHON,
    TIMEOUT,
    WORKLOADS,
    conda_python,
    line_of,
    require,
    sh,
    start,
    tracer,
    wait_until,
)
from java import JDKS, java, jdk

DEADLOCK = WORKLOADS / "python_deadlock.py"


def switches(pid):
    statuses = [path.read_text() for path in sorted(Path(f"/proc/{pid}/task").glob("*/status"))]
    return re.findall(r"ctxt_switches:\s+(\d+)", "".join(statuses))


def wait_for_sleep(pid):
    def is_still():
        before = switches(pid)
        time.sleep(0.1)
        return switches(pid) == before

    wait_until(is_still)


@pytest.mark.everyday("3.9", "3.13")
@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def test_a_deadlock_equals_faulthandler_and_wakes_nothing(version):
    hung = start(conda_python(version), DEADLOCK)
    wait_for_sleep(hung.pid)
    before = switches(hung.pid)
    threads = by_name(dump(hung.pid)["threads"])
    assert switches(hung.pid) == before
    assert set(threads) == {"MainThread", "worker-A", "worker-B", "reader \x1b[2J"}
    assert {(one["state"], one["holds_gil"]) for one in threads.values()} == {("blocked", False)}

    hung.send_signal(signal.SIGUSR1)
    own = ""
    while "<module>" not in own:
        own += hung.stdout.readline()
    stacks = [re.findall(r"line (\d+) in (\S+)", part) for part in own.split("\n\n")]
    expected = [[[name, int(line)] for line, name in stack][::-1] for stack in stacks]
    assert sorted(map(places, threads.values())) == sorted(expected)


def test_the_text_has_places_and_stays_text():
    hung = start(SYSTEM_PYTHON, DEADLOCK)
    wait_for_sleep(hung.pid)
    text = tracer("dump", "-p", hung.pid).stdout
    line = line_of(DEADLOCK, "with target")
    assert f'"worker-A": blocked\n    transfer  {DEADLOCK}:{line}\n' in text
    assert "\x1b" not in text and r'"reader \x1b[2J"' in text
    (reader,) = dump(hung.pid, "--frames", "mixed", "--filter", "thread=reader \x1b[2J")["threads"]
    names = [frame["function"] for frame in reader["frames"]]
    # From glibc 2.41, recv makes its system call through functions that let it be cancelled.
    names = [name for name in names if "syscall_cancel" not in name]
    assert "recv" in names[0] and "read_reply" in names


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_who_holds_the_gil_and_where_it_runs(version):
    hung = start(conda_python(version), DEADLOCK, "busy")
    wait_until(lambda: by_name(dump(hung.pid)["threads"])["starved"]["state"] == "gil")
    threads = by_name(dump(hung.pid)["threads"])
    assert [name for name, thread in threads.items() if thread["holds_gil"]] == ["hog"]
    assert threads["hog"]["state"] in ("running", "runnable")
    assert ["hog", line_of(DEADLOCK, "line in hog")] in places(threads["hog"])


@pytest.mark.everyday("17")
@pytest.mark.parametrize("version", JDKS)
def test_a_deadlock_equals_jstack(version):
    hung = start(*java(version, "Deadlock"))
    own = sh(jdk(version) / "bin/jstack", hung.pid).split("Found one Java-level deadlock")[0]
    threads = dump(hung.pid)["threads"]
    by_tid = {thread["tid"]: thread for thread in threads}
    parts = [part for part in own.split("\n\n") if "Deadlock." in part]
    assert len(parts) == 3
    for part in parts:
        name, tid = re.search(r'"(.*)".* nid=(\w+)', part).groups()
        thread = by_tid[int(tid, 0)]
        expected = re.findall(r"at (\S+)\(.*?(?::(\d+))?\)", part)
        found = [(frame["function"], str(frame["line"] or "")) for frame in thread["frames"]]

        def is_shown(frame):
            return "$$Lambda" not in frame[0] and not frame[0].endswith("runWith")

        assert list(filter(is_shown, found)) == list(filter(is_shown, expected))
        assert (thread["name"], thread["state"]) == (name, "blocked")
    assert all(thread["frames"][-1]["function"] != "[unknown stack]" for thread in threads)


@pytest.mark.everyday("system", "1.26")
@pytest.mark.parametrize("version", ["1.18", "system", *(f"1.{minor}" for minor in range(20, 27))])
def test_goroutines_equal_those_of_gos_own_dump(version):
    hung = start(go.build(version, WORKLOADS / "go_deadlock.go"))
    tasks = by_name(dump(hung.pid)["tasks"])
    own = hung.communicate("\n", TIMEOUT)[0].strip().split("\n\n")
    assert set(tasks) == {part.split()[1] for part in own} and len(own) == 5
    for part in own[1:]:
        task = tasks[part.split()[1]]
        expected = re.findall(r"^(\S+)\(.*\)\n\t(\S+):(\d+)", part, re.MULTILINE)
        found = [(frame["function"], frame["file"], str(frame["line"])) for frame in task["frames"]]
        # Go leaves out its own functions, and the wrapper that `go` makes.
        hidden = re.compile(r"runtime\.|main\.main\.(func|gowrap)")
        assert [frame for frame in found if not hidden.match(frame[0])] == expected
        assert task["state"] == "blocked" and found[-1][0] == "runtime.goexit"


SLEEPERS = {
    "ruby": ["-e", "def nap\nputs 'ready'; $stdout.flush\ngets\nend\nnap"],
    "php": ["-r", "function nap() {\necho \"ready\\n\";\nfgets(STDIN);\n}\nnap();"],
    "lua5.4": ["-e", "function nap()\nprint('ready') io.stdout:flush()\nio.read()\nend\nnap()"],
}


@pytest.mark.parametrize("program", SLEEPERS)
def test_other_runtimes(program):
    hung = start(require(program), *SLEEPERS[program])
    wait_for_sleep(hung.pid)
    found = places(dump(hung.pid)["threads"][0])
    assert [line for name, line in found if name.endswith("nap")] == [3], found


def test_a_native_program_that_runs_and_one_that_is_stopped(spinner):
    def main_thread():
        thread = dump(spinner.pid)["threads"][0]
        return thread["state"], "main" in [frame["function"] for frame in thread["frames"]]

    assert main_thread() in (("running", True), ("runnable", True))
    spinner.send_signal(signal.SIGSTOP)
    wait_for_sleep(spinner.pid)
    assert main_thread() == ("stopped", True)


@pytest.mark.parametrize(
    "arguments, remedy",
    [
        (["dump", "--", "true"], "tracer dump -p PID"),
        (["dump", "-p", "1", "-d", "1"], "does not apply"),
        (["--json", "--", "true"], "use it with `tracer dump`"),
    ],
)
def test_what_a_dump_does_not_take(arguments, remedy):
    result = tracer(*arguments)
    assert result.returncode == 2 and remedy in result.stderr
