"""What a dump, a crowd of tasks and a long time axis cost, and how often the gate is right."""

import itertools
import os
import statistics
import subprocess
import time

import measure
from harness import CACHE, TRACER, WORKLOADS, start

TASKS = 10_000
TICKS_IN_AN_HOUR = 2 * 99 * 3600
GATE_RUNS = 20
# The job burns set amounts of CPU time. A set amount of work would vary with the machine's speed.
JOB = """
import time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(300))
def parse(): burn(0.006 + 0.002 * {extra})
def render(): burn(0.004)
for turn in range(400): parse(); render()
"""


def cpu_ms_of(*command):
    usage = os.wait4(measure.start(*command).pid, 0)[2]
    return 1000 * (usage.ru_utime + usage.ru_stime)


def dump(options):
    hung = start(options.python, WORKLOADS / "python_deadlock.py")
    tools = {"tracer": TRACER, "py-spy": CACHE / "py-spy/bin/py-spy"}
    ms = {
        name: statistics.median(cpu_ms_of(tool, "dump", "-p", hung.pid) for _ in range(9))
        for name, tool in tools.items()
    }
    hung.kill()
    measure.table(["dump", "CPU, ms"], [[name, f"{one:.0f}"] for name, one in ms.items()])
    return measure.verdict("a dump", ms["tracer"], 50, " ms")


def tasks(options):
    crowd = start(options.python, WORKLOADS / "python_tasks.py", "crowd", TASKS)
    time.sleep(1)
    tracer = measure.start(TRACER, "-p", crowd.pid, "-e", "tasks", "-o", "out.pb.gz")
    time.sleep(2)
    before = [measure.cpu_ns(one.pid) for one in (crowd, tracer)]
    time.sleep(options.seconds)
    used = [measure.cpu_ns(one.pid) - ns for one, ns in zip((crowd, tracer), before)]
    crowd.kill()
    tracer.wait()
    return [
        measure.verdict(f"{TASKS:,} tasks, to the target", used[0], 0, " ns"),
        measure.verdict("and to the tracer", used[1] / 1e7 / options.seconds, 10, "% of a CPU"),
    ]


def an_hour(options):
    """As many ticks as an hour has on two cores, at a rate that gives them in 36 s."""
    script = "print('ready', flush=True)\nwhile True: sorted(map(str, range(999)))"
    busy = [start(options.python, "-c", script) for _ in range(2)]
    flags = ["-p", f"{busy[0].pid},{busy[1].pid}", "-F", 9900, "--frames", "script"]
    peaks = [
        measure.finish(measure.start(TRACER, *flags, "-d", seconds, "-o", "out.html"))[1]
        for seconds in (1, TICKS_IN_AN_HOUR // (2 * 9900))
    ]
    for one in busy:
        one.kill()
    return measure.verdict("an hour's time axis", (peaks[1] - peaks[0]) / 2**20, 20, " MiB")


def gate(options):
    def record(name, extra):
        command = [options.python, "-c", JOB.format(extra=extra)]
        measure.start(TRACER, "-o", f"{name}.pb.gz", "--", *command).wait()

    def fails(new, old):
        command = [TRACER, "report", f"{new}.pb.gz", f"--base={old}.pb.gz", "--fail-above=5"]
        return subprocess.run(command, capture_output=True).returncode == 3

    for name in range(GATE_RUNS + 1):
        record(name, False)
    record("slow", True)
    alarms = sum(itertools.starmap(fails, itertools.pairwise(range(GATE_RUNS + 1))))
    return [
        measure.verdict(f"false alarms in {GATE_RUNS} pairs", alarms, 1),
        measure.verdict("misses of 20% more work", not fails("slow", GATE_RUNS), 0),
    ]


def run(options):
    return all([dump(options), *tasks(options), an_hour(options), *gate(options)])
