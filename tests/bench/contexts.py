"""What statistics cost a message-heavy program, and the tracer's memory with very many contexts."""

import json
import shutil
import statistics
import subprocess
import time

import measure
from harness import WORKLOADS, release, sh
from stats import instances

STATS = ["--stats", "stats.json"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def share_of_cpu(command, seconds=5):
    """BPF time and the tracer's own, each in percent of the target's CPU time."""
    workload = measure.start(*command, **PIPES)
    workload.stdout.readline()
    release(workload)
    with measure.attached(measure.with_tracer(*STATS), workload.pid) as profiler:

        def clocks():
            return (
                measure.cpu_ns(workload.pid),
                measure.bpf_ns(profiler.pid),
                measure.cpu_ns(profiler.pid),
            )

        before = clocks()
        time.sleep(seconds)
        target, in_bpf, own = (now - then for now, then in zip(clocks(), before))
    workload.kill()
    workload.communicate()
    return 100 * in_bpf / target, 100 * own / target


def message_cost(rounds):
    commands = {"contexts of tracer.h": [instances("header")[0], "messages", 1000]}
    if shutil.which("ponyc"):
        sh("ponyc", "--verbose", "0", WORKLOADS / "actors")
        commands["Pony actors"] = ["./actors", 0, 0, 10**12]
    else:
        print("ponyc is not on PATH, so Pony is left out")
    costs = {
        name: [
            statistics.median(values)
            for values in zip(*(share_of_cpu(command) for _ in range(rounds)))
        ]
        for name, command in commands.items()
    }
    print(f"Statistics at the default rate, in percent of the target's CPU, median of {rounds}")
    measure.table(
        ["", "in BPF", "in the tracer"],
        [[name, *(f"{value:.2f}" for value in cost)] for name, cost in costs.items()],
    )
    return [measure.verdict(f"{name}, both", sum(cost), 1, "%") for name, cost in costs.items()]


def peak_memory(route, mode, count):
    """MiB with the maps, after enough readings for every history to be there."""
    program, flags = instances(route)
    workload = measure.start(program, mode, count, **PIPES)
    workload.stdout.readline()
    with measure.attached(measure.with_tracer(*STATS, *flags), workload.pid) as profiler:
        for _ in range(4 if mode == "live" else 1):
            release(workload)
            workload.stdout.readline()
            time.sleep(1.5)
        mebibytes = measure.peak_mebibytes(profiler.pid)
    workload.kill()
    workload.communicate()
    last = json.loads(sh("tail", "-1", "stats.json"))
    seen = sum(entry["live"] + entry["closed"] for entry in last["processes"][0]["types"])
    print(f"       {seen:,} contexts seen, {last['lost']['events']:,} events lost")
    return measure.verdict(
        f"{count:,} {'live' if mode == 'live' else 'short-lived'} contexts by {route}",
        mebibytes,
        128,
        " MiB",
    )


def run(options):
    sizes = [("live", 100_000), ("churn", 1_000_000)]
    verdicts = message_cost(options.rounds)
    return all(
        verdicts + [peak_memory(route, *size) for size in sizes for route in ("header", "probes")]
    )
