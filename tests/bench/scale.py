"""Jobs at 10,000 Hz, each at two sizes: what grows tenfold must cost at most ten times as much."""

import os
import time

import harness
import measure

RATE = 10_000


def jobs():
    """Name: the command without its size, the smaller size, and the events."""
    program = harness.build("scale.c")
    threads = [harness.SYSTEM_PYTHON, harness.WORKLOADS / "python_threads.py"]
    return {
        "native threads": ([program, "threads"], 200, "cpu,wall"),
        "Python threads": (threads, 200, "cpu,wall"),
        "distinct stacks": ([program, "stacks"], 100_000, "cpu"),
        "mappings": ([program, "mappings"], 5_000, "cpu,vmem"),
        "ticks, in the same stacks": ([program, "steady"], 20_000, "cpu"),
    }


def run_once(command, events):
    """The tracer's CPU seconds with BPF's, its peak MiB with maps, and its samples and losses."""
    workload = harness.start(*command)
    attached = harness.Attached("-p", workload.pid, "-F", RATE, "-e", events, "-o", "out.pb.gz")
    tracer, bpf, maps = attached.process, 0, 0
    harness.release(workload)
    while workload.poll() is None:
        bpf = max(bpf, measure.bpf_ns(tracer.pid))
        maps = max(maps, measure.map_bytes(tracer.pid))
        time.sleep(0.05)
    own, resident = measure.finish(tracer)
    messages = attached.finish()
    harness.end_children()
    counts = [harness.number_in(messages, pattern) for pattern in ("N samples,", "N lost")]
    return own / 1e9, bpf / 1e9, (resident + maps) / harness.MIB, *counts


def run(options):
    rows, verdicts, lost = [], [], 0
    for name, (command, size, events) in jobs().items():
        small, large = (run_once([*command, n], events) for n in (size, 10 * size))
        for n, (own, bpf, memory, *counts) in ((size, small), (10 * size, large)):
            rows.append([f"{n:,} {name}", f"{own:.2f}", f"{bpf:.2f}", f"{memory:.0f}", *counts])
            lost += counts[1]
        verdicts.append((f"{name}: time", sum(large[:2]) / sum(small[:2]), 10, " times"))
        verdicts.append((f"{name}: memory", large[2] / small[2], 10, " times"))
    print(f"{RATE:,} Hz on {os.cpu_count()} CPUs, from the start to the written profile")
    measure.table(["", "tracer, s", "BPF, s", "memory, MiB", "samples", "lost"], rows)
    return all([measure.verdict(*verdict) for verdict in [*verdicts, ("lost samples", lost, 0)]])
