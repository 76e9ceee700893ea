"""What finding a leak costs: default -e heap beside memray and heaptrack, and -e objects."""

import contextlib
import re
import statistics
import subprocess
import time

import measure
from harness import CACHE, TRACER, WORKLOADS, require
from java import java

SERVICE = [WORKLOADS / "python_service.py", "ctypes"]
SECONDS = 20
OBJECTS = 10_000_000


def start(*command):
    service = measure.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    while (line := service.stdout.readline()) != "ready\n":
        assert line, command
    return service


def cpu_per_request(service):
    service.stdin.write("\n")
    service.stdin.flush()
    return float(service.stdout.readline().split()[1])


def with_default_flags(pid):
    return [TRACER, "-p", pid, "-e", "heap", "-o", "out.pb.gz"], "tracer: attached"


def slowdown(python, wrapped=None):
    """Against an untraced twin that runs at the same time, so drift in speed affects both."""
    twin, service = start(python, *SERVICE), start(*(wrapped or [python]), *SERVICE)
    with contextlib.nullcontext() if wrapped else measure.attached(with_default_flags, service.pid):
        for turn in range(2):
            times = [cpu_per_request(one) for one in (service, twin)]
            time.sleep(0 if turn else SECONDS)
    for one in (service, twin):
        one.communicate()
    return times[0] / times[1] - 1


def heap_cost(options):
    # memray is a module, so it needs the interpreter that it was installed for.
    python, peer = options.python, CACHE / "memray/bin/python"
    cases = {
        "nothing": (python, [python]),
        "tracer -e heap": (python,),
        "heaptrack": (python, ["heaptrack", "-o", "heaptrack", python]),
        "memray": (peer, [peer, "-m", "memray", "run", "-q", "-f", "-o", "memray.bin"]),
    }
    runs = {name: [] for name in cases}
    for _ in range(options.rounds):
        for name, case in cases.items():
            runs[name].append(slowdown(*case))
    print(f"CPU time that a request gains over {SECONDS} s, in {options.rounds} rounds")
    measure.table(
        ["", "median", "lowest", "highest"],
        [
            [name, *(f"{pick(values):+.1%}" for pick in (statistics.median, min, max))]
            for name, values in runs.items()
        ],
    )
    cost = 100 * statistics.median(runs["tracer -e heap"])
    return [measure.verdict("default heap, in the service's CPU time", cost, 5, "%")]


def read_once(command):
    """The objects, the seconds and the MiB of a run that takes one reading."""
    workload, started = start(*command), time.monotonic()
    flags = ["-p", workload.pid, "-e", "objects", "-d", "0.001", "-o", "out.pb.gz"]
    profiler = measure.start(TRACER, *flags, stderr=subprocess.PIPE)
    _, peak = measure.finish(profiler)
    seconds = time.monotonic() - started
    workload.kill()
    workload.communicate()
    count = re.search(r"objects: ([\d,]+) in", profiler.stderr.read())[1]
    return int(count.replace(",", "")), seconds, peak / 2**20


def objects_cost(options):
    script = "T = {{}} for i = 1, {} do T['k' .. i] = {{name = 'n' .. i}} end"
    script += " print('ready') io.stdout:flush() io.read()"
    commands = {
        "CPython": lambda count: [options.python, WORKLOADS / "python_many.py", count],
        "HotSpot": lambda count: [*java("17", "Holds", "-Xmx4g"), "rest", count // 8],
        "Lua": lambda count: [require("lua5.4"), "-e", script.format(count // 3 + 1)],
    }
    rows, verdicts = [], []
    for name, command in commands.items():
        runs = [read_once(command(count)) for count in (OBJECTS // 4, OBJECTS)]
        rows += [[name, f"{count:,}", f"{took:.1f}", f"{size:.0f}"] for count, took, size in runs]
        more, longer, larger = (large / small for small, large in zip(*runs))
        verdicts += [
            (f"{name}, 10 million objects", runs[1][1], 10, " s"),
            (f"{name}, 10 million objects", runs[1][2], 400, " MiB"),
            (f"{name}, growth of the time with four times the heap", longer, more),
            (f"{name}, growth of the memory", larger, more),
        ]
    print("One reading of the objects, from the tracer's start to its exit")
    measure.table(["", "objects", "s", "MiB"], rows)
    return [measure.verdict(*verdict) for verdict in verdicts]


def run(options):
    return all(objects_cost(options) + heap_cost(options))
