"""Attaching to a container of 100 Python processes, and what `wall` costs a context switch."""

import contextlib
import statistics
import time

import harness
import measure
from containers import make_image, python_files, start_contained


def attach(pid, event):
    """Seconds until it records, and MiB with its maps three seconds later."""
    began = time.monotonic()
    with measure.attached(measure.with_tracer("--children", "-e", event), pid) as profiler:
        seconds = time.monotonic() - began
        time.sleep(3)
        return seconds, measure.peak_mebibytes(profiler.pid)


def switch_microseconds(traced):
    """`traced` is "it", "another" or "none"."""
    workload = harness.start("taskset", "-c", 0, harness.build("ping_pong.c"))
    pid = workload.pid if traced == "it" else harness.spawn("cat").pid
    tool = measure.with_tracer("-e", "wall")
    with contextlib.nullcontext() if traced == "none" else measure.attached(tool, pid):
        return float(workload.communicate("\n")[0])


def switch_cost(rounds):
    cases = {"no tracer": "none", "in the target": "it", "in another process": "another"}
    runs = [[switch_microseconds(traced) for traced in cases.values()] for _ in range(rounds)]
    print(f"Two threads that wake each other on one CPU, under wall, median of {rounds}")
    measure.table(
        ["", "us a switch"],
        [[name, f"{statistics.median(values):.2f}"] for name, values in zip(cases, zip(*runs))],
    )
    harness.end_children()


def run(options):
    switch_cost(options.rounds)
    image = make_image({"/pool.py": harness.WORKLOADS / "python_pool.py", **python_files()})
    pid = start_contained(image, harness.SYSTEM_PYTHON, "-SB", "/pool.py").host_pid
    verdicts = []
    for event in ("cpu", "wall"):
        runs = [attach(pid, event) for _ in range(options.rounds)]
        seconds, mebibytes = (statistics.median(values) for values in zip(*runs))
        verdicts += [
            measure.verdict(f"100 processes, {event}: attach", seconds, 2, " s"),
            measure.verdict(f"100 processes, {event}: memory", mebibytes, 128, " MiB"),
        ]
    harness.end_children()
    return all(verdicts)
