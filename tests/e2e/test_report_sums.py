"""`tracer report` adds and compares only what means the same."""

import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    MIB,
    SYSTEM_PYTHON,
    Attached,
    Profile,
    build,
    record,
    release,
    start,
    tracer,
    wait_until,
)
from reporting import report

HOLDER = """
print("ready", flush=True)
input()
held = bytearray(100 << 20)
print("holding", flush=True)
input()
"""


def record_holder(folder, event):
    """It holds 100 MiB over three periods or more."""
    Path(folder).mkdir()
    workload = start(SYSTEM_PYTHON, "-c", HOLDER)
    output = f"{folder}/out.pb.gz"
    attached = Attached("-p", workload.pid, "-e", event, "--every", "1s", "-o", output)
    release(workload)
    assert workload.stdout.readline() == "holding\n"
    wait_until(lambda: len(list(Path(folder).glob("*.pb.gz"))) >= 2)
    attached.finish(signal.SIGINT)
    return sorted(Path(folder).glob("*.pb.gz"))


def summed(sample_type, *files):
    report(*files, "-o", "sum.pb.gz")
    return Profile("sum.pb.gz").sum(sample_type, "<module>") / MIB


@pytest.mark.parametrize(
    "event, level",
    [("heap", "inuse_space"), ("vmem", "committed_space"), ("vmem", "peak_committed_space")],
)
def test_levels_add_across_processes_and_not_over_time(event, level):
    one, other = record_holder("one", event), record_holder("other", event)
    assert summed(level, *one) == pytest.approx(100, abs=1.5)
    assert summed(level, *reversed(one)) == pytest.approx(100, abs=1.5)
    assert summed(level, *one, *other) == pytest.approx(200, abs=3)
    if event == "heap":
        assert summed("alloc_space", *one) == pytest.approx(100, abs=1.5)


def test_counts_at_different_rates_are_not_mixed():
    for rate in (1000, 3000):
        record([build("shares.c"), 1], "-o", f"{rate}.folded", frequency=rate)
        shutil.move("out.pb.gz", f"{rate}.pb.gz")
    result = report("1000.pb.gz", "3000.pb.gz", "-o", "sum.pb.gz")
    assert "counts of samples are left out" in result.stderr
    assert [kind["Type"] for kind in Profile("sum.pb.gz").raw["types"]] == ["cpu"]
    assert Profile("sum.pb.gz").count == sum(Profile(f"{n}.pb.gz").sum("cpu") for n in (1000, 3000))

    change = report("3000.pb.gz", "--base", "1000.pb.gz").stdout
    assert abs(float(re.search(r"after, .*\(([-+][\d.]+)%\)", change)[1])) < 10
    assert "at what rate" in report("3000.pb.gz", "--base", "1000.folded", status=1).stderr
    report("3000.pb.gz", "--base", "1000.folded", "--normalize")


def test_bytes_are_not_set_beside_samples():
    outputs = ["-o", "out.folded", "-o", "out.pb.gz"]
    assert tracer("-e", "cpu,rss", *outputs, "--", build("touch.c")).returncode == 0
    assert "one event" in report("out.cpu.folded", "--base", "out.rss.folded", status=1).stderr
    assert "one event" in report("out.cpu.folded", "out.rss.pb.gz", status=1).stderr


def record_packages(prefix, output, seconds_a, seconds_b):
    for package in "ab":
        Path(prefix, package).mkdir(parents=True, exist_ok=True)
        Path(prefix, package, "utils.py").write_text(
            "import time\n"
            "def run(seconds):\n"
            "    end = time.thread_time() + seconds\n"
            "    while time.thread_time() < end: pass\n"
        )
    main = Path(prefix, "main.py").resolve()
    main.write_text(f"import a.utils, b.utils; a.utils.run({seconds_a}); b.utils.run({seconds_b})")
    flags = ["-F", 999, "--frames", "script", "-o", output]
    assert tracer(*flags, "--", SYSTEM_PYTHON, main).returncode == 0


@pytest.mark.parametrize("new_prefix", ["srv/v1", "opt/release/v2"])
def test_files_of_one_name_in_two_packages_stay_apart(new_prefix):
    record_packages("srv/v1", "old.pb.gz", 0.4, 0.1)
    record_packages(new_prefix, "new.pb.gz", 0.1, 0.4)
    table = report("new.pb.gz", "--base", "old.pb.gz").stdout
    changes = re.findall(r"([-+][\d.]+) ms +run +(\S+), from line 2$", table, re.M)
    assert {file: float(ms) for ms, file in changes} == pytest.approx(
        {"a/utils.py": -300, "b/utils.py": 300}, abs=30
    ), table
