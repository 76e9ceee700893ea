"""asyncio's tasks, greenlets and goroutines: in dumps, in `-e tasks`, and as labels of ticks."""

import contextlib
import json
import signal
import time
import urllib.request
from pathlib import Path

import go
import pytest
from dumping import by_name, dump, places
from harness import (
    PYTHONS,
    SYSTEM_PYTHON,
    TIMEOUT,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    conda_python,
    free_port,
    installed,
    record,
    sh,
    spawn,
    start,
    tracer,
    wait_until,
)

TASKS = WORKLOADS / "python_tasks.py"
GREENLETS = WORKLOADS / "python_greenlets.py"
PARENTS = {
    "awaited": "awaits",
    "gathered-1": "gathers",
    "gathered-2": "gathers",
    "waited-for": "waits",
    "shielded": "shields",
    "grouped": "groups",
}


def hanging(version):
    hung = start(conda_python(version), TASKS, "hang")
    own = json.loads(hung.stdout.readline())
    wait_until(lambda: by_name(dump(hung.pid)["tasks"])["Task-1"]["state"] == "blocked")
    return hung, own


def record_tasks(pid, *flags):
    result = tracer("-p", pid, "-e", "tasks", "-o", "out.pb.gz", *flags)
    assert result.returncode == 0, result.stderr
    return Profile("out.pb.gz", result.stderr)


@pytest.mark.parametrize("version", PYTHONS)
def test_await_stacks_are_those_of_the_coroutines(version):
    hung, own = hanging(version)
    tasks = by_name(dump(hung.pid)["tasks"])
    assert set(tasks) == {*own, "Task-1", "Task-2"}
    for name, frames in own.items():
        assert places(tasks[name])[: len(frames)] == frames
        assert (tasks[name]["awaited_by"], tasks[name]["state"]) == (PARENTS.get(name), "blocked")
    # Python itself cannot see into an asynchronous generator.
    names = [name for name, _ in places(tasks["gathered-2"])]
    assert names == ["iterates", "numbers", "nap", "sleep"]


def test_the_tree_is_that_of_pstree():
    hung, _ = hanging("3.14")
    own, path = set(), []
    for line in sh(conda_python("3.14"), "-m", "asyncio", "pstree", hung.pid).splitlines():
        depth = line.index("── ") // 4
        path[depth:] = [line.split("── ")[1].split()]
        if path[-1][0] == "(T)":
            own.add(tuple(words[words[0] == "(T)"] for words in path))
    tasks = by_name(dump(hung.pid)["tasks"])

    def path_to(task):
        parent = tasks.get(task["awaited_by"])
        if not parent:
            return (task["name"],)
        frames = [frame["function"] for frame in parent["frames"]][::-1]
        return (*path_to(parent), *frames, task["name"])

    assert {path_to(task) for task in tasks.values()} == own


def test_elapsed_time_lies_under_the_task_that_awaits():
    hung, _ = hanging("3.12")
    profile = record_tasks(hung.pid, "-d", "500ms")
    seconds = profile.raw["duration"] / 1e9
    for child, parent in PARENTS.items():
        ns = profile.sum("wall", parent, "nap", "sleep", task=child, state="blocked")
        assert ns / 1e9 == pytest.approx(seconds, rel=0.05)
    assert profile.seconds("awaits") == pytest.approx(seconds, rel=0.05)
    assert "the program's own functions" in profile.messages


def assert_labels_match_truth(profile):
    used = sum(profile.truth.values())
    for name, seconds in profile.truth.items():
        share = profile.sum("samples", "burn", task=name) / profile.sum("samples", "burn")
        assert share == pytest.approx(seconds / used, abs=0.03)
    assert_most(profile.having("outside_any_task"), lambda s: "task" not in s.labels, share=1)


@pytest.mark.everyday("3.9", "3.12", "3.15", "uvloop")
@pytest.mark.parametrize("version", [*PYTHONS, "uvloop"])
def test_ticks_carry_their_task(version):
    python = SYSTEM_PYTHON if version == "uvloop" else conda_python(version)
    assert_labels_match_truth(record([python, TASKS, "work", version]))


def test_a_launched_program_has_its_tasks():
    script = "import asyncio, time\nasync def work():\n await asyncio.sleep(0.5)\n"
    script += " sum(range(10**7))\nasyncio.run(work())"
    tracer("-e", "cpu,tasks", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, "-c", script)
    assert {s.labels.get("task") for s in Profile("out.cpu.pb.gz").having("work")} == {"Task-1"}
    tasks = Profile("out.tasks.pb.gz")
    assert tasks.seconds("work", "sleep") == pytest.approx(0.5, abs=0.1)
    assert tasks.sum("wall", "work", "[running]", state="running")


def test_the_summary_tells_a_programs_lib_folder_from_pythons():
    script = Path("lib/app.py")
    script.parent.mkdir()
    script.write_text(
        "import asyncio\nasync def work(): await asyncio.sleep(0.5)\nasyncio.run(work())"
    )
    summary = tracer("-e", "tasks", "-o", "out.pb.gz", "--", SYSTEM_PYTHON, script.resolve()).stderr
    own = summary.split("the program's own functions")[1].split("\n\n")[0]
    assert " work " in own and " sleep " not in own


def test_a_program_that_imports_asyncio_after_the_attach_has_its_tasks():
    script = "print('ready', flush=True)\ninput()\nimport asyncio\nasync def work():\n"
    script += " await asyncio.sleep(1.5)\n sum(range(10**7))\nasyncio.run(work())"
    profile = record([SYSTEM_PYTHON, "-c", script])
    assert_most(profile.having("work"), lambda sample: sample.labels.get("task") == "Task-1", 0.9)


@pytest.fixture(params=["greenlet 2", "greenlet 3"])
def with_gevent(request):
    return SYSTEM_PYTHON if request.param == "greenlet 2" else installed("gevent/bin/python")


def test_waiting_greenlets_have_their_own_frames(with_gevent):
    hung = start(with_gevent, GREENLETS, "hang")
    tasks = by_name(dump(hung.pid)["tasks"])
    own = json.loads(hung.communicate("\n", TIMEOUT)[0])
    assert len(own) == 2 and {name: places(tasks[name]) for name in own} == own


def test_greenlets_that_run(with_gevent):
    profile = record([with_gevent, GREENLETS, "work"])
    assert_labels_match_truth(profile)


def test_a_running_greenlet_has_elapsed_time(with_gevent):
    busy = start(with_gevent, GREENLETS, "spin")
    profile = record_tasks(busy.pid, "-d", "500ms")
    assert profile.seconds("burn") == pytest.approx(profile.seconds("through_native_code"), rel=0.2)
    assert profile.sum("wall", "burn", "[running]", state="running")


def test_goroutines_have_elapsed_time():
    hung = start(go.build("system", WORKLOADS / "go_deadlock.go"))
    profile = record_tasks(hung.pid, "-d", "300ms")
    seconds = profile.raw["duration"] / 1e9
    assert profile.seconds("main.transfer") == pytest.approx(2 * seconds, rel=0.05)
    assert profile.seconds() == pytest.approx(5 * seconds, rel=0.05)


@pytest.mark.alone
def test_each_endpoint_has_the_time_that_its_client_saw():
    port = free_port()
    service = spawn(SYSTEM_PYTHON, WORKLOADS / "python_endpoints.py", port)
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(name):
        began = time.monotonic()
        with contextlib.suppress(OSError), client.open(f"http://127.0.0.1:{port}/{name}"):
            return time.monotonic() - began

    wait_until(lambda: get("openapi.json"))
    attached = Attached("-p", service.pid, "-e", "tasks", "-o", "out.pb.gz")
    seen = {name: get(name) + get(name) + get(name) for name in ("slow", "nested", "busy")}
    profile = Profile("out.pb.gz", attached.finish(signal.SIGINT))
    assert {name: profile.seconds(name) for name in seen} == pytest.approx(seen, rel=0.05)
    assert profile.seconds("nested", "query") > 0.9 * seen["nested"]


def test_tasks_that_come_and_go_keep_their_own_frames():
    busy = start(SYSTEM_PYTHON, WORKLOADS / "python_short_tasks.py")
    profile = record_tasks(busy.pid, "-d", 1)
    for name in ("short", "long"):
        waiting = [s for s in profile.having(f"inside_{name}") if s.labels["state"] != "running"]
        assert_most(waiting, lambda s: s.names[-3:] == [name, f"inside_{name}", "sleep"], 0.98)


def test_names_of_tasks_are_bounded_and_none_is_lost():
    crowd = start(conda_python("3.14"), TASKS, "crowd", 34000)
    profile = record_tasks(crowd.pid, "-d", "200ms")
    names = {sample.labels["task"] for sample in profile.samples}
    assert "[other tasks]" in names and 32000 < len(names) < 33000
    assert "up to 34,001 at a time" in profile.messages


def test_a_program_without_tasks_is_told_what_to_use(spinner):
    assert "use -e wall" in record_tasks(spinner.pid, "-d", "100ms").messages
