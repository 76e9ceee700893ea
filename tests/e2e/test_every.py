"""--every: the periods add up, and what has been written is let go of."""

import datetime
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from containers import tree_seconds
from harness import (
    EVERYTHING,
    MIB,
    SYSTEM_PYTHON,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    build,
    map_entries,
    number_in,
    release,
    require,
    start,
    tracer,
    wait_until,
)
from java import java
from stats import Stats

SWEPT_MAPS = ("tallies", "call_paths")
UNKNOWN = {"[unknown function]", "[unknown stack]"}


def periods(event):
    return [Profile(path) for path in sorted(Path().glob(f"out.{event}.*.pb.gz"))]


def in_made_functions(profiles, sample_type):
    return sum(
        sample.values[profile.column(sample_type)]
        for profile in profiles
        for sample in profile.samples
        if any(name.startswith("made_") for name in sample.names)
    )


def test_the_periods_of_every_event_add_up():
    workload = start(SYSTEM_PYTHON, WORKLOADS / "churn.py", 0)
    attached = Attached(
        *("-p", workload.pid, "--every", "500ms", "-F", 999, *EVERYTHING, "-v", "-o", "out.pb.gz"),
        *("--stats", "stats.jsonl", "--stats-interval", "200ms"),
    )
    release(workload)
    for _ in range(5):
        attached.read_until(lambda line: "keeping" in line)
    made = int(workload.communicate("")[0])
    messages = attached.finish()
    final = Stats(path="stats.jsonl").last
    (process,) = final["processes"]
    cpu, wall, heap, rss, vmem, calls = map(periods, "cpu wall heap rss vmem calls".split())

    # The kernel counts ticks by thread, apart from the samples.
    ticks = process["cpu_ns"] // (10**9 // 999)
    assert sum(period.count for period in cpu) + final["lost"]["samples"] == ticks > 500
    assert sum(period.count for period in cpu) == number_in(messages, r"N samples, \S+ lost")
    assert in_made_functions(calls, "calls") == sum(period.count for period in calls) == made
    assert in_made_functions(heap, "alloc_space") // MIB == made
    assert in_made_functions(rss, "resident_growth") > 0
    assert len(process["threads"]) < made / 2

    assert len(cpu) >= 8 and {len(each) for each in (wall, heap, rss, vmem, calls)} == {len(cpu)}
    for earlier, later in zip(cpu, cpu[1:]):
        end = earlier.raw["time"] + earlier.raw["duration"]
        assert later.raw["time"] == pytest.approx(end, abs=20e6)

    # One sleep, one block and one mapping span all the periods, and the sweeps between them.
    for period in wall[2:-2]:
        asleep = period.sum("wall", "keep_and_sleep", state="blocked")
        assert asleep == pytest.approx(period.raw["duration"], abs=1000)
    for period in heap[2:-2]:
        assert period.sum("inuse_space", "keep_and_sleep") // MIB == 8
        assert period.sum("alloc_space", "keep_and_sleep") == 0
    for period in vmem[2:-2]:
        assert period.sum("reserved_space", "keep_and_sleep") >= 32 * MIB
    assert not any(UNKNOWN & period.names() for period in cpu + heap + calls)


def test_what_has_ended_is_forgotten_and_what_comes_back_is_named():
    workload = start(SYSTEM_PYTHON, WORKLOADS / "comeback.py")
    attached = Attached(
        *("-p", workload.pid, "--children", "--every", "1s", "-F", 2000, "-e", "cpu,heap", "-v"),
        *("--func", "libc.so.6:getppid", "--max-overhead=100", "-o", "out.pb.gz"),
    )
    release(workload)
    assert workload.stdout.readline() == "done\n"
    # Reading the maps can take longer than the tracer keeps their entries.
    attached.process.send_signal(signal.SIGSTOP)
    assert all(len(map_entries(attached.process.pid, name)) > 10 for name in SWEPT_MAPS)
    attached.process.send_signal(signal.SIGCONT)

    def has_forgotten(line):
        kept = re.search(r"keeping (\d+) stacks, (\d+) functions, (\d+) threads and (\d+) p", line)
        return kept and all(int(n) <= most for n, most in zip(kept.groups(), (20, 25, 12, 1)))

    attached.read_until(lambda line: "keeping" in line and not has_forgotten(line))
    attached.read_until(has_forgotten)
    assert all(len(map_entries(attached.process.pid, name)) < 10 for name in SWEPT_MAPS)
    before = len(periods("cpu"))
    assert workload.communicate("\n")[0] == "done\n"
    attached.finish()
    for event in ("cpu", "heap", "calls"):
        later = periods(event)[before:]
        assert any(period.having("old_friend") for period in later), event
        assert not any(UNKNOWN & period.names() for period in later)


def test_nothing_is_lost_while_a_period_takes_long_to_write():
    workload = start(require("lua5.4"), WORKLOADS / "script.lua", "deep", 300)
    attached = Attached("-p", workload.pid, "--every", "200ms", "-F", 2000, "-o", "out.pb.gz")
    # With its pipe full, the tracer waits as it says "wrote". The ring holds far less than 2 s.
    pipe = os.open(f"/proc/{attached.process.pid}/fd/2", os.O_WRONLY | os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(pipe, b".")
    os.close(pipe)
    enough = tree_seconds(workload.pid) + 2
    wait_until(lambda: tree_seconds(workload.pid) >= enough)
    attached.read_until(lambda line: line.rstrip().endswith(".gz") and ".." in line)
    messages = attached.finish(signal.SIGINT)
    written = [Profile(path) for path in Path().glob("out.*.pb.gz")]
    assert sum(period.count for period in written) == number_in(messages, "N samples, 0 lost")
    assert max(period.count for period in written) > 1000


def test_each_format_gets_a_file_named_by_its_period():
    endings = ["pb.gz", "folded", "html", "svg", "speedscope.json"]
    began = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
    outputs = [f"--output=out.{ending}" for ending in endings]
    result = tracer("--every", "1s", "-d", "2s", *outputs, "-p", start(build("shares.c")).pid)
    assert result.returncode == 0, result.stderr
    stamps = sorted({path.name.split(".")[1] for path in Path().iterdir()})
    assert {path.name for path in Path().iterdir()} == {
        f"out.{stamp}.{ending}" for stamp in stamps for ending in endings
    }
    first, second = (datetime.datetime.strptime(stamp, "%Y%m%dT%H%M%S%z") for stamp in stamps)
    assert (second - first).seconds == 1 and 0 <= (first - began).total_seconds() < 60


def test_writing_stops_before_the_disk_is_full_and_resumes_when_there_is_room():
    Path("small").mkdir()
    workload = start(SYSTEM_PYTHON, WORKLOADS / "churn.py", 0)
    release(workload)
    mount = 'mount -t tmpfs -o size=4m none small && exec "$@"'
    attached = Attached(
        *("-p", workload.pid, "--every", "200ms", "-F", 999, "-o", "small/out.pb.gz"),
        prefix=["unshare", "--mount", "sh", "-c", mount, "-"],
    )
    small = Path(f"/proc/{attached.process.pid}/cwd/small")
    attached.read_until(lambda line: "wrote" in line)
    (small / "filler").write_bytes(bytes(shutil.disk_usage(small).free - MIB // 8))
    assert "--keep" in attached.read_until(lambda line: "is nearly full" in line)
    before, free = sorted(small.glob("out.*")), shutil.disk_usage(small).free
    time.sleep(1)
    assert (sorted(small.glob("out.*")), shutil.disk_usage(small).free) == (before, free)
    assert free > MIB // 16
    (small / "filler").unlink()
    attached.read_until(lambda line: "wrote" in line)
    attached.process.send_signal(signal.SIGSTOP)
    written = sorted(small.glob("out.*"))
    assert set(written) > set(before) and all(Profile(path).count for path in written)
    attached.process.send_signal(signal.SIGCONT)
    assert "could not be written" in attached.finish(signal.SIGINT, status=1)


def test_keep_deletes_only_the_oldest_files_of_this_run(spinner):
    earlier = Path("out.20200101T000000.000Z.pb.gz")
    earlier.touch()
    flags = ["--every", "100ms", "-d", "1s", "--keep", 3, "-o", "out.pb.gz", "-o", "out.folded"]
    written = re.findall(r"wrote (\S+)", Attached("-p", spinner.pid, *flags).finish())
    assert len(written) > 10 and set(os.listdir()) == {earlier.name, *written[-6:]}


def test_keep_counts_each_output_by_itself(spinner):
    Path("gone").mkdir()
    flags = ["--every", "100ms", "-d", "1s", "--keep", 2, "-o", "a.folded", "-o", "gone/b.folded"]
    attached = Attached("-p", spinner.pid, *flags)
    os.rename("gone", "moved")
    attached.finish(status=1)
    assert len(list(Path().glob("a.*.folded"))) == 2


def test_a_binary_is_let_go_once_nothing_maps_it():
    Path("release").mkdir()
    script = (
        f"mount -t tmpfs none release && cp {build('frames.c')} release && echo ready && read x;"
        "release/frames deep 3 </dev/null >/dev/null; echo ended;"
        "for i in $(seq 30); do umount release && echo unmounted && break; sleep 1; done; echo no;"
        "read x"
    )
    workload = start("unshare", "--mount", "sh", "-c", script, stderr=subprocess.PIPE)
    # The profile is written after the file has gone, and still has its names.
    attached = Attached("-p", workload.pid, "--children", "-e", "cpu,heap", "-o", "out.pb.gz")
    release(workload)
    assert workload.stdout.readline() == "ended\n"
    assert "busy" in workload.stderr.readline()
    assert workload.stdout.readline() == "unmounted\n"
    attached.finish(signal.SIGINT)
    assert Profile("out.cpu.pb.gz").share("main", "leaf") > 0.5


@pytest.mark.parametrize(
    "words, status, remedy",
    [
        ("--every 10ms", 2, "100ms or more"),
        ("--every 1s -o - --format folded", 2, "give -o a file"),
        ("--every 1s -o /dev/stdout --format folded", 1, "give -o a file"),
        ("--every 1s -o missing/out.html", 1, "create its folder"),
        ("--every 1s --budget main:cpu<=1s", 2, "leave out --every or --budget"),
        ("--keep 3", 2, "--every"),
        ("--every 1s --keep 0", 2, "from 1 to"),
        ("top --every 1s", 2, "leave it out"),
    ],
)
def test_wrong_usage(words, status, remedy):
    result = tracer(*words.split(), "--", "touch", "ran")
    assert result.returncode == status and remedy in result.stderr and not list(Path().iterdir())


@pytest.mark.parametrize("runtime", ["lua", "java"])
def test_script_names_outlast_the_sweeps(runtime):
    lua = [require("lua5.4"), WORKLOADS / "script.lua"]
    workload = start(*(lua if runtime == "lua" else java("17", "Shapes")), "deep", 20)
    flags = ["--every", "500ms", "-d", "4500ms", "-F", 500, "-o", "out.pb.gz"]
    Attached("-p", workload.pid, *flags).finish()
    profiles = [Profile(path) for path in sorted(Path().glob("out.*.pb.gz"))]
    assert len(profiles) >= 8
    recursive = "down" if runtime == "lua" else "Shapes.deep"
    for profile in profiles[1:9]:
        assert not UNKNOWN & profile.names()
        assert_most(profile.samples, lambda s: s.names.count(recursive) == 20, 0.9)
